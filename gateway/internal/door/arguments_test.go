package door

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func searchEntry() *Entry {
	return NewEntry(mesh.Description{Schema: &mesh.Schema{Name: "search", Inputs: []mesh.Port{
		{Name: "query", Type: mesh.TypeText, Unary: true, Required: true},
		{Name: "filter", Type: mesh.TypeJSON, Unary: true, JSONSchema: json.RawMessage(`{"type":"object","properties":{"year":{"type":"integer"}}}`)},
		{Name: "pages", Type: mesh.TypeBytes},
		{Name: "tenant", Type: mesh.TypeText, Unary: true, Autofilled: true},
	}}})
}

func TestArgumentsBecomeInputs(t *testing.T) {
	for arguments, want := range map[string]map[string]string{
		`{"query":"maps"}`:                        {"query": "maps"},
		`{"query":"","filter":null,"pages":null}`: {"query": ""},
		`{"query":"q","pages":["YQ==","Yg=="]}`:   {"query": "q", "pages": "ab"},
		`{"query":"q","filter":{"year":1999}}`:    {"query": "q", "filter": `{"year":1999}`},
		`{"query":"q","filter":{"year":null}}`:    {"query": "q", "filter": `{}`},
	} {
		a, err := newAction(t, json.RawMessage(arguments), map[string]string{"locale": "fr"})
		check.OK(t, err)
		got := map[string]string{}
		for _, port := range a.Schema().Inputs {
			for chunk, err := range a.Input(port.Name).All(check.Context(t)) {
				check.OK(t, err)
				got[port.Name] += string(chunk.Data)
			}
		}
		check.Equal(t, got, want)
		check.Equal(t, a.Headers()["locale"], "fr")
	}
}

func TestBadArgumentsAreRefusedWithTheirCause(t *testing.T) {
	for arguments, cause := range map[string]string{
		``:                                      `requires the input "query"`,
		`[1]`:                                   "must be a JSON object",
		`{"query":`:                             "must be valid JSON",
		"{\"query\":\"\xff\"}":                  "must be UTF-8",
		`{"qeury":"q"}`:                         `"qeury"`,
		`{"query":"q","tenant":"acme"}`:         `"tenant"`,
		`{"query":null}`:                        "must be a JSON string",
		`{"query":"q","pages":"YQ=="}`:          "takes an array",
		`{"query":"q","pages":["!"]}`:           "base64",
		`{"query":"q","filter":{"year":"new"}}`: "year",
	} {
		_, err := newAction(t, json.RawMessage(arguments), nil)
		check.Refused(t, err, mesh.InvalidArgument, cause)
	}
	_, err := searchEntry().DecodeRequest([]byte(`{"query":"q"}`))
	check.Refused(t, err, mesh.InvalidArgument, `unknown member "query"`)
	check.Refused(t, searchEntry().Check(Inputs{"query": {mesh.Text("a"), mesh.Text("b")}}), mesh.InvalidArgument, "one value, not 2")
}

func TestTooManyValuesAreRefusedBeforeTheyAreDecoded(t *testing.T) {
	// Decoding would fail, since these are not strings.
	_, err := searchEntry().Decode(json.RawMessage(`{"pages":[` + strings.Repeat("0,", limit.GatewayValues) + `0]}`))
	check.Refused(t, err, mesh.ResourceExhausted, `"pages"`)
	check.Equal(t, ProblemOf(err).Status, http.StatusRequestEntityTooLarge)
}

func TestAnOpenInputIsLeftToTheDoor(t *testing.T) {
	a, err := searchEntry().prepare(t.Context(), nil, nil, "query")
	check.OK(t, err)
	check.OK(t, a.Input("query").Put(t.Context(), mesh.Text("later")))
	check.Fails(t, a.Input("pages").Put(t.Context(), mesh.Text("later")), mesh.FailedPrecondition)
}

func newAction(t *testing.T, arguments json.RawMessage, headers map[string]string) (*mesh.Action, error) {
	entry := searchEntry()
	inputs, err := entry.Decode(arguments)
	if err != nil {
		return nil, err
	}
	return entry.prepare(t.Context(), inputs, headers)
}
