# A whole cluster on one machine, to try it and to copy from. See README.md.
name: corral-cluster

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  stop_grace_period: 40s # Longer than cluster.drain_seconds.
  env_file: .env
  environment:
    CORRAL_CONFIG: /etc/corral.toml
    CORRAL_API_KEY: ${CORRAL_API_KEY:?put it in deploy/.env}
    CORRAL_SEALING_KEY: ${CORRAL_SEALING_KEY:?put it in deploy/.env}
    CORRAL_CLUSTER_TOKEN: ${CORRAL_CLUSTER_TOKEN:?put it in deploy/.env}
    CORRAL_DATABASE: postgresql://corral:${POSTGRES_PASSWORD:?put it in deploy/.env}@postgres/corral
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_ACCESS_KEY_ID: corral
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?put it in deploy/.env}
  volumes:
    - &settings ./cluster.toml:/etc/corral.toml:ro
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  depends_on:
    postgres: { condition: service_healthy }
    temporal: { condition: service_healthy }
    s3: { condition: service_healthy }

x-hands: &hands
  <<: *node
  # bubblewrap needs these three to make namespaces. It then confines each sandbox more tightly than they would.
  security_opt:
    - seccomp=unconfined
    - apparmor=unconfined
    - systempaths=unconfined
    - no-new-privileges

services:
  api:
    <<: *node
    command: serve --role api --host 0.0.0.0
    ports:
      - 127.0.0.1:8420:8420

  brain:
    <<: *node
    command: serve --role brain
    deploy:
      replicas: 2

  # Each has a name of its own, because other nodes have to reach the one with a session's files.
  hands-1:
    <<: *hands
    command: serve --role hands --host 0.0.0.0 --advertise http://hands-1:8420
    volumes: [*settings, "hands-1:/data"]

  hands-2:
    <<: *hands
    command: serve --role hands --host 0.0.0.0 --advertise http://hands-2:8420
    volumes: [*settings, "hands-2:/data"]

  postgres:
    image: postgres:17
    command: postgres -c max_connections=200 # Each node opens up to 18.
    restart: unless-stopped
    environment:
      POSTGRES_USER: corral
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in deploy/.env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username corral
      interval: 2s
      retries: 60

  # Temporal's one-process server. PostgreSQL says what is due, so Temporal holds nothing that matters.
  temporal:
    image: temporalio/temporal
    restart: unless-stopped
    command:
      - server
      - start-dev
      - --headless
      - --ip=0.0.0.0
      - --db-filename=/tmp/temporal.db
      - --dynamic-config-value=history.transferProcessorMaxPollRPS=1000
    healthcheck:
      test: temporal operator namespace describe --namespace default
      interval: 5s
      retries: 30

  s3:
    image: chrislusf/seaweedfs
    restart: unless-stopped
    command:
      - server
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1 # Its other parts take no password.
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.config=/etc/s3.json
      - -master.telemetry=false
    configs:
      - source: s3-identities
        target: /etc/s3.json
    volumes:
      - s3:/data
    healthcheck:
      # It makes the bucket, if need be.
      test: >-
        wget -qO /dev/null --post-data '' http://127.0.0.1:8888/buckets/corral/;
        wget -qO /dev/null http://127.0.0.1:8888/buckets/corral/ && wget -qO /dev/null http://127.0.0.1:8333/status
      interval: 5s
      retries: 30

configs:
  s3-identities:
    content: |
      {"identities": [{"name": "corral", "actions": ["Admin"],
        "credentials": [{"accessKey": "corral", "secretKey": "${S3_SECRET:?put it in deploy/.env}"}]}]}

volumes:
  hands-1:
  hands-2:
  postgres:
  s3:
