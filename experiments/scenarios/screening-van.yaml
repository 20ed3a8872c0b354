# A van screens on the move. It leaves a village's cell for one along a valley road, and comes back.
version: 1
name: screening-van
duration: 30s

topology:
  switches: [village, valley, core]
  links:
    - {between: [village, core], rate: 100Mbit/s, delay: 6ms}
    - {between: [valley, core], rate: 50Mbit/s, delay: 10ms}
    - {between: [village, valley], rate: 50Mbit/s, delay: 5ms}

cells:
  square: {at: village}
  road: {at: valley, trace: valley-road.csv}

slices:
  screening: {sst: 1, 5qi: 6, guaranteed: 3Mbit/s}
  public: {sst: 1, 5qi: 9}

clouds:
  region: {at: core, compute: {fixed: 12ms, workers: 2}}

cameras:
  van: {cell: square, slice: screening, arrivals: {every: 400ms}, compute: {fixed: 70ms}}

traffic:
  villagers: {cell: square, slice: public, to: region, kind: tcp, devices: 4}

hosts:
  probe: {cell: road, slice: public}
  server: {at: core, slice: public}

events:
  - {at: 8s, handover: van1, to: road}
  - {at: 22s, handover: van1, to: square}

budgets:
  - {slice: screening, latency: {p95: 500ms}, answered: 100%}
