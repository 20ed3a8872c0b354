# yaml-language-server: $schema=scenario.schema.json
# `opticnerve check` validates this file, and `opticnerve run` runs it; add `--backend simulate` for the twin.
version: 1
duration: 30s              # captures stop then

topology:
  switches: [access, core]
  links:                   # also: jitter, loss, buffer
    - {name: backhaul, between: [access, core], rate: 100Mbit/s, delay: 8ms}

cells:                     # or a measured uplink: {at: access, trace: drive.csv}
  town: {at: access, bandwidth: 20MHz, tdd: DDDSU}

slices:                    # spare capacity goes by 5QI priority
  urgent: {sst: 2, 5qi: 70, guaranteed: 4Mbit/s}
  public: {5qi: 9}

clouds:                    # compute: live runs the real models; a profile replays measured times
  region: {at: core, compute: {profile: epyc-core, workers: 2}}

cameras:
  ward:
    count: 4
    cell: town
    slice: urgent
    arrivals: {poisson: 1/s}   # for each camera; or {every: 500ms}
    split: segment             # raw, shrink, segment or auto
    compute: epyc-core
    # images: photos/          # in place of the built-in photograph

traffic:                   # the public floods the cell
  crowd: {cell: town, slice: public, to: region, kind: udp, rate: 40Mbit/s, devices: 10}

# events:
#   - {at: 10s, fail_link: backhaul, for: 1s}

budgets:                   # the exit status is 1 if one is broken
  - {slice: urgent, latency: {p95: 500ms}, answered: 100%}
  - {cameras: ward, stage: uplink, latency: {p95: 150ms}}
  - {cameras: ward, bandwidth: {max: 2Mbit/s}}
