# Trainyard for a team, on one host. docs/deploy.md explains it.
#
#   deploy/compose/make-env.sh     # writes .env, with new passwords
#   docker compose up --detach --build
#
# Whoever can reach the ports of Temporal or its UI can run jobs as the workers, so they are on loopback only.
name: trainyard

x-lasting: &lasting
  restart: unless-stopped
  logging: {driver: local} # this driver rotates

x-patience: &patience
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 2m

x-store-keys: &store-keys
  AWS_ACCESS_KEY_ID: ${STORE_ACCESS_KEY:?run deploy/compose/make-env.sh}
  AWS_SECRET_ACCESS_KEY: ${STORE_SECRET_KEY:?run deploy/compose/make-env.sh}

services:
  postgres:
    <<: *lasting
    image: postgres:18.6-alpine
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?run deploy/compose/make-env.sh}
    networks: [database]
    volumes: [postgres:/var/lib/postgresql]
    healthcheck:
      <<: *patience
      # While it sets itself up, PostgreSQL answers on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]

  schema:
    image: &tools temporalio/admin-tools:1.32.4
    depends_on:
      postgres: {condition: service_healthy}
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: *password
    networks: [database]
    volumes: [./deploy/compose/schema.sh:/schema.sh:ro]
    command: [sh, /schema.sh]

  temporal:
    <<: *lasting
    image: temporalio/server:1.32.4
    depends_on:
      schema: {condition: service_completed_successfully}
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/settings.yaml
      LOG_LEVEL: warn
    networks: [default, database]
    ports: [127.0.0.1:7233:7233]
    volumes: [./deploy/compose/temporal.yaml:/etc/temporal/settings.yaml:ro]
    healthcheck:
      <<: *patience
      test: [CMD, nc, -z, 127.0.0.1, "7233"]

  namespace:
    image: *tools
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    volumes: [./deploy/compose/namespace.sh:/namespace.sh:ro]
    command: [sh, /namespace.sh]

  ui:
    <<: *lasting
    image: temporalio/ui:2.56.4
    depends_on:
      temporal: {condition: service_healthy}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DISABLE_NEWS_FETCH: "true"
    ports: [127.0.0.1:8233:8080]
    healthcheck:
      <<: *patience
      test: [CMD, nc, -z, 127.0.0.1, "8080"]

  store:
    <<: *lasting
    image: chrislusf/seaweedfs:4.48
    # Only the S3 port asks for keys, so the others stay inside the container.
    command:
      - server
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *store-keys
    ports: [127.0.0.1:8333:8333]
    volumes: [store:/data]
    healthcheck:
      <<: *patience
      test: [CMD, nc, -z, 127.0.0.1, "8333"]

  bucket:
    image: chrislusf/seaweedfs:4.48
    depends_on:
      store: {condition: service_healthy}
    network_mode: service:store
    entrypoint: [sh, /bucket.sh]
    volumes: [./deploy/compose/bucket.sh:/bucket.sh:ro]

  worker:
    <<: *lasting
    build: {context: ., dockerfile: deploy/Dockerfile}
    depends_on:
      namespace: {condition: service_completed_successfully}
      bucket: {condition: service_completed_successfully}
    environment:
      <<: *store-keys
      TEMPORAL_ADDRESS: temporal:7233
      TRAINYARD_CONFIG: /etc/trainyard/worker.yaml
    command: [worker, --listen, "9464"]
    init: true
    stop_grace_period: 45s
    volumes:
      # A folder, since a file that an editor replaces would not change in the container.
      - ./deploy/compose:/etc/trainyard:ro
      - worker:/var/lib/trainyard
    healthcheck:
      <<: *patience
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9464/readyz"]

networks:
  database: {internal: true}

volumes:
  postgres:
  store:
  worker:
