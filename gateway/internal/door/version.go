package door

import (
	"runtime/debug"
	"strings"
)

const modulePath = "github.com/actionmesh/actionmesh"

// Version returns the semantic version of this module, or 0.0.0 if the build has none.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if version, tagged := strings.CutPrefix(module.Version, "v"); tagged && module.Path == modulePath {
				return version
			}
		}
	}
	return "0.0.0"
}
