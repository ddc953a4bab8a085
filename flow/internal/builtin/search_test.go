package builtin

import (
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// Each text can be divided among the holes in many ways, and none of them matches.
func TestPatternsTakeLinearTime(t *testing.T) {
	for source, unit := range map[string]string{
		"{a}{b:word}{c}{d:int}{e}!": "1",
		"{a:line}{b:line}!":         "é",
		"{a} {b} {c}!":              "a  ",
		"{a}\n{b}!":                 " ",
		"{a:int}{b:int}!":           "1",
		"{a}{b:number}!":            "11.1",
		"{a}{b:bool}{c}!":           "true",
	} {
		pattern, err := CompilePattern(source)
		check.OK(t, err)
		steps := func(units int) int {
			s, err := newSearch(pattern.parts, strings.Repeat(unit, units))
			check.OK(t, err)
			_, found := s.leftmost()
			check.True(t, !found, "%q has matched", source)
			return s.steps
		}
		// The texts start short, so that a search that explodes fails before it hangs.
		for units := 16; units <= 1<<14; units *= 2 {
			short, long := steps(units), steps(2*units)
			check.True(t, short >= units && float64(long) < 2.2*float64(short), "%q takes %d steps for %d units, and %d for twice as many", source, short, units, long)
		}
	}
}
