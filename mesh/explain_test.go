package mesh

import "testing"

func TestAValueIsRefusedInPlainWords(t *testing.T) {
	const schema = `{"type":"object","additionalProperties":false,"properties":{
		"count":{"type":"integer","maximum":10}, "share":{"exclusiveMinimum":0.5}, "mode":{"enum":["a","b"]},
		"nick":{"anyOf":[{"type":"string","minLength":2},{"type":"null"}]}, "people":{"items":{"$ref":"#/$defs/person"}}},
		"$defs":{"person":{"required":["age"],"properties":{"age":{"minimum":0}}}}}`
	validate, err := newValidator("a", "input", &Port{Name: "p", JSONSchema: []byte(schema)}, InvalidArgument)
	if err != nil {
		t.Fatal(err)
	}
	for value, want := range map[string]string{
		`{"count":11}`:            `field "count": must be at most 10, not 11`,
		`{"count":"x"}`:           `field "count": must be of the type integer, not string`,
		`{"share":0.1}`:           `field "share": must be more than 0.5, not 0.1`,
		`{"mode":"c"}`:            `field "mode": must be one of [a b], not c`,
		`{"nick":"x"}`:            `field "nick": must have at least 2 characters, not 1`,
		`{"people":[{"age":-1}]}`: `field "people[].age": must be at least 0, not -1`,
		`{"people":[{}]}`:         `field "people[]": lacks the required "age"`,
		`{"other":1}`:             `has no field "other"`,
	} {
		if got := ErrorOf(validate(TypeJSON, []byte(value))).Message; got != `input "p" of action "a": `+want {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
}
