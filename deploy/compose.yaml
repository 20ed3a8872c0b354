# A camera that watches site/photos, and its cloud. In this folder:
#   mkdir -p site/photos site/camera site/cloud && cd site
#   opticnerve pki init && opticnerve pki issue cloud --role cloud && opticnerve pki issue camera --role camera
#   cd .. && OWNER=$(id -u):$(id -g) docker compose up --build
# Answers appear in site/camera/answers.
name: opticnerve

x-restricted: &restricted
  user: ${OWNER:?set OWNER to the user and group ids that own the keys}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  restart: unless-stopped

services:
  cloud:
    <<: *restricted
    image: opticnerve-cloud
    build: {context: .., dockerfile: deploy/Containerfile, target: cloud}  # or cloud-cuda, with `gpus: all`
    command: [--identity, /identity, --listen, "0.0.0.0:50051", --metrics, "0.0.0.0:9464"]
    volumes: ["./site/pki/cloud:/identity:ro", "./site/cloud:/data"]
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:9464:9464"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/metrics')"]
  camera:
    <<: *restricted
    image: opticnerve-edge
    build: {context: .., dockerfile: deploy/Containerfile, target: edge}
    command: [/photos, --identity, /identity, --cloud, cloud]
    volumes: ["./site/pki/camera:/identity:ro", "./site/photos:/photos:ro", "./site/camera:/data"]
