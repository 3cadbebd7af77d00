// Package version reports which build this is.
package version

import (
	"runtime/debug"
	"sync"
)

// release is set by the linker.
var release string

// String returns the version that the Makefile or Go recorded in the binary, or "dev".
func String() string { return recorded() }

// recorded is read once, since each heartbeat asks.
var recorded = sync.OnceValue(func() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
})
