# What the studies vary: cameras on one cell, a backhaul with a detour, and a cloud of eight cores.
version: 1
duration: 5min

topology:
  switches: [access, spare, core]
  links:
    - {name: backhaul, between: [access, core], rate: 1Gbit/s, delay: 8ms}
    - {name: detour, between: [access, spare], rate: 1Gbit/s, delay: 6ms}
    - {between: [spare, core], rate: 1Gbit/s, delay: 6ms}

cells:
  town: {at: access}
  road: {at: spare}

slices:
  urgent: {sst: 2, 5qi: 70}
  public: {5qi: 9}

clouds:
  region: {at: core, compute: {profile: epyc-core, workers: 8}}

cameras:
  ward: {count: 4, cell: town, slice: urgent, arrivals: {poisson: 12/min}, compute: {profile: epyc-core}}
