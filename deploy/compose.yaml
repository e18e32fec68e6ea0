# One container for each worker, with a volume that holds its own key and store alone. See docs/containers.md.
name: bondgate

x-confined: &confined
  image: bondgate
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [bus]

x-worker: &worker
  <<: *confined
  restart: unless-stopped
  stop_grace_period: 15s
  depends_on:
    provision: {condition: service_completed_successfully}
    migrate-store: {condition: service_completed_successfully, required: false}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9400/ready', timeout=3)"]
    interval: 10s
    start_period: 60s

services:
  # Creates the home once, and splits it into one volume per participant. Only it mounts them all; it has no network.
  setup:
    <<: *confined
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    networks: []
    network_mode: none
    command:
      - sh
      - -euc
      - |
        test -e "$$BONDGATE_HOME/bondgate.yaml" || bondgate init
        bondgate deploy render --out /etc/nats --url tls://nats:4222 --listen 0.0.0.0:4222 --store /data/nats
        for name in $$(ls /volumes); do
          bondgate deploy split "$$name" --out "/volumes/$$name/home"
        done
    volumes:
      - admin:/data
      - nats-config:/etc/nats
      - reviewer:/volumes/reviewer
      - policy-filter:/volumes/policy-filter
      - signer:/volumes/signer
      - revocation:/volumes/revocation
      - authorizer:/volumes/authorizer
      - auditor:/volumes/auditor
      - receiver-1:/volumes/receiver-1
      - gateway-1:/volumes/gateway-1

  nats:
    <<: *confined
    restart: unless-stopped
    command: [nats-server, --config, /etc/nats/nats-1.conf]
    volumes: ["nats-config:/etc/nats:ro", "nats-store:/data"]
    depends_on:
      setup: {condition: service_completed_successfully}

  provision:
    <<: *confined
    command: [bondgate, deploy, provision, --wait, "60"]
    volumes: ["admin:/data"]
    depends_on: [nats]

  reviewer:
    <<: *worker
    command: [bondgate, worker, reviewer, --metrics, "0.0.0.0:9400"]
    volumes: ["reviewer:/data"]

  policy-filter:
    <<: *worker
    command: [bondgate, worker, policy-filter, --metrics, "0.0.0.0:9400"]
    volumes: ["policy-filter:/data"]

  signer:
    <<: *worker
    command: [bondgate, worker, signer, --metrics, "0.0.0.0:9400"]
    volumes: ["signer:/data"]

  revocation:
    <<: *worker
    command: [bondgate, worker, revocation, --metrics, "0.0.0.0:9400"]
    volumes: ["revocation:/data"]

  authorizer:
    <<: *worker
    command: [bondgate, worker, authorizer, --metrics, "0.0.0.0:9400"]
    volumes: ["authorizer:/data"]

  auditor:
    <<: *worker
    command: [bondgate, worker, auditor, --metrics, "0.0.0.0:9400"]
    volumes: ["auditor:/data"]

  receiver-1:
    <<: *worker
    command: [bondgate, worker, receiver-1, --metrics, "0.0.0.0:9400"]
    volumes: ["receiver-1:/data"]

  # Plain HTTP, published on the host's loopback alone. Other machines need a TLS proxy, and --allow-host for its name.
  gateway-1:
    <<: *worker
    command: [bondgate, mcp, --listen, "0.0.0.0:4400", --behind-tls-proxy]
    volumes: ["gateway-1:/data"]
    networks: [bus, outside]
    ports: ["127.0.0.1:4400:4400"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:4400/health', timeout=8)"]
      interval: 10s
      start_period: 60s

  # The operator's, the service's and the executor's commands: docker compose run --rm cli pending
  cli:
    <<: *confined
    profiles: [cli]
    entrypoint: [bondgate]
    command: [health]
    volumes: ["admin:/data"]

  # The profile `postgres`: a database, a step that moves the stores there once, and a standby for each worker with one.
  postgres:
    <<: *confined
    profiles: [postgres]
    image: postgres:18
    pull_policy: missing
    user: postgres
    restart: unless-stopped
    tmpfs: [/tmp, /var/run/postgresql]
    environment: {POSTGRES_DB: bondgate, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:-}"}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      start_period: 60s

  migrate-store:
    <<: *confined
    profiles: [postgres]
    environment:
      STORE_URL: postgresql://postgres@postgres/bondgate?sslmode=disable
      PGPASSWORD: "${POSTGRES_PASSWORD:-}"
    command:
      - sh
      - -euc
      - |
        for home in /volumes/*/home; do
          grep -q "^store_url:" "$$home/bondgate.yaml" || bondgate deploy migrate-store "$$STORE_URL" --home "$$home"
        done
    volumes:
      - reviewer:/volumes/reviewer
      - revocation:/volumes/revocation
      - authorizer:/volumes/authorizer
      - auditor:/volumes/auditor
      - receiver-1:/volumes/receiver-1
    depends_on:
      setup: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}

  reviewer-standby:
    <<: *worker
    profiles: [postgres]
    command: [bondgate, worker, reviewer, --metrics, "0.0.0.0:9400"]
    volumes: ["reviewer:/data"]

  revocation-standby:
    <<: *worker
    profiles: [postgres]
    command: [bondgate, worker, revocation, --metrics, "0.0.0.0:9400"]
    volumes: ["revocation:/data"]

  authorizer-standby:
    <<: *worker
    profiles: [postgres]
    command: [bondgate, worker, authorizer, --metrics, "0.0.0.0:9400"]
    volumes: ["authorizer:/data"]

  auditor-standby:
    <<: *worker
    profiles: [postgres]
    command: [bondgate, worker, auditor, --metrics, "0.0.0.0:9400"]
    volumes: ["auditor:/data"]

  receiver-1-standby:
    <<: *worker
    profiles: [postgres]
    command: [bondgate, worker, receiver-1, --metrics, "0.0.0.0:9400"]
    volumes: ["receiver-1:/data"]

networks:
  bus: {internal: true}
  outside:

volumes:
  admin:
  nats-config:
  nats-store:
  reviewer:
  policy-filter:
  signer:
  revocation:
  authorizer:
  auditor:
  receiver-1:
  gateway-1:
  postgres:
