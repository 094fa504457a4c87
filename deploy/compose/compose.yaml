# Three controllers, etcd, PostgreSQL and two joined workers on one host. See docs/containers.md.

x-posel: &posel
  image: ${POSEL_IMAGE:-posel}
  init: true
  entrypoint: [sh, /etc/posel/start.sh]
  security_opt: ["no-new-privileges:true"]

x-controller: &controller
  <<: *posel
  command: controller
  restart: unless-stopped
  stop_grace_period: 30s
  networks: [store, fleet]
  environment:
    # So that `docker compose exec controller1 posel …` never falls back to a controller of its own.
    POSEL_CONTROLLER: unix:/home/posel/.posel/controller.sock
    # These are passed on where they are set, in the shell or in .env beside this file.
    ANTHROPIC_API_KEY:
    GEMINI_API_KEY:
    OPENAI_API_KEY:
    OPENROUTER_API_KEY:
    OTEL_EXPORTER_OTLP_ENDPOINT:
    OTEL_EXPORTER_OTLP_HEADERS:
    OTEL_EXPORTER_OTLP_PROTOCOL:
    POSEL_LOG_FORMAT:
  volumes:
    - &start ./start.sh:/etc/posel/start.sh:ro
    - ./config.yaml:/home/posel/.posel/config.yaml:ro
    - controller-secrets:/secrets:ro
    - join-token:/run/posel
  healthcheck:
    test: [CMD, posel, worker, list]
    interval: 3s
    start_period: 2m
  depends_on:
    etcd: {condition: service_started}
    postgres: {condition: service_healthy}

# What a worker runs can reach neither etcd nor PostgreSQL.
x-worker: &worker
  <<: *posel
  command: worker
  restart: unless-stopped
  networks: [fleet]
  depends_on:
    controller1: {condition: service_healthy}

services:
  # Makes the passwords, keys and certificates, once. Each volume goes only to those that need it.
  secrets:
    <<: *posel
    command: secrets
    user: root
    network_mode: none
    volumes:
      - *start
      - controller-secrets:/secrets/controller
      - etcd-secrets:/secrets/etcd
      - postgres-secrets:/secrets/postgres

  etcd:
    image: ${ETCD_IMAGE:-quay.io/coreos/etcd:v3.5.21}
    restart: unless-stopped
    networks: [store]
    environment:
      ETCD_DATA_DIR: /data
      ETCD_LISTEN_CLIENT_URLS: https://0.0.0.0:2379
      ETCD_ADVERTISE_CLIENT_URLS: https://etcd:2379
      ETCD_CERT_FILE: /secrets/etcd.pem
      ETCD_KEY_FILE: /secrets/etcd.key
      ETCD_TRUSTED_CA_FILE: /secrets/etcd-ca.pem
      ETCD_CLIENT_CERT_AUTH: "true"
      ETCD_AUTO_COMPACTION_RETENTION: 1h
    volumes: ["etcd:/data", "etcd-secrets:/secrets:ro"]
    depends_on:
      secrets: {condition: service_completed_successfully}

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    restart: unless-stopped
    networks: [store]
    environment:
      POSTGRES_USER: posel
      POSTGRES_PASSWORD_FILE: /secrets/postgres.password
    volumes: ["postgres:/var/lib/postgresql/data", "postgres-secrets:/secrets:ro"]
    healthcheck:
      # Over TCP, on which the image's first, temporary server does not listen.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, posel]
      interval: 2s
      start_period: 2m
    depends_on:
      secrets: {condition: service_completed_successfully}

  controller1:
    <<: *controller
    hostname: controller1
    ports: ["${POSEL_PUBLISH:-127.0.0.1}:${POSEL_PORT1:-7441}:7443"]

  controller2:
    <<: *controller
    hostname: controller2
    ports: ["${POSEL_PUBLISH:-127.0.0.1}:${POSEL_PORT2:-7442}:7443"]

  controller3:
    <<: *controller
    hostname: controller3
    ports: ["${POSEL_PUBLISH:-127.0.0.1}:${POSEL_PORT3:-7443}:7443"]

  worker1:
    <<: *worker
    hostname: worker1
    volumes: [*start, "join-token:/run/posel:ro", "worker1:/home/posel"]

  worker2:
    <<: *worker
    hostname: worker2
    volumes: [*start, "join-token:/run/posel:ro", "worker2:/home/posel"]

networks:
  fleet:
  store: {internal: true}

volumes:
  controller-secrets:
  etcd:
  etcd-secrets:
  join-token:
  postgres:
  postgres-secrets:
  worker1:
  worker2:
