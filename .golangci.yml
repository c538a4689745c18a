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
        parts:
          files: ["**/controllers/**", "**/scheduler/**", "**/kubeletsim/**", "!$test", "!**/controllers/internal/scenarios/**", "!**/scheduler/internal/clustertest/**"]
          deny:
            - pkg: github.com/minicp-dev/minicp/controlplane
              desc: built-in parts meet through the Kubernetes API alone
            - pkg: k8s.io/apiserver
              desc: built-in parts meet through the Kubernetes API alone
            - pkg: go.etcd.io/etcd
              desc: built-in parts meet through the Kubernetes API alone
        controllers:
          files: ["**/controllers/**", "!$test"]
          deny:
            - pkg: github.com/minicp-dev/minicp/scheduler
              desc: parts share only reconcile and podstate
            - pkg: github.com/minicp-dev/minicp/kubeletsim
              desc: parts share only reconcile and podstate
        scheduler:
          files: ["**/scheduler/**", "!$test"]
          deny:
            - pkg: github.com/minicp-dev/minicp/controllers$
              desc: parts share only reconcile and podstate
            - pkg: github.com/minicp-dev/minicp/kubeletsim
              desc: parts share only reconcile and podstate
        kubelets:
          files: ["**/kubeletsim/**", "!$test"]
          deny:
            - pkg: github.com/minicp-dev/minicp/controllers$
              desc: parts share only reconcile and podstate
            - pkg: github.com/minicp-dev/minicp/scheduler
              desc: parts share only reconcile and podstate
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
