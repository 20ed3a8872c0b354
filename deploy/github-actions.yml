# Copy this to .github/workflows/ in your own repository, and set the three values under `env`.
# The job fails on a broken budget or a regression from the base commit (1), or if there is no verdict (3).
name: latency budget
on: [push, pull_request]

env:
  SCENARIO: scenario.yaml # in your repository; `opticnerve init` writes one
  OPTICNERVE_URL: ${{ vars.OPTICNERVE_URL }} # where you clone opticnerve from
  OPTICNERVE_REF: main # a branch or tag

jobs:
  budget:
    runs-on: ubuntu-latest
    env:
      BASELINE: ${{ github.event.pull_request.base.sha || github.event.before }}
      CONTAINER_FLAGS: --security-opt apparmor=unconfined
    steps:
      - uses: actions/checkout@v4
      - run: git clone --quiet --depth 1 --branch "$OPTICNERVE_REF" "$OPTICNERVE_URL" .opticnerve
      - run: .opticnerve/deploy/ci-gate "$SCENARIO" "$BASELINE"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results
          path: results
