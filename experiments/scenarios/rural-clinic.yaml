# A clinic shares its town's one small cell with the public, who flood it to about three times its capacity.
version: 1
name: rural-clinic
duration: 90s

topology:
  switches: [access, north, south, core]
  links:
    - {name: uplink, between: [access, north], rate: 200Mbit/s, delay: 4ms}
    - {between: [north, core], rate: 200Mbit/s, delay: 4ms}
    - {between: [access, south], rate: 50Mbit/s, delay: 9ms, jitter: 1ms, loss: 0.1%}
    - {between: [south, core], rate: 50Mbit/s, delay: 9ms}

cells:
  town: {at: access, bandwidth: 20MHz, tdd: DDDSU, delay: 5ms}

slices:
  urgent: {sst: 2, 5qi: 70, guaranteed: 4Mbit/s}
  screening: {sst: 1, 5qi: 6, guaranteed: 4Mbit/s, limit: 20Mbit/s}
  public: {sst: 1, 5qi: 9}

clouds:
  region: {at: core}

cameras:
  ward: {count: 3, cell: town, cqi: 11, slice: urgent, arrivals: {poisson: 1/s}, split: segment}
  van: {cell: town, cqi: 8, slice: screening, arrivals: {every: 2s}, split: shrink}

traffic:
  crowd: {cell: town, slice: public, to: region, kind: udp, rate: 60Mbit/s, devices: 20, start: 2s, stop: 88s}

hosts:
  probe: {cell: town, cqi: 9, slice: public}
  server: {at: core, slice: public}

budgets:
  - {slice: urgent, latency: {p95: 500ms}}
  - {slice: urgent, answered: 100%}
  - {slice: screening, answered: 100%}
