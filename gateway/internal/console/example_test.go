package console

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

// nestedInput returns an input with three levels of objects, each of which requires width of the next.
func nestedInput(width int) argument {
	object := func(next string) string {
		var names, properties []string
		for i := range width {
			names = append(names, fmt.Sprintf(`"p%d"`, i))
			properties = append(properties, fmt.Sprintf(`"p%d":{"$ref":"#/$defs/%s"}`, i, next))
		}
		return fmt.Sprintf(`"type":"object","required":[%s],"properties":{%s}`, strings.Join(names, ","), strings.Join(properties, ","))
	}
	schema := fmt.Appendf(nil, `{%s,"$defs":{"b":{%s},"c":{%s},"d":{"const":7}}}`, object("b"), object("c"), object("d"))
	port := mesh.Port{Name: "tree", Type: mesh.TypeJSON, Unary: true, Required: true, JSONSchema: schema}
	return sampleOf(&mesh.Schema{Inputs: []mesh.Port{port}}, form{}).arguments[0]
}

func TestAnExampleFollowsReferences(t *testing.T) {
	check.Equal(t, nestedInput(1).values[0], `{"p0":{"p0":{"p0":7}}}`)
}

func TestASmallSchemaGivesNoHugeExample(t *testing.T) {
	example := nestedInput(40).values[0]
	check.True(t, len(example) < exampleBytes && json.Valid([]byte(example)), "the example has %d bytes", len(example))
}
