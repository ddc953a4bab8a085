package portjson

import (
	"encoding/json"
	"slices"
)

// Plain returns a schema of arguments in the forms that models and their clients all
// understand. Gemini refuses a list of types, and some MCP clients send a string for
// whatever has no type. The result takes no value that schema refuses, and refuses
// only a null that says the same as an empty array or a member that is left out.
func Plain(schema json.RawMessage) json.RawMessage {
	return encode(plain(decode(schema), false))
}

// typeWords are the keywords that say what type a value has.
var typeWords = []string{"type", "$ref", "anyOf", "oneOf", "allOf", "not", "enum", "const", "properties"}

// plain rewrites one schema. optional says that its value may be left out.
func plain(value any, optional bool) any {
	if value == true {
		value = object{}
	}
	schema, ok := value.(object)
	if !ok {
		return value
	}
	plainParts(schema)
	if types, isList := schema["type"].([]any); isList {
		splitTypes(schema, types, optional)
	} else if !slices.ContainsFunc(typeWords, func(word string) bool { return schema[word] != nil }) {
		splitTypes(schema, []any{"object", "array", "string", "number", "boolean", "null"}, false)
	}
	return schema
}

// plainParts rewrites the schemas within schema.
func plainParts(schema object) {
	required, _ := schema["required"].([]any)
	properties, _ := schema["properties"].(object)
	for name, property := range properties {
		properties[name] = plain(property, !slices.Contains(required, any(name)))
	}
	definitions, _ := schema["$defs"].(object)
	for name, definition := range definitions {
		definitions[name] = plain(definition, false)
	}
	for _, word := range []string{"anyOf", "oneOf", "prefixItems"} {
		choices, _ := schema[word].([]any)
		for i, choice := range choices {
			choices[i] = plain(choice, false)
		}
	}
	if items, ok := schema["items"]; ok {
		schema["items"] = plain(items, false)
	}
	if others, ok := schema["additionalProperties"].(object); ok {
		schema["additionalProperties"] = plain(others, false)
	}
}

// keywordsOf are those that apply to only one type, and so move into its branch.
var keywordsOf = map[any][]string{
	"object": {"properties", "required", "additionalProperties"},
	"array":  {"items", "prefixItems", "minItems", "maxItems"},
}

// splitTypes gives schema one type, or else an anyOf with a branch for each.
func splitTypes(schema object, types []any, optional bool) {
	if len(types) == 2 && (optional || slices.Contains(types, "array")) {
		types = slices.DeleteFunc(types, func(name any) bool { return name == "null" })
	}
	if len(types) == 1 {
		schema["type"] = types[0]
		return
	}
	if schema["anyOf"] != nil {
		return // it has no room for a second
	}
	var branches []any
	for _, name := range types {
		branch := object{"type": name}
		if name == "array" {
			branch["items"] = object{} // OpenAI refuses an array without
		}
		for _, word := range keywordsOf[name] {
			if part, ok := schema[word]; ok {
				branch[word] = part
				delete(schema, word)
			}
		}
		branches = append(branches, branch)
	}
	delete(schema, "type")
	schema["anyOf"] = branches
}
