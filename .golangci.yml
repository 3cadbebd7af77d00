version: "2"
run:
  build-tags: [node, console, oldnats]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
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
    thelper:
      test: {begin: false}
      tb: {begin: false}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/sexton-dev/sexton]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
