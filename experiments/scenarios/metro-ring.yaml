# Two hospitals on a city's fibre ring, with an edge cloud on the ring and a regional one behind it.
# A backup fills one link, a digger cuts another, and a camera turns hostile.
version: 1
name: metro-ring
duration: 30s

topology:
  switches: [harbour, market, exchange, university, stadium, park, capital]
  links:
    - {between: [harbour, market], rate: 40Mbit/s, delay: 0.5ms}
    - {between: [market, exchange], rate: 40Mbit/s, delay: 0.5ms}
    - {between: [exchange, university], rate: 100Mbit/s, delay: 0.6ms}
    - {between: [university, stadium], rate: 100Mbit/s, delay: 0.6ms}
    - {between: [stadium, park], rate: 100Mbit/s, delay: 0.6ms}
    - {between: [park, harbour], rate: 100Mbit/s, delay: 0.6ms}
    - {name: trunk, between: [exchange, capital], rate: 1Gbit/s, delay: 12ms}

cells:
  docks: {at: harbour, bandwidth: 40MHz, delay: 2ms}
  campus: {at: stadium, bandwidth: 40MHz, delay: 2ms}

slices:
  urgent: {sst: 2, sd: "000001", 5qi: 70, guaranteed: 6Mbit/s}
  screening: {sst: 1, sd: "000002", 5qi: 6, guaranteed: 4Mbit/s}
  public: {sst: 1, 5qi: 9}

clouds:
  edge: {at: exchange, compute: {fixed: 12ms, workers: 2}}
  region: {at: capital, compute: {fixed: 12ms, workers: 8}}

cameras:
  casualty: {count: 4, cell: docks, slice: urgent, cloud: edge, compute: {fixed: 70ms}}
  clinic: {count: 4, cell: campus, cqi: 9, slice: screening, cloud: region, compute: {fixed: 70ms}}
  kiosk: {cell: campus, cloud: region, slice: public, arrivals: {every: 5s}, compute: {fixed: 70ms}}

traffic:
  backup: {at: harbour, slice: public, to: edge, rate: 50Mbit/s, start: 3s, stop: 9s}

hosts:
  probe: {at: harbour, slice: urgent}
  server: {at: exchange, slice: urgent}

events:
  - {at: 16s, fail_link: [market, exchange], for: 5s}
  - {at: 26s, scan: kiosk1}

budgets:
  - {slice: urgent, latency: {p95: 300ms}, answered: 100%}
  - {slice: screening, latency: {p95: 500ms}, answered: 100%}
