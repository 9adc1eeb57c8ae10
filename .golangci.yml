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
          files: ["${config-path}/internal/{clock,compress,jsontext,logging,meter,origin,parallel,sql92,terminal,testcert,textlines,timespec}/*.go", "!$test"]
          list-mode: lax
          deny: &module [{pkg: github.com/rocketmqgo/rocketmq-go, desc: imports point down; see docs/architecture.md}]
        remoting:
          files: ["${config-path}/remoting/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - &jsontext github.com/rocketmqgo/rocketmq-go/internal/jsontext
        protocol:
          files: ["${config-path}/internal/protocol/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - &remoting github.com/rocketmqgo/rocketmq-go/remoting
            - *jsontext
        instance:
          files: ["${config-path}/internal/{instance,offsetfile,scripted}/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - &protocol github.com/rocketmqgo/rocketmq-go/internal/protocol
        beside-instance:
          files: ["${config-path}/internal/{tracelog,workpool}/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - &instance github.com/rocketmqgo/rocketmq-go/internal/instance
        root:
          files: ["${config-path}/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - *instance
            - &logging github.com/rocketmqgo/rocketmq-go/internal/logging
            - &origin github.com/rocketmqgo/rocketmq-go/internal/origin
            - &tracelog github.com/rocketmqgo/rocketmq-go/internal/tracelog
        convert:
          files: ["${config-path}/internal/{convert,messagejson,window}/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - &root github.com/rocketmqgo/rocketmq-go$
            - &compress github.com/rocketmqgo/rocketmq-go/internal/compress
            - *instance
            - *origin
        consumer-parts:
          files: ["${config-path}/internal/{fetch,pop,sdk/group}/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - *root
            - *instance
            - *origin
            - *compress
            - &sql92 github.com/rocketmqgo/rocketmq-go/internal/sql92
            - &convert github.com/rocketmqgo/rocketmq-go/internal/convert
            - &fetch github.com/rocketmqgo/rocketmq-go/internal/fetch
        applications-call:
          files: ["${config-path}/{admin,consumer,producer}/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - *root
            - *instance
            - *origin
            - *compress
            - *sql92
            - *convert
            - *fetch
            - &parallel github.com/rocketmqgo/rocketmq-go/internal/parallel
            - &group github.com/rocketmqgo/rocketmq-go/internal/sdk/group
            - &meter github.com/rocketmqgo/rocketmq-go/internal/meter
            - &offsetfile github.com/rocketmqgo/rocketmq-go/internal/offsetfile
            - &pop github.com/rocketmqgo/rocketmq-go/internal/pop
            - &window github.com/rocketmqgo/rocketmq-go/internal/window
            - &workpool github.com/rocketmqgo/rocketmq-go/internal/workpool
        store-and-server:
          files: ["${config-path}/internal/{server,store}/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - &vfs github.com/rocketmqgo/rocketmq-go/internal/store/vfs
        handlers:
          files: ["${config-path}/internal/{broker,brokerconf,namesrv}/**", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - &broker github.com/rocketmqgo/rocketmq-go/internal/broker
            - &clock github.com/rocketmqgo/rocketmq-go/internal/clock
            - &server github.com/rocketmqgo/rocketmq-go/internal/server
            - *sql92
            - &store github.com/rocketmqgo/rocketmq-go/internal/store
        devserver:
          files: ["${config-path}/devserver/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - *broker
            - *clock
            - *logging
            - &namesrv github.com/rocketmqgo/rocketmq-go/internal/namesrv
            - *server
        metrics:
          files: ["${config-path}/internal/metrics/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - &devserver github.com/rocketmqgo/rocketmq-go/devserver
            - *broker
        tools:
          files: ["${config-path}/internal/{console,loadgen}/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - &admin github.com/rocketmqgo/rocketmq-go/admin
            - &consumer github.com/rocketmqgo/rocketmq-go/consumer
            - &messagejson github.com/rocketmqgo/rocketmq-go/internal/messagejson
            - *origin
            - *protocol
            - *parallel
            - &timespec github.com/rocketmqgo/rocketmq-go/internal/timespec
            - &producer github.com/rocketmqgo/rocketmq-go/producer
            - *root
        rmqtest:
          files: ["${config-path}/rmqtest/*.go", "!$test"]
          list-mode: lax
          deny: *module
          allow:
            - *remoting
            - *protocol
            - *root
            - *producer
            - *broker
            - *clock
            - *convert
            - *logging
            - *namesrv
            - *server
            - &testcert github.com/rocketmqgo/rocketmq-go/internal/testcert
        public-only:
          files: ["${config-path}/{contrib,mocks}/**", "!$test"]
          list-mode: lax
          deny: *module
          allow: [*root, *admin, *consumer, *producer, *remoting]
        sdk-dependencies:
          files:
            - "${config-path}/*.go"
            - "${config-path}/{admin,consumer,producer,remoting}/*.go"
            - "${config-path}/internal/{compress,convert,fetch,instance,jsontext,logging,meter,offsetfile,origin,parallel,pop,protocol,sql92,tracelog,window,workpool}/*.go"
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
