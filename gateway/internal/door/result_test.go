package door

import (
	"net/http"
	"testing"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func resultSchema(fields map[string]string) *mesh.Schema {
	return &mesh.Schema{Name: "split", OutputToJSONField: fields, Outputs: []mesh.Port{
		{Name: "words", Type: mesh.TypeText}, {Name: "title", Type: mesh.TypeText, Unary: true}, {Name: "note", Type: mesh.TypeText, Unary: true},
	}}
}

func valueEvent(port, text string) dispatcher.Event {
	return dispatcher.Event{Kind: dispatcher.EventValue, Port: port, Chunk: mesh.Text(text)}
}

func TestAResultFollowsTheSchemasFields(t *testing.T) {
	for _, c := range []struct {
		fields    map[string]string
		unaryOnly bool
		want      string
	}{
		{want: `{"words":["a","b"],"title":"T"}`},
		{unaryOnly: true, want: `{"title":"T"}`},
		{fields: map[string]string{"title": "heading"}, want: `{"heading":"T"}`},
		{fields: map[string]string{"words": WholeResult}, want: `["a","b"]`},
		{fields: map[string]string{"note": WholeResult}, want: `null`},
	} {
		result := anonymous(t, Config{}).NewResult(t.Context(), resultSchema(c.fields))
		result.UnaryOnly = c.unaryOnly
		for _, event := range []dispatcher.Event{valueEvent("words", "a"), valueEvent("title", "T"), {Kind: dispatcher.EventLog}, valueEvent("words", "b")} {
			check.OK(t, result.Add(event))
		}
		check.Equal(t, string(result.JSON()), c.want)
	}
}

func TestANewAttemptEmptiesAResult(t *testing.T) {
	result := anonymous(t, Config{Limits: Limits{Result: 10}}).NewResult(t.Context(), nil)
	check.Equal(t, string(result.JSON()), `{}`)
	for _, word := range []string{"first", "second"} { // together they are over the limit
		check.OK(t, result.Add(dispatcher.Event{Kind: dispatcher.EventAttempt, Schema: resultSchema(nil)}))
		check.OK(t, result.Add(valueEvent("words", word)))
	}
	check.Equal(t, string(result.JSON()), `{"words":["second"]}`)
}

func TestAResultIsBounded(t *testing.T) {
	result := anonymous(t, Config{Limits: Limits{Result: 100}}).NewResult(t.Context(), resultSchema(nil))
	result.Shrink(8)
	result.Shrink(1000)
	check.OK(t, result.Count(4))
	check.OK(t, result.Add(valueEvent("words", "a")))
	for _, err := range []error{result.Add(valueEvent("title", "b")), result.Count(1)} {
		check.Fails(t, err, mesh.ResourceExhausted, "limit of 8 bytes")
		check.Equal(t, ProblemOf(err).Status, http.StatusInsufficientStorage)
	}
}

func TestAValueThatIsNotJSONNamesItsOutput(t *testing.T) {
	event := dispatcher.Event{Kind: dispatcher.EventValue, Port: "title", Chunk: mesh.Chunk{Type: mesh.TypeJSON, Data: []byte("{")}}
	check.Fails(t, anonymous(t, Config{}).NewResult(t.Context(), resultSchema(nil)).Add(event), mesh.Internal, `output "title" cannot be written as JSON`)
}
