# Clinics in four cities send to one national cloud, over a mesh whose delays come from the map.
# A link goes silent, and another fails while the controller is down.
version: 1
name: national-mesh
duration: 30s

controller: {delay: 10ms}
topology: {file: national-mesh.json, rate: 1Gbit/s}

cells:
  north: {at: Delhi}
  west: {at: Jaipur}
  east: {at: Kolkata}
  south: {at: Madurai}

slices:
  urgent: {sst: 2, 5qi: 70, guaranteed: 4Mbit/s}
  screening: {sst: 1, 5qi: 6}

clouds:
  national: {at: Hyderabad, compute: {fixed: 12ms, workers: 4}}

cameras:
  delhi: &clinic {count: 3, cell: north, slice: urgent, compute: {fixed: 70ms}}
  madurai: {<<: *clinic, cell: south}
  jaipur: {<<: *clinic, cell: west, slice: screening}
  kolkata: {<<: *clinic, cell: east, slice: screening}

hosts:
  probe: {at: Delhi, slice: urgent}
  server: {at: Hyderabad, slice: urgent}

events:
  - {at: 6s, blackhole_link: [Bhopal, Nagpur], for: 5s}
  - {at: 17s, kill: controller, for: 6s}
  - {at: 19s, fail_link: [Nagpur, Hyderabad]}

budgets:
  - {slice: urgent, latency: {p95: 400ms}, answered: 100%}
  - {slice: screening, answered: 100%}
