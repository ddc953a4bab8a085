package agent

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/actionmesh/actionmesh/mesh"
)

// Bounds that keep matching cheap.
const (
	maxPath     = 1024
	maxPatterns = 64
)

// An Access names files to read and to write.
//
// A path has parts between slashes, none of them empty, "." or "..". A pattern is
// a path whose parts are as in [path.Match], or "**" for any number of parts:
// "reports/**" is all below reports, and "**/*.key" those files at any depth.
type Access struct {
	// Read are the patterns of the files that can be read and listed.
	Read []string `json:"read,omitempty"`
	// Write are the patterns of those that can be written and removed.
	Write []string `json:"write,omitempty"`
}

func checkPath(name string) error {
	if name == "." || len(name) > maxPath || !fs.ValidPath(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return mesh.Errorf(mesh.InvalidArgument,
			`%.140q is not a path: up to %d bytes of text, with no part that is empty, "." or ".."`, name, maxPath)
	}
	return nil
}

func checkPatterns(lists ...[]string) error {
	for _, patterns := range lists {
		if len(patterns) > maxPatterns {
			return mesh.Errorf(mesh.InvalidArgument, "%d patterns are over the limit of %d", len(patterns), maxPatterns)
		}
		for _, pattern := range patterns {
			if err := checkPattern(pattern); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkPattern(pattern string) error {
	for part := range strings.SplitSeq(pattern, "/") {
		if _, err := path.Match(part, ""); err != nil {
			return mesh.Errorf(mesh.InvalidArgument, "%.140q: %w", pattern, err)
		}
	}
	return checkPath(pattern)
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, name) })
}

// matches takes time in proportion to the parts of both, multiplied.
func matches(pattern, name string) bool {
	parts := strings.Split(name, "/")
	// reached[i] says that the pattern so far matches the first i parts.
	reached := make([]bool, len(parts)+1)
	reached[0] = true
	for step := range strings.SplitSeq(pattern, "/") {
		if step == "**" {
			for i := range parts {
				reached[i+1] = reached[i+1] || reached[i]
			}
			continue
		}
		for i, part := range slices.Backward(parts) {
			if reached[i+1] = reached[i]; reached[i] {
				reached[i+1], _ = path.Match(step, part) // patterns are checked when they are given
			}
		}
		reached[0] = false
	}
	return reached[len(parts)]
}

// covers reports whether patterns are sure to match all that wanted does.
func covers(patterns []string, wanted string) bool {
	const special = `*?[\`
	if !strings.ContainsAny(wanted, special) {
		return matchesAny(patterns, wanted)
	}
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		folder, whole := strings.CutSuffix("/"+pattern, "/**")
		return pattern == wanted || whole && !strings.ContainsAny(folder, special) && strings.HasPrefix("/"+wanted, folder+"/")
	})
}
