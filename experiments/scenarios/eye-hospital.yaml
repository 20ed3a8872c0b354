# Three workloads, each in its own slice of one cell. The third also uploads an OCTA volume with each photograph.
version: 1
name: eye-hospital
duration: 30s
drain: 20s

topology:
  switches: [access, core]
  links:
    - {name: backhaul, between: [access, core], rate: 200Mbit/s, delay: 6ms}

cells:
  campus: {at: access, bandwidth: 60MHz}

slices:
  urgent: {sst: 2, 5qi: 70, guaranteed: 4Mbit/s}
  screening: {sst: 1, 5qi: 6, guaranteed: 4Mbit/s}
  research: {sst: 1, 5qi: 9}

# Nodes replay measured times, as two cores cannot be six machines. For the real models, set each `compute` to `live`.
clouds:
  region: {at: core, compute: {profile: xeon-core, workers: 4}}

cameras:
  ward: {count: 3, cell: campus, slice: urgent, model: risk, arrivals: {every: 1s}, compute: xeon-core}
  clinic: {count: 2, cell: campus, slice: screening, model: alternet, arrivals: {poisson: 1/s}, compute: xeon-core}
  lab: {cell: campus, slice: research, model: capt-dr, octa: 30MB, arrivals: {every: 7s}, compute: {fixed: 500ms}}

budgets:
  - {slice: urgent, latency: {p95: 500ms}, answered: 100%}
  - {slice: screening, latency: {p50: 1s}, answered: 100%}
  - {slice: research, latency: {max: 15s}, answered: 100%}
