# From the root of a clone: docker build -f deploy/Dockerfile -t silt .
ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=alpine:3.23

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY . .
ARG TARGETARCH
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/ ./cmd/silt ./cmd/silt-tables && mkdir /out/spool

# Alpine brings the certificate authorities, and the wget that Compose's health checks run.
# This stage runs nothing, so an image for another architecture needs no emulator.
FROM $BASE_IMAGE
COPY --from=build /out/silt /out/silt-tables /usr/local/bin/
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /out/spool /var/lib/silt
USER 65532:65532
ENTRYPOINT ["silt"]
