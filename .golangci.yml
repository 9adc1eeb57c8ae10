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
      rules:
        sdk-links-no-server:
          files:
            - "**/remoting/*.go"
            - "**/internal/protocol/*.go"
            - "**/internal/instance/*.go"
            - "**/internal/convert/*.go"
            - "**/producer/*.go"
            - "**/consumer/*.go"
            - "**/admin/*.go"
            - "!$test"
          deny:
            - {pkg: github.com/panjf2000, desc: importing gnet starts goroutines}
            - {pkg: github.com/spf13, desc: the SDK has no command line}
            - {pkg: github.com/rocketmqgo/rocketmq-go/internal/broker, desc: imports point down}
            - {pkg: github.com/rocketmqgo/rocketmq-go/internal/server, desc: imports point down}
            - {pkg: github.com/rocketmqgo/rocketmq-go/internal/store, desc: imports point down}
            - {pkg: github.com/rocketmqgo/rocketmq-go/devserver, desc: imports point down}
        servers-link-no-sdk:
          files:
            - "**/internal/broker/**"
            - "**/internal/namesrv/**"
            - "**/internal/server/**"
            - "**/internal/store/**"
            - "!$test"
          deny:
            - {pkg: github.com/rocketmqgo/rocketmq-go$, desc: servers share only remoting and protocol with the SDK}
            - {pkg: github.com/rocketmqgo/rocketmq-go/internal/instance, desc: servers share only remoting and protocol with the SDK}
            - {pkg: github.com/rocketmqgo/rocketmq-go/producer, desc: imports point down}
            - {pkg: github.com/rocketmqgo/rocketmq-go/consumer, desc: imports point down}
            - {pkg: github.com/rocketmqgo/rocketmq-go/admin, desc: imports point down}
  exclusions:
    presets: [std-error-handling]
    rules:
      # Internal names need a comment only where the name does not give the contract.
      - {path: "(^|/)(internal|interop)/", linters: [revive], text: "^exported: "}
formatters:
  enable: [gofmt]
