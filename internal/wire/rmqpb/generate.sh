#!/usr/bin/env bash
# Regenerates this package. Needs npm, and protoc with its standard imports
# (on Debian: protobuf-compiler and libprotobuf-dev).
set -euo pipefail
out=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

go -C "$out" build -o "$work/" google.golang.org/protobuf/cmd/protoc-gen-go
GOBIN=$work go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.0
cd "$work"
tar xzf "$(npm pack --silent rocketmq-client-nodejs@1.0.8)"

# generate PLUGIN PROTO_PACKAGE
generate() {
  mkdir -p rocketmq-go
  for name in definition service; do
    sed -e '/^option /d' \
      -e 's|^import "apache/rocketmq/v2/|import "rocketmq-go/|' \
      -e "s|^package .*|package $2; option go_package = \"github.com/rocketmqgo/rocketmq-go/internal/wire/rmqpb\";|" \
      -e '/^syntax/i // Changed for rocketmq-go: the names of this file and of its package.\n' \
      "package/proto/apache/rocketmq/v2/$name.proto" >"rocketmq-go/$name.proto"
  done
  PATH=$work:$PATH protoc "--$1_out=paths=source_relative:." rocketmq-go/*.proto
}
generate go rocketmqgo.v2
# The stubs register nothing, and the service's name is in the path of every call.
generate go-grpc apache.rocketmq.v2
cp rocketmq-go/*.pb.go "$out"
