package prompt

import (
	"fmt"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/records/internal/object"
)

func render(source string) (string, error) {
	template, err := Parse(source)
	if err != nil {
		return "", err
	}
	return template.Render(object.Parse(`{"s":{"d":{"z":1,"a":2.5},"list":["a<b",true],"empty":{},"big":12345678901234567890,"zero":0},` +
		`"t":{"Get":1,"Keys":2,"Pairs":3,"String":4}}`))
}

func TestValuesReadAsInJinja(t *testing.T) {
	for source, want := range map[string]string{
		"{{ s.d }} {{ s.list }} {{ s.big }}":           "{'z': 1, 'a': 2.5} ['a<b', True] 12345678901234567890",
		"{{ s.d | tojson }} {{ s.d.z + 1 }}":           `{"a":2.5,"z":1} 2`,
		"{% for k in s.d %}{{ k }}{% endfor %}":        "za",
		"{% if s.empty %}y{% else %}n{% endif %}":      "n",
		"{{ s.absent | default('x') }} {{ s['d'].z }}": "x 1",

		"{{ t.Get }}{{ t.Keys }}{{ t.Pairs }}{{ t.String }}":   "1234",
		"{% for k in s.d %}{{ k }} {% endfor %}.":              "z a .",
		"a\n  {% if s.d %}\nb\n\t{# note #}\n  {% endif %}\nc": "a\nb\nc",
	} {
		got, err := render(source)
		check.True(t, err == nil && got == want, "%s: %q, %v", source, got, err)
	}
}

func TestMistakesAreErrors(t *testing.T) {
	for source, want := range map[string]string{
		"{{ s.absent }}":            "'absent' not found",
		"{{ s.d":                    "'}}' expected",
		"{% include 'prompt.go' %}": "unknown",
		"{% include '/prompt' %}":   "unknown",
		"{{ 1 % s.zero }}":          "divide by zero",
	} {
		_, err := render(source)
		check.Contains(t, fmt.Sprint(err), want)
	}
}
