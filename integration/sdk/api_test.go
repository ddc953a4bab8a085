package sdk

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

func TestThePythonAPIIsPinned(t *testing.T) {
	t.Parallel()
	check.Golden(t, "testdata/python-api.txt", succeeds(t, process.Python(t, nil, filepath.Join("tests", "programs", "api.py"))))
}

var (
	tsComment     = regexp.MustCompile(`(?s)/\*.*?\*/`)
	tsDeclaration = regexp.MustCompile(`(?m)^(?:export )?(?:declare )?(?:abstract )?(?:class|interface|type|function|const) (\w+).*\n(?:[ }].*\n)*`)
	tsExports     = regexp.MustCompile(`(?m)^export (?:type )?\{ (.*) \} from`)
	tsBase        = regexp.MustCompile(`^.*? (?:class|interface) \w+(?:<.*?>)? extends (\w+)`)
)

// The listing has each line that the compiler declares for an exported name, or for its base.
func TestTheTypeScriptAPIIsPinned(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(filepath.Join(process.TypeScript(t), "dist", "*.d.ts"))
	check.OK(t, err)
	declared, exported := map[string]string{}, []string{}
	for _, file := range files {
		source, err := os.ReadFile(file)
		check.OK(t, err)
		text := tsComment.ReplaceAllString(string(source), "")
		for _, match := range tsDeclaration.FindAllStringSubmatch(text, -1) {
			declared[match[1]] += match[0]
		}
		for _, match := range tsExports.FindAllStringSubmatch(text, -1) {
			exported = append(exported, strings.Split(strings.ReplaceAll(match[1], "type ", ""), ", ")...)
		}
	}
	var listing strings.Builder
	for _, name := range slices.Compact(slices.Sorted(slices.Values(exported))) {
		text := declared[name]
		check.True(t, text != "", "%s is exported, and not declared", name)
		if base := tsBase.FindStringSubmatch(text); base != nil {
			text += declared[base[1]]
		}
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); line != "" && line != "}" && !strings.Contains(line, "private") {
				listing.WriteString(name + ": " + line + "\n")
			}
		}
	}
	check.Golden(t, "testdata/typescript-api.txt", listing.String())
}
