package textfile_test

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/textfile"
)

func TestYAMLErrorsNameTheirCause(t *testing.T) {
	for source, want := range map[string]string{
		"":                        "the file is empty",
		"a:\n\tb: 1\n":            "line 2 is indented with a tab",
		"a: 1\nb:\u00a02\nc: 3\n": "line 2 has a no-break space",
		"```yaml\na: 1\n```\n":    "line 1 has the ``` of Markdown",
		"a: 1\nb: Zo\xeb\n":       "line 2 is not UTF-8",
		"a: x\n":                  "line 1: cannot unmarshal",
	} {
		err := yaml.NewDecoder(strings.NewReader(source)).Decode(new(map[string]int))
		check.Contains(t, textfile.ExplainYAML([]byte(source), err), want)
	}
}
