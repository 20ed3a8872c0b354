# For .gitlab-ci.yml, on a runner that allows Docker in Docker. The job fails if a budget is broken (1) or there is
# no verdict (3), and keeps the report.
budget:
  image: docker:27
  services: ["docker:27-dind"]
  variables:
    DOCKER_TLS_CERTDIR: /certs
  script:
    - docker build --file deploy/Containerfile --target scenario --tag opticnerve-scenario .
    - deploy/run-scenario run deploy/budget.yaml --out results
  artifacts:
    when: always
    paths: [results]
    reports:
      junit: results/junit.xml
