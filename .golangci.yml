version: "2"
run:
  build-tags: [node, console, oldnats, profile]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - funlen
    - gocognit
    - gocritic
    - gocyclo
    - lll
    - misspell
    - nilnesserr
    - noctx
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    funlen: {lines: 70, statements: 50}
    gocognit: {min-complexity: 15}
    gocyclo: {min-complexity: 15}
    lll: {line-length: 140, tab-width: 4}
    thelper:
      test: {begin: false}
      tb: {begin: false}
  exclusions:
    rules:
      # A marker cannot be wrapped.
      - {linters: [lll], source: '// \+kubebuilder:'}
      # The Go type of a rule has to have the name of its Kubernetes kind.
      - {linters: [revive], path: 'internal/jobs/.*/rule\.go', text: 'stutters|repetitive'}
      # A table of cases makes a test long, but no harder to follow.
      - {linters: [funlen], path: '_test\.go'}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/sexton-dev/sexton]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
