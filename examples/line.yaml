# Three switches in a row. With no loop, any learning switch can run it.
version: 1
duration: 10s
topology:
  switches: [access, middle, core]
  links:
    - {between: [access, middle], rate: 50Mbit/s, delay: 4ms}
    - {between: [middle, core], rate: 50Mbit/s, delay: 4ms}
cells:
  town: {at: access}
clouds:
  region: {at: core, compute: {fixed: 12ms}}
cameras:
  ward: {count: 2, cell: town, compute: {fixed: 70ms}}
hosts:
  probe: {cell: town}
  server: {at: core}
