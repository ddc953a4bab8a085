// Package suggest finds the names nearest to a mistyped one.
package suggest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/actionmesh/actionmesh/internal/limit"
)

// Nearest returns `; did you mean "a" or "b"?` for the names close to typed,
// and "" if none is.
func Nearest(typed string, names []string) string {
	if typed == "" || len(typed) > limit.Name {
		return ""
	}
	typed = strings.ToLower(typed)
	distance := map[string]int{}
	var near []string
	for _, name := range names {
		lower := strings.ToLower(name)
		d := levenshtein.ComputeDistance(typed, lower)
		if d <= max(2, len(typed)/3) && d < max(len(typed), len(name)) || len(typed) > 2 && strings.Contains(lower, typed) {
			distance[name] = d
			near = append(near, name)
		}
	}
	if len(near) == 0 {
		return ""
	}
	slices.SortFunc(near, func(a, b string) int { return cmp.Or(distance[a]-distance[b], cmp.Compare(a, b)) })
	return `; did you mean "` + strings.Join(near[:min(len(near), 3)], `" or "`) + `"?`
}
