# Releases the rmq program. Try it with: goreleaser release --snapshot --clean
version: 2
project_name: rmq

builds:
  - main: ./cmd/rmq
    binary: rmq
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    tags: [grpcnotrace] # gRPC's debugging pages would keep the linker from dropping unused methods
    ldflags: ["-s -w -X main.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files: [LICENSE, NOTICE, README.md, CHANGELOG.md]

checksum:
  name_template: checksums.txt

# CHANGELOG.md is written by hand.
changelog:
  disable: true

git:
  ignore_tags: ["contrib/*"]
