version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, durationcheck, errorlint, gocognit, gocritic, intrange, misspell, nolintlint, revive, unconvert, usestdlibvars, wastedassign]
  settings:
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - {name: exported, arguments: [disableStutteringCheck]}
        - {name: package-comments}
        - {name: context-as-argument, arguments: [{allowTypesBefore: "*testing.T,testing.TB,*testing.B"}]}
        - {name: error-return}
        - {name: error-naming}
        - {name: error-strings}
        - {name: indent-error-flow}
        - {name: receiver-naming}
        - {name: superfluous-else}
        - {name: var-naming}
    depguard:
      # Imports point one way. From the bottom up, each layer lists what it may import from this module.
      # cmd, examples, interop and the test beds are on top, and tests may import anything.
      rules:
        leaves:
          files: ["${config-path}/internal/{bubble,syncx,logging,sdk/meter,sdk/origin,sdk/workpool,server/clock,testkit/memnet,testkit/testcert,wire/compress,wire/javaprops,wire/jsontext,wire/sql92,wire/yamltext}/*.go", "!$test"]
          list-mode: lax
          deny: &module [{pkg: github.com/rocketmqgo/rocketmq-go, desc: imports point down; see docs/architecture.md}]
        remoting:
          files: ["${config-path}/remoting/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - &bubble github.com/rocketmqgo/rocketmq-go/internal/bubble
            - &jsontext github.com/rocketmqgo/rocketmq-go/internal/wire/jsontext
        protocol:
          files: ["${config-path}/internal/wire/protocol/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - &remoting github.com/rocketmqgo/rocketmq-go/remoting
            - *jsontext
        instance:
          files: ["${config-path}/internal/sdk/{instance,offsetfile}/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - &protocol github.com/rocketmqgo/rocketmq-go/internal/wire/protocol
            - &syncx github.com/rocketmqgo/rocketmq-go/internal/syncx
        traces:
          files: ["${config-path}/internal/sdk/tracelog/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - *syncx
            - &instance github.com/rocketmqgo/rocketmq-go/internal/sdk/instance
        root:
          files: ["${config-path}/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - *syncx
            - *instance
            - *bubble
            - &logging github.com/rocketmqgo/rocketmq-go/internal/logging
            - &origin github.com/rocketmqgo/rocketmq-go/internal/sdk/origin
            - &tracelog github.com/rocketmqgo/rocketmq-go/internal/sdk/tracelog
        convert:
          files: ["${config-path}/internal/sdk/convert/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - &root github.com/rocketmqgo/rocketmq-go$
            - *remoting
            - &wire github.com/rocketmqgo/rocketmq-go/internal/wire
            - *instance
            - *origin
        vocabulary:
          files: ["${config-path}/internal/sdk/{status,retry}/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *root
            - *syncx
            - &convert github.com/rocketmqgo/rocketmq-go/internal/sdk/convert
            - &meter github.com/rocketmqgo/rocketmq-go/internal/sdk/meter
        transport:
          files: ["${config-path}/internal/sdk/transport/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *root
            - &status github.com/rocketmqgo/rocketmq-go/internal/sdk/status
            - &retry github.com/rocketmqgo/rocketmq-go/internal/sdk/retry
        direct:
          files: ["${config-path}/internal/sdk/direct/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *root
            - *remoting
            - *wire
            - *syncx
            - *instance
            - *origin
            - *convert
            - *status
            - *retry
            - &transport github.com/rocketmqgo/rocketmq-go/internal/sdk/transport
        endpoint:
          files: ["${config-path}/internal/sdk/endpoint/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow: [*root, *convert, *transport, &direct github.com/rocketmqgo/rocketmq-go/internal/sdk/direct]
        grpc:
          files: ["${config-path}/rmqgrpc/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow: [*root, *wire, *syncx, *instance, *origin, *convert, *retry, *transport]
        # From here up, nothing but admin knows frames or the wire.
        dispatch:
          files: ["${config-path}/internal/sdk/dispatch/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *root
            - *syncx
            - &workpool github.com/rocketmqgo/rocketmq-go/internal/sdk/workpool
            - *status
            - *retry
            - *transport
        group:
          files: ["${config-path}/internal/sdk/group/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *root
            - *syncx
            - *instance
            - *workpool
            - *status
            - *retry
            - *transport
            - &dispatch github.com/rocketmqgo/rocketmq-go/internal/sdk/dispatch
        sources:
          files: ["${config-path}/internal/sdk/{cursor,lease}/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *root
            - *syncx
            - *origin
            - *status
            - *retry
            - *transport
            - &group github.com/rocketmqgo/rocketmq-go/internal/sdk/group
        applications-call:
          files: ["${config-path}/{consumer,producer}/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *root
            - *syncx
            - *instance
            - *workpool
            - *origin
            - &offsetfile github.com/rocketmqgo/rocketmq-go/internal/sdk/offsetfile
            - *convert
            - *status
            - *retry
            - *transport
            - *direct
            - github.com/rocketmqgo/rocketmq-go/internal/sdk/endpoint
            - *group
            - *dispatch
            - &cursor github.com/rocketmqgo/rocketmq-go/internal/sdk/cursor
            - &lease github.com/rocketmqgo/rocketmq-go/internal/sdk/lease
        admin:
          files: ["${config-path}/admin/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow: [*root, *remoting, *wire, *syncx, *instance, *origin, *convert, github.com/rocketmqgo/rocketmq-go/producer]
        store-and-listener:
          files: ["${config-path}/internal/server/{listener,store}/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - *syncx
            - *bubble
            - &store github.com/rocketmqgo/rocketmq-go/internal/server/store
        handlers:
          files: ["${config-path}/internal/server/{broker,config,namesrv}/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *wire
            - *syncx
            - &broker github.com/rocketmqgo/rocketmq-go/internal/server/broker
            - &clock github.com/rocketmqgo/rocketmq-go/internal/server/clock
            - &listener github.com/rocketmqgo/rocketmq-go/internal/server/listener
            - *store
        gateway:
          files: ["${config-path}/internal/server/gateway/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow: [*root, *wire, *syncx, *instance, *origin, *convert, *transport, *direct, *broker, *listener]
        devserver:
          files: ["${config-path}/devserver/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - *syncx
            - *broker
            - *clock
            - github.com/rocketmqgo/rocketmq-go/internal/server/config
            - &gateway github.com/rocketmqgo/rocketmq-go/internal/server/gateway
            - *logging
            - &namesrv github.com/rocketmqgo/rocketmq-go/internal/server/namesrv
            - *listener
        metrics:
          files: ["${config-path}/internal/server/metrics/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - &devserver github.com/rocketmqgo/rocketmq-go/devserver
            - *broker
        console:
          files: ["${config-path}/internal/console/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *root
            - &admin github.com/rocketmqgo/rocketmq-go/admin
            - &consumer github.com/rocketmqgo/rocketmq-go/consumer
            - &producer github.com/rocketmqgo/rocketmq-go/producer
            - &console github.com/rocketmqgo/rocketmq-go/internal/console
            - *origin
            - *protocol
            - *syncx
        rmqtest:
          files: ["${config-path}/rmqtest/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *root
            - *remoting
            - *protocol
            - *producer
            - *broker
            - *clock
            - *convert
            - *logging
            - *namesrv
            - *listener
            - *gateway
            - github.com/rocketmqgo/rocketmq-go/rmqgrpc
            - *bubble
            - github.com/rocketmqgo/rocketmq-go/internal/testkit/memnet
            - &testcert github.com/rocketmqgo/rocketmq-go/internal/testkit/testcert
        public-only:
          files: ["${config-path}/{contrib,mocks}/**", "!$test"]
          list-mode: lax
          deny: *module
          allow: [*root, *admin, *consumer, *producer, *remoting]
        sdk-dependencies:
          files:
            - "${config-path}/*.go"
            - "${config-path}/{admin,consumer,producer,remoting}/*.go"
            - "${config-path}/internal/{bubble,logging,sdk,syncx,wire}/**"
            - "!$test"
          deny:
            - {pkg: github.com/panjf2000, desc: importing gnet starts goroutines}
            - {pkg: github.com/prometheus, desc: metrics are for the broker and contrib}
            - {pkg: github.com/spf13, desc: the SDK has no command line}
            - {pkg: go.etcd.io, desc: only the broker replicates}
  exclusions:
    presets: [std-error-handling]
    rules:
      # Internal names need a comment only where the name does not give the contract.
      - {path: "(^|/)(internal|interop)/", linters: [revive], text: "^exported: "}
formatters:
  enable: [gofmt]
