module github.com/sexton-dev/sexton/internal/e2e

go 1.26.0

require github.com/sexton-dev/sexton v0.0.0

replace github.com/sexton-dev/sexton => ../..
