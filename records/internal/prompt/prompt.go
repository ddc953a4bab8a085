// Package prompt renders the Jinja templates of model steps.
package prompt

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"github.com/nikolalohinski/gonja/v2"
	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/loaders"
	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/records/internal/object"
)

// indentedTag stands in for the setting LeftStripBlocks, with which the library also drops
// the space in "{{ a }} {% if b %}".
var indentedTag = regexp.MustCompile(`(?m)^[ \t]+(\{[%#][^+])`)

// dictMembers are those of [exec.Dict], which the library finds before a field of that name.
var dictMembers = []string{"Get", "Keys", "Pairs", "String"}

// A Template is a parsed prompt. It is safe for concurrent use.
type Template struct{ parsed *exec.Template }

// Parse reads a template, which can include no file.
func Parse(source string) (_ *Template, err error) {
	defer catch(&err)
	settings := config.New()
	settings.StrictUndefined, settings.TrimBlocks = true, true
	source = indentedTag.ReplaceAllString(source, "$1")
	name := "/" + uuid.NewString() // so that it cannot include itself
	parsed, err := exec.NewTemplate(name, settings, loaders.MustNewMemoryLoader(map[string]string{name: source}), gonja.DefaultEnvironment)
	if err != nil { // whose text quotes the whole template
		return nil, errors.New(strings.Replace(err.Error(), " '"+source+"'", "", 1))
	}
	return &Template{parsed}, nil
}

// Render fills the template in. A name that the namespaces lack is an error.
func (t *Template) Render(namespaces object.Object) (_ string, err error) {
	defer catch(&err)
	return t.parsed.ExecuteToString(exec.NewContext(mapOf(namespaces)))
}

// catch makes an error of a panic in the library, such as that of a remainder by zero.
func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}

// valueOf keeps the digits of whole numbers.
func valueOf(value gjson.Result) any {
	switch {
	case value.IsObject():
		return mappingOf(object.Parse(value.Raw))
	case value.IsArray():
		elements := []any{}
		for _, element := range value.ForEach {
			elements = append(elements, valueOf(element))
		}
		return elements
	case value.Type == gjson.Number && !strings.ContainsAny(value.Raw, ".eE"):
		if whole, err := strconv.Atoi(value.Raw); err == nil {
			return whole
		}
		return value.Raw
	}
	return value.Value()
}

// mappingOf keeps the order of fields, unless a Dict would hide one, or count as true with none.
func mappingOf(fields object.Object) any {
	isHidden := func(field object.Field) bool { return slices.Contains(dictMembers, field.Name) }
	if len(fields) == 0 || slices.ContainsFunc(fields, isHidden) {
		return mapOf(fields)
	}
	ordered := exec.NewDict()
	for _, field := range fields {
		ordered.Pairs = append(ordered.Pairs, &exec.Pair{Key: exec.AsValue(field.Name), Value: exec.AsValue(valueOf(gjson.Parse(field.Value)))})
	}
	return ordered
}

func mapOf(fields object.Object) map[string]any {
	values := map[string]any{}
	for _, field := range fields {
		values[field.Name] = valueOf(gjson.Parse(field.Value))
	}
	return values
}
