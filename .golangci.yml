version: "2"

run:
  build-tags: [chaos, compat, deploy, full]
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofumpt, goimports]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign

  exclusions:
    presets: [std-error-handling] # Close, Flush, Remove and printing to the terminal.

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    # Imports point down this list only. Tests, bench and examples may import anything.
    #
    #   cmd
    #   localstack, mirror, tables (none imports another)
    #   gateway, compactor (neither imports the other)
    #   segmenter
    #   cluster
    #   metadata
    #   migrations
    #   internal, localstack/postgres
    #
    # A rule bans a layer from every file but those it lists with "!", so a new folder starts at the bottom.
    depguard:
      rules:
        localstack:
          files:
            - "!$test"
            - &tools "!${base-path}/{tests,bench,examples,internal/testkit,metadata/internal/dbtest,metadata/internal/storetest}/**"
            - "!${base-path}/cmd/**"
          deny:
            - pkg: github.com/silt/silt/localstack$
              desc: &down imports point down the layers in .golangci.yml
        mirror:
          files: ["!$test", *tools, "!${base-path}/{cmd,mirror}/**"]
          deny:
            - { pkg: github.com/silt/silt/mirror, desc: *down }
        tables:
          files: ["!$test", *tools, "!${base-path}/{cmd/silt-tables,tables}/**"]
          deny:
            - { pkg: github.com/silt/silt/tables, desc: &heavy only silt-tables links Arrow and Iceberg }
            - { pkg: github.com/apache/, desc: *heavy }
        gateway:
          files: ["!$test", *tools, "!${base-path}/{cmd,localstack,tables,gateway}/**"]
          deny:
            - { pkg: github.com/silt/silt/gateway, desc: *down }
        compactor:
          files: ["!$test", *tools, "!${base-path}/{cmd,localstack,tables,compactor}/**"]
          deny:
            - { pkg: github.com/silt/silt/compactor, desc: *down }
        segmenter:
          files: ["!$test", *tools, "!${base-path}/{cmd,localstack,tables,gateway,compactor,segmenter}/**"]
          deny:
            - { pkg: github.com/silt/silt/segmenter, desc: *down }
        cluster:
          files: ["!$test", *tools, "!${base-path}/{cmd,localstack,mirror,tables,gateway,compactor,segmenter,cluster}/**"]
          deny:
            - { pkg: github.com/silt/silt/cluster, desc: *down }
        metadata:
          files: ["!$test", *tools, "!${base-path}/{cmd,localstack,mirror,tables,gateway,compactor,segmenter,cluster,metadata}/**"]
          deny:
            - { pkg: github.com/silt/silt/metadata, desc: *down }
        migrations:
          files: ["!$test", *tools, "!${base-path}/{metadata,migrations}/**"]
          deny:
            - { pkg: github.com/silt/silt/migrations, desc: *down }

        # Inside the gateway: gateway > transport, dispatch > the four handler packages > api.
        kafka-handlers:
          files: ["!$test", "!${base-path}/gateway/*.go", "!${base-path}/gateway/internal/dispatch/**"]
          deny:
            - { pkg: github.com/silt/silt/gateway/internal/recordapi, desc: &shared what handlers share goes in api }
            - { pkg: github.com/silt/silt/gateway/internal/groupapi, desc: *shared }
            - { pkg: github.com/silt/silt/gateway/internal/txnapi, desc: *shared }
            - { pkg: github.com/silt/silt/gateway/internal/adminapi, desc: *shared }
        kafka-transport:
          files: ["!$test", "!${base-path}/gateway/*.go"]
          deny:
            - { pkg: github.com/silt/silt/gateway/internal/transport, desc: handlers see a connection only as an api.Conn }
            - { pkg: github.com/silt/silt/gateway/internal/dispatch, desc: the gateway passes the table to those that need it }
        kafka-api:
          files: ["!$test", "!${base-path}/gateway/*.go", "!${base-path}/gateway/internal/{transport,dispatch,recordapi,groupapi,txnapi,adminapi}/**"]
          deny:
            - { pkg: github.com/silt/silt/gateway/internal/api, desc: it is for the handlers and the transport }

        postgres-starter:
          files: ["!$test", "${base-path}/localstack/postgres/**"]
          deny:
            - { pkg: github.com/silt/silt/, desc: the Postgres starter is a leaf }
        testkit:
          files: ["!$test", *tools]
          deny:
            - { pkg: github.com/silt/silt/internal/testkit, desc: it is for tests and benchmarks }
        pgx:
          files: ["!$test", *tools, "!${base-path}/{metadata,migrations}/**", "!${base-path}/localstack/postgres/**"]
          deny:
            - { pkg: github.com/jackc/pgx, desc: SQL lives in metadata }
        no-io:
          files: ["!$test", "${base-path}/{internal/ledger,gateway/internal/group,compactor/plan,tables/rows}/**"]
          deny:
            - { pkg: database/sql, desc: &pure the pure cores do no I/O }
            - { pkg: io/fs, desc: *pure }
            - { pkg: log, desc: *pure }
            - { pkg: net, desc: *pure }
            - { pkg: os, desc: *pure }
            - { pkg: syscall, desc: *pure }
            - { pkg: github.com/silt/silt/cluster, desc: *pure }
            - { pkg: github.com/silt/silt/metadata, desc: *pure }
            - { pkg: github.com/silt/silt/segmenter, desc: *pure }
            - { pkg: github.com/silt/silt/internal/bucket, desc: *pure }
            - { pkg: github.com/silt/silt/internal/disk, desc: *pure }
            - { pkg: github.com/silt/silt/internal/peer, desc: *pure }
