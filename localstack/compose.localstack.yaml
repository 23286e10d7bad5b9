# LocalStack's S3 in place of MinIO, through the AWS driver:
#
#   docker compose -f compose.yaml -f compose.localstack.yaml up --wait
#
# LocalStack forgets its objects when it stops, and Silt then refuses the bucket. So end it with down --volumes.
name: silt-localstack

x-silt: &silt
  environment:
    SILT_BUCKET: s3://silt?region=us-east-1&endpoint=http://s3:4566

services:
  gateway-1: *silt
  gateway-2: *silt
  gateway-3: *silt
  compactor: *silt
  tables: *silt

  s3:
    image: ${LOCALSTACK_IMAGE:-localstack/localstack:4.14.0} # The last version that needs no token.
    command: !reset null
    environment: !override
      SERVICES: s3
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:4566/_localstack/health"]
    ports: !override ["127.0.0.1:4566:4566"]
    volumes: !reset []

  bucket:
    environment:
      MC_HOST_store: http://silt:silt-password@s3:4566
