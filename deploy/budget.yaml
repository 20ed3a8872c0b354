# A gate for CI. Nodes replay measured times, so that the verdict does not depend on the runner's speed.
version: 1
duration: 10s
topology:
  switches: [access, core]
  links:
    - {name: backhaul, between: [access, core], rate: 100Mbit/s, delay: 8ms}
cells:
  town: {at: access}
slices:
  urgent: {sst: 2, 5qi: 70, guaranteed: 4Mbit/s}
  public: {5qi: 9}
clouds:
  region: {at: core, compute: {profile: epyc-core, workers: 2}}
cameras:
  ward: {count: 4, cell: town, slice: urgent, arrivals: {every: 500ms}, compute: epyc-core}
traffic:
  crowd: {cell: town, slice: public, to: region, rate: 25Mbit/s, devices: 4}
budgets:
  - {slice: urgent, latency: {p95: 500ms}, answered: 100%}
