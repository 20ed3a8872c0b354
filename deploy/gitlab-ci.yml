# Add this to .gitlab-ci.yml in your own repository, for a runner that allows Docker in Docker. Set the CI/CD variable
# OPTICNERVE_URL to where you clone opticnerve from.
# The job fails on a broken budget or a regression from the base commit (1), or if there is no verdict (3).
budget:
  image: docker:27
  services: ["docker:27-dind"]
  variables:
    DOCKER_TLS_CERTDIR: /certs
    SCENARIO: scenario.yaml # in your repository; `opticnerve init` writes one
    OPTICNERVE_REF: main # a branch or tag
  before_script:
    - apk add --no-cache git
  script:
    - git clone --quiet --depth 1 --branch "$OPTICNERVE_REF" "$OPTICNERVE_URL" .opticnerve
    - .opticnerve/deploy/ci-gate "$SCENARIO" "${CI_MERGE_REQUEST_DIFF_BASE_SHA:-$CI_COMMIT_BEFORE_SHA}"
  artifacts:
    when: always
    paths: [results]
    reports:
      junit: results/run/junit.xml
