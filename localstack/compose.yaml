# Silt on one machine, with no logins. In this folder: docker compose up --wait
# Kafka is at 127.0.0.1:9092 for the host, and at gateway-1:9092 for containers on the network silt_default.
# The schema registry is at http://127.0.0.1:8080/registry, and at http://gateway-1:8080/registry. The Iceberg catalog is at /iceberg.
name: silt

x-silt: &silt
  extends: { file: image.yaml, service: "shares${SILT_IMAGE:+-given}" }
  image: ${SILT_IMAGE:-silt:local}
  environment:
    SILT_POSTGRES: postgres://silt:silt-password@postgres:5432/silt?sslmode=disable
    SILT_BUCKET: minio://s3:9000/silt?tls=false
    # Callers of a published port do not come from the container's loopback address, so the console must be served with
    # --web.
    SILT_WEB: :8080
    SILT_WEB_HOST: gateway-1,gateway-2,gateway-3,compactor
    SILT_HTTP: :8079
    AWS_ACCESS_KEY_ID: silt
    AWS_SECRET_ACCESS_KEY: silt-password
    AWS_EC2_METADATA_DISABLED: "true"
  depends_on:
    postgres: { condition: service_healthy }
    bucket: { condition: service_completed_successfully }
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/readyz"]
    interval: 2s
    start_period: 1m
  read_only: true
  restart: on-failure
  stop_grace_period: 30s # A drain may take 20 seconds.

services:
  # A gateway's first listener is for containers, and its second is for the host. The two must be told different addresses.
  gateway-1:
    <<: *silt
    extends: { file: image.yaml, service: "builds${SILT_IMAGE:+-given}" } # The other services share the image.
    command: >-
      gateway --zone=a --spool=/var/lib/silt --peer=:9091 --peer-advertise=gateway-1:9091
      --listen=:9092 --advertise=gateway-1:9092 --listen=:19092 --advertise=127.0.0.1:9092
    ports: ["127.0.0.1:9092:19092", "127.0.0.1:8080:8080"]
    volumes: ["spool-1:/var/lib/silt"]

  gateway-2:
    <<: *silt
    command: >-
      gateway --zone=b --spool=/var/lib/silt --peer=:9091 --peer-advertise=gateway-2:9091
      --listen=:9092 --advertise=gateway-2:9092 --listen=:19092 --advertise=127.0.0.1:9093
    ports: ["127.0.0.1:9093:19092", "127.0.0.1:8081:8080"]
    volumes: ["spool-2:/var/lib/silt"]

  gateway-3:
    <<: *silt
    command: >-
      gateway --zone=c --spool=/var/lib/silt --peer=:9091 --peer-advertise=gateway-3:9091
      --listen=:9092 --advertise=gateway-3:9092 --listen=:19092 --advertise=127.0.0.1:9094
    ports: ["127.0.0.1:9094:19092", "127.0.0.1:8082:8080"]
    volumes: ["spool-3:/var/lib/silt"]

  compactor:
    <<: *silt
    command: compactor
    ports: ["127.0.0.1:8079:8080"]
    volumes: ["keys:/tmp"] # For the keys that overflow key compaction's memory.

  tables:
    <<: *silt
    entrypoint: silt-tables
    command: --http=:8080
    ports: ["127.0.0.1:8077:8080"]

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17.11-bookworm}
    environment:
      POSTGRES_USER: silt
      POSTGRES_PASSWORD: silt-password
      POSTGRES_DB: silt
      PGDATA: /data/postgres # The default moves between versions of the image.
    healthcheck:
      # Check over TCP. While the image sets up, it runs a temporary server that answers only on the Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=silt]
      interval: 2s
      start_period: 1m
    ports: ["127.0.0.1:15432:5432"]
    volumes: ["postgres:/data"]

  s3:
    image: &minio ${MINIO_IMAGE:-pgsty/silo:RELEASE.2026-11-12T00-00-00Z} # MinIO's community fork; MinIO publishes no images.
    command: server --address=:9000 /data
    environment:
      MINIO_ROOT_USER: silt
      MINIO_ROOT_PASSWORD: silt-password
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:9000/minio/health/cluster"]
      interval: 2s
      start_period: 1m
    ports: ["127.0.0.1:19000:9000"]
    volumes: ["s3:/data"]

  # Silt never creates a bucket.
  bucket:
    image: *minio
    entrypoint: mc mb --ignore-existing store/silt
    environment:
      MC_HOST_store: http://silt:silt-password@s3:9000
    depends_on:
      s3: { condition: service_healthy }

volumes:
  keys:
  postgres:
  s3:
  spool-1:
  spool-2:
  spool-3:
