package agent

import (
	"flag"
	"net/url"
	"path"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func init() { _ = flag.Set("rapid.seed", "1") }

func TestEgressEntriesMatchWholeNames(t *testing.T) {
	e, err := newEgress("a", []string{"API.example.com", "*.cdn.test", "db.test:8443", "[::1]:9"})
	check.OK(t, err)
	for address, want := range map[string]bool{
		"https://api.example.com": true, "http://API.Example.com.:80": true, "https://a.b.cdn.test": true, "https://db.test:8443": true, "http://[::1]:9": true,
		"https://api.example.com:8443": false, "https://api.example.com.other.test": false, "https://xapi.example.com": false, "ftp://api.example.com": false,
		"https://cdn.test": false, "https://xcdn.test": false, "https://.cdn.test": false, "https://db.test": false, "http://[::1%25.cdn.test]": false,
	} {
		target, err := url.Parse(address)
		check.OK(t, err)
		check.True(t, e.allows(target) == want, "%s: want %v", address, want)
	}
}

func pathOf(parts ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 4), func(parts []string) string { return strings.Join(parts, "/") })
}

var patterns, paths = pathOf("a", "b", "a*", "?", "*", "**"), pathOf("a", "b", "ab")

// matchesSlowly is the definition of a match.
func matchesSlowly(steps, parts []string) bool {
	switch {
	case len(steps) == 0:
		return len(parts) == 0
	case steps[0] == "**":
		return matchesSlowly(steps[1:], parts) || len(parts) > 0 && matchesSlowly(steps, parts[1:])
	case len(parts) == 0:
		return false
	}
	matched, _ := path.Match(steps[0], parts[0])
	return matched && matchesSlowly(steps[1:], parts[1:])
}

func TestPatternsMatchAsDefined(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, name := patterns.Draw(t, "pattern"), paths.Draw(t, "path")
		if want := matchesSlowly(strings.Split(pattern, "/"), strings.Split(name, "/")); matches(pattern, name) != want {
			t.Fatalf("want %v", want)
		}
	})
}

func TestACoveredPatternMatchesNothingMore(t *testing.T) {
	check.True(t, covers([]string{"a/**"}, "a/b/*.txt") && covers([]string{"**"}, "*") && !covers([]string{"a/**"}, "ab/*"), "folders")
	rapid.Check(t, func(t *rapid.T) {
		have, wanted := patterns.Draw(t, "have"), patterns.Draw(t, "wanted")
		for _, name := range rapid.SliceOfN(paths, 20, 20).Draw(t, "paths") {
			if covers([]string{have}, wanted) && matches(wanted, name) && !matches(have, name) {
				t.Fatalf("%s is not covered", name)
			}
		}
	})
}
