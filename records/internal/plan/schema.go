package plan

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/actionmesh/actionmesh/records/internal/object"
)

// A Schema checks the rows that a tool or a model returns.
type Schema struct {
	resolved *jsonschema.Resolved
	// Answer is the JSON Schema that a model is given: that of a row, or of a list of them.
	Answer string
}

// Check returns why row is not an object of the schema. A nil Schema takes any.
func (s *Schema) Check(row string) error {
	if !object.Is(row) {
		return fmt.Errorf("a row is an object, not %.80s", cmp.Or(row, "nothing"))
	}
	if s == nil {
		return nil
	}
	if err := s.resolved.Validate(gjson.Parse(row).Value()); err != nil {
		return fmt.Errorf("the row does not fit the schema: %.1000s", strings.TrimPrefix(err.Error(), "validating root: "))
	}
	return nil
}

var (
	jsonTypes   = []string{"string", "integer", "number", "boolean", "object", "array", "null"}
	typeAliases = map[string]string{"str": "string", "int": "integer", "float": "number", "bool": "boolean", "dict": "object", "list": "array"}
)

func (l *loader) schema(node *yaml.Node) *Schema {
	if node == nil {
		return nil
	}
	schema, err := l.compileSchema(node)
	if err != nil {
		l.failf(node, "the schema: %v", err)
	}
	return schema
}

func (l *loader) compileSchema(node *yaml.Node) (_ *Schema, err error) {
	if node.Kind == yaml.ScalarNode {
		if node, err = l.schemaFile(node.Value); err != nil {
			return nil, err
		}
	}
	given := gjson.Parse(toJSON(node))
	row, err := rowSchema(given)
	if err != nil {
		return nil, err
	}
	if row.AdditionalProperties == nil && row.Properties != nil {
		row.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
	}
	resolved, err := row.Resolve(nil)
	if err != nil {
		return nil, err
	}
	answer := row
	if isList(given) {
		answer = &jsonschema.Schema{Type: "array", Items: row}
	}
	text, err := json.Marshal(answer)
	return &Schema{resolved, string(text)}, err
}

func isList(given gjson.Result) bool {
	return given.Get("type").Str == "array" && given.Get("items").IsObject()
}

// foldersBelow returns the roots that exist, each with its subfolders.
func foldersBelow(roots ...string) (folders []string) {
	for _, root := range roots {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error { // a root may be absent
			if err == nil && entry.IsDir() {
				folders = append(folders, path)
			}
			return err
		})
	}
	return folders
}

// schemaFile looks beside the workflow, and then in the folders of schemas.
func (l *loader) schemaFile(name string) (*yaml.Node, error) {
	roots := []string{filepath.Join(l.Home, "schema")}
	if l.project.Root != "" {
		roots = append(roots, filepath.Join(l.project.SchemaDir, l.Name), l.project.SchemaDir)
	}
	folders := append([]string{filepath.Dir(l.Path)}, foldersBelow(roots...)...)
	files := []string{name + ".yml", name + ".yaml", name + ".json"}
	if slices.Contains([]string{".yml", ".yaml", ".json"}, filepath.Ext(name)) {
		files = []string{name}
	}
	for _, folder := range folders {
		for _, file := range files {
			if path := filepath.Join(folder, file); path != filepath.Clean(l.Path) {
				if root, err := readYAML(path); !errors.Is(err, fs.ErrNotExist) {
					return root, err
				}
			}
		}
	}
	return nil, fmt.Errorf("no file %s lies beside the workflow or below %s", strings.Join(files, " or "), roots[len(roots)-1])
}

// rowSchema reads a JSON Schema, a list of fields, or a mapping of names to types.
func rowSchema(given gjson.Result) (*jsonschema.Schema, error) {
	switch kind := given.Get("type").Str; {
	case !given.IsObject():
		return nil, errors.New("it should be a mapping, or the name of a file")
	case given.Get("fields").IsArray():
		return fieldsSchema(given)
	case isList(given):
		return rowSchema(given.Get("items"))
	case given.Get("properties").IsObject() || kind == "object" && (len(given.Map()) == 1 || given.Get("required").IsArray() || given.Get("additionalProperties").Exists()):
		return parseSchema(object.Parse(given.Raw).Without("$schema"))
	}
	row, err := objectSchema(given)
	for name, kind := range given.ForEach {
		if err == nil && name.Str != "additionalProperties" {
			field := object.Object{{Name: "type", Value: kind.Raw}}
			if kind.IsObject() {
				field = object.Parse(kind.Raw)
			}
			err = addField(row, name.Str, field, false)
		}
	}
	return row, err
}

func parseSchema(fields object.Object) (*jsonschema.Schema, error) {
	schema := &jsonschema.Schema{}
	return schema, json.Unmarshal([]byte(fields.String()), schema)
}

func objectSchema(given gjson.Result) (*jsonschema.Schema, error) {
	row, err := parseSchema(object.Object{{Name: "additionalProperties", Value: cmp.Or(given.Get("additionalProperties").Raw, "false")}})
	row.Type, row.Properties = "object", map[string]*jsonschema.Schema{}
	return row, err
}

func fieldsSchema(given gjson.Result) (*jsonschema.Schema, error) {
	row, err := objectSchema(given)
	listed := given.Get("required").Array()
	for _, field := range given.Get("fields").ForEach {
		name := cmp.Or(field.Get("id").String(), field.Get("name").String())
		if name == "" {
			return nil, fmt.Errorf("the field %s has no id", field.Raw)
		}
		required := slices.ContainsFunc(listed, func(r gjson.Result) bool { return r.Str == name })
		err = cmp.Or(err, addField(row, name, object.Parse(field.Raw).Without("id"), required))
	}
	return row, err
}

func addField(row *jsonschema.Schema, name string, field object.Object, required bool) (err error) {
	if flag := gjson.Parse(field.Get("required")); flag.IsBool() {
		required, field = required || flag.Bool(), field.Without("required")
	}
	if kind := gjson.Parse(field.Get("type")); kind.Type == gjson.String {
		text, marked := strings.CutSuffix(strings.ToLower(kind.Str), "!")
		shape, err := typeNamed(text)
		if err != nil {
			return fmt.Errorf("the field %q: %w", name, err)
		}
		for _, member := range shape {
			field = field.With(member.Name, member.Value)
		}
		required = required || marked
	}
	if row.Properties[name] == nil {
		row.PropertyOrder = append(row.PropertyOrder, name) // a model answers in this order
	}
	if required {
		row.Required = append(row.Required, name)
	}
	if row.Properties[name], err = parseSchema(field); err != nil {
		return fmt.Errorf("the field %q: %w", name, err)
	}
	return nil
}

// typeNamed reads a type such as "int" or "array[string]" as a JSON Schema.
func typeNamed(text string) (object.Object, error) {
	kind, element, hasElement := strings.Cut(strings.TrimSuffix(text, "]"), "[")
	if kind = cmp.Or(typeAliases[kind], kind); !slices.Contains(jsonTypes, kind) {
		return nil, fmt.Errorf("%q is not one of the types %s", text, strings.Join(jsonTypes, ", "))
	}
	shape := object.Object{{Name: "type", Value: object.Quote(kind)}}
	if !hasElement {
		return shape, nil
	}
	items, err := typeNamed(element)
	return shape.With("items", items.String()), err
}
