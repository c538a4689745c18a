version: "2"

run:
  timeout: 15m

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
    - wastedassign
  settings:
    staticcheck:
      # Many errors carry Kubernetes' own wording, which clients match on.
      checks: [all, -ST1005, -QF1008]
    gocritic:
      disabled-checks: [ifElseChain, appendAssign]
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB,*rapid.T"}]
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: unreachable-code
        - name: var-naming
    usetesting:
      context-background: false
    depguard:
      rules:
        everywhere:
          deny:
            - pkg: k8s.io/kubernetes
              desc: it cannot be imported without replace lines
        base:
          files: ["${config-path}/internal/**", "!$test"]
          deny:
            - pkg: github.com/minicp-dev/minicp/control
              desc: the root internal/ is the base layer, and imports nothing above it
            - pkg: github.com/minicp-dev/minicp/scheduler
              desc: the root internal/ is the base layer, and imports nothing above it
            - pkg: github.com/minicp-dev/minicp/kubeletsim
              desc: the root internal/ is the base layer, and imports nothing above it
        server:
          files: ["**/controlplane/internal/**", "!$test"]
          deny:
            - pkg: github.com/minicp-dev/minicp/controllers
              desc: what the API server shares with controllers lives in the root internal/
        components:
          files: ["**/controllers/**", "**/scheduler/**", "**/kubeletsim/**", "!$test", "!**/controllers/internal/scenarios/**", "!**/scheduler/internal/clustertest/**"]
          deny:
            - pkg: github.com/minicp-dev/minicp/controlplane
              desc: built-in components meet through the Kubernetes API alone
            - pkg: k8s.io/apiserver
              desc: built-in components meet through the Kubernetes API alone
            - pkg: go.etcd.io/etcd
              desc: built-in components meet through the Kubernetes API alone
        readiness:
          files: ["**/controlplane/readiness/**", "!$test"]
          deny:
            - pkg: github.com/minicp-dev/minicp/internal/objectbehavior/behaviorcel
              desc: readiness needs only client-go
        controllers:
          files: ["**/controllers/**", "!$test"]
          deny:
            - pkg: github.com/minicp-dev/minicp/scheduler
              desc: components share only the root internal/
            - pkg: github.com/minicp-dev/minicp/kubeletsim
              desc: components share only the root internal/
        scheduler:
          files: ["**/scheduler/**", "!$test"]
          deny:
            - pkg: github.com/minicp-dev/minicp/controllers
              desc: components share only the root internal/
            - pkg: github.com/minicp-dev/minicp/kubeletsim
              desc: components share only the root internal/
        kubelets:
          files: ["**/kubeletsim/**", "!$test"]
          deny:
            - pkg: github.com/minicp-dev/minicp/controllers
              desc: components share only the root internal/
            - pkg: github.com/minicp-dev/minicp/scheduler
              desc: components share only the root internal/
  exclusions:
    presets: [std-error-handling]
    rules:
      # Kubernetes still serves its deprecated types and fields, so minicp does too.
      - linters: [staticcheck]
        text: "SA1019: .*(Endpoint|ComponentStatus|Deprecated|deprecated)"

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/minicp-dev/minicp]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
