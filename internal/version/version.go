// Package version reports which build this is.
package version

import "runtime/debug"

// String returns the module version that Go recorded in the binary, or "dev".
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}
