# An image of rmq dev, for development and tests. compose.yaml runs it.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH VERSION
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -tags grpcnotrace -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/rmq ./cmd/rmq \
    && mkdir /out/data

FROM busybox:1.37
COPY --from=build /out/rmq /bin/rmq
COPY --from=build --chown=65532:65532 /out/data /data
COPY LICENSE NOTICE /usr/share/doc/rmq/
USER 65532:65532
VOLUME /data
# The NameServer, the broker, its port for older Java clients, and gRPC.
EXPOSE 9876 10911 10909 8081
HEALTHCHECK --interval=5s --timeout=3s CMD ["wget", "-q", "-O", "/dev/null", "http://127.0.0.1:9880/healthz"]
ENTRYPOINT ["rmq", "dev", "--data", "/data", "--namesrv-listen", "0.0.0.0:9876", "--broker-listen", "0.0.0.0:10911", "--grpc-listen", "0.0.0.0:8081"]
