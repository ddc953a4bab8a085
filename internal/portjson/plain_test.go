package portjson_test

import (
	"encoding/json"
	"testing"

	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestPlainSchemasHaveOneTypeInEachPlace(t *testing.T) {
	const anything = `"anyOf":[{"type":"object"},{"items":{},"type":"array"},{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"null"}]`
	for member, want := range map[string]string{
		`{"type":["null","array"],"items":{"type":"string"}}`: `{"items":{"type":"string"},"type":"array"}`,
		`{"type":["null","integer"],"minimum":1}`:             `{"anyOf":[{"type":"null"},{"type":"integer"}],"minimum":1}`,
		`true`:                          `{` + anything + `}`,
		`{"description":"what"}`:        `{` + anything + `,"description":"what"}`,
		`{"type":"array","items":true}`: `{"items":{` + anything + `},"type":"array"}`,
		`{"enum":[1,"a"]}`:              `{"enum":[1,"a"]}`,
		`{"type":["null","object"],"properties":{"type":{"type":["null","string"]}}}`: `{"anyOf":[{"type":"null"},{"properties":{"type":{"type":"string"}},"type":"object"}]}`,
	} {
		got := portjson.Plain(json.RawMessage(`{"type":"object","required":["x"],"properties":{"x":` + member + `}}`))
		check.Equal(t, string(portjson.Member(got, "properties", "x")), want)
	}
}
