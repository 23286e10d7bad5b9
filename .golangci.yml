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
    #   cmd/silt
    #   localstack
    #   gateway
    #   compactor
    #   segmenter
    #   internal/{reader,cluster,audit,coordinator,spool,auth,console}
    #   metadata
    #   migrations
    #   internal/{ledger,group,plan}
    #   internal/{batch,segment,crc,text,bucket,peer,disk,topicconfig,configdef,access,pause,show}, localstack/postgres
    #
    # A rule bans a layer from every file but those it lists with "!", so a new folder starts at the bottom.
    depguard:
      rules:
        localstack:
          files:
            - "!$test"
            - &tools "!${base-path}/{tests,bench,examples,internal/testkit}/**"
            - "!${base-path}/cmd/**"
          deny:
            - pkg: github.com/silt/silt/localstack$
              desc: &down imports point down the layers in .golangci.yml
        gateway:
          files:
            - "!$test"
            - *tools
            - "!${base-path}/{cmd,localstack,gateway}/**"
          deny:
            - { pkg: github.com/silt/silt/gateway, desc: *down }
        compactor:
          files:
            - "!$test"
            - *tools
            - "!${base-path}/{cmd,localstack,gateway,compactor}/**"
          deny:
            - { pkg: github.com/silt/silt/compactor, desc: *down }
        segmenter:
          files:
            - "!$test"
            - *tools
            - &roles "!${base-path}/{cmd,localstack,gateway,compactor,segmenter}/**"
          deny:
            - { pkg: github.com/silt/silt/segmenter, desc: *down }
        services:
          files:
            - "!$test"
            - *tools
            - *roles
            - &services "!${base-path}/internal/{reader,cluster,audit,coordinator,spool,auth,console}/**"
          deny:
            - { pkg: github.com/silt/silt/internal/reader, desc: *down }
            - { pkg: github.com/silt/silt/internal/cluster, desc: *down }
            - { pkg: github.com/silt/silt/internal/audit, desc: *down }
            - { pkg: github.com/silt/silt/internal/coordinator, desc: *down }
            - { pkg: github.com/silt/silt/internal/spool, desc: *down }
            - { pkg: github.com/silt/silt/internal/auth, desc: *down }
            - { pkg: github.com/silt/silt/internal/console, desc: *down }
        metadata:
          files: ["!$test", *tools, *roles, *services, "!${base-path}/metadata/**"]
          deny:
            - { pkg: github.com/silt/silt/metadata, desc: *down }
        migrations:
          files: ["!$test", *tools, *roles, *services, &sql "!${base-path}/{metadata,migrations}/**"]
          deny:
            - { pkg: github.com/silt/silt/migrations, desc: *down }
        cores:
          files: ["!$test", *tools, *roles, *services, *sql, "!${base-path}/internal/{ledger,group,plan}/**"]
          deny:
            - { pkg: github.com/silt/silt/internal/ledger, desc: *down }
            - { pkg: github.com/silt/silt/internal/group, desc: *down }
            - { pkg: github.com/silt/silt/internal/plan, desc: *down }

        postgres-starter:
          files: ["!$test", "${base-path}/localstack/postgres/**"]
          deny:
            - { pkg: github.com/silt/silt/, desc: the Postgres starter is a leaf }
        testkit:
          files: ["!$test", *tools]
          deny:
            - { pkg: github.com/silt/silt/internal/testkit, desc: it is for tests and benchmarks }
        pgx:
          files: ["!$test", *tools, *sql, "!${base-path}/localstack/postgres/**"]
          deny:
            - { pkg: github.com/jackc/pgx, desc: SQL lives in metadata }
        no-io:
          files: ["!$test", "${base-path}/internal/{ledger,group,plan}/**"]
          deny:
            - { pkg: database/sql, desc: &pure the pure cores do no I/O }
            - { pkg: io/fs, desc: *pure }
            - { pkg: log, desc: *pure }
            - { pkg: net, desc: *pure }
            - { pkg: os, desc: *pure }
            - { pkg: syscall, desc: *pure }
            - { pkg: github.com/silt/silt/internal/bucket, desc: *pure }
            - { pkg: github.com/silt/silt/internal/disk, desc: *pure }
            - { pkg: github.com/silt/silt/internal/peer, desc: *pure }
