# For .github/workflows/. The job fails if a budget is broken (1) or there is no verdict (3), and keeps the report.
name: latency budget
on: [push, pull_request]

jobs:
  budget:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: docker build --file deploy/Containerfile --target scenario --tag opticnerve-scenario .
      - run: deploy/run-scenario run deploy/budget.yaml --out results
        env:
          CONTAINER_FLAGS: --security-opt apparmor=unconfined
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: results
