// Package prompt renders the Jinja templates of model steps.
package prompt

import (
	"errors"
	"fmt"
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

// A Template is a parsed prompt. It is safe for concurrent use.
type Template struct{ parsed *exec.Template }

// Parse reads a template, which can include no file.
func Parse(source string) (_ *Template, err error) {
	defer catch(&err)
	settings := config.New()
	settings.StrictUndefined, settings.TrimBlocks, settings.LeftStripBlocks = true, true, true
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
	variables := map[string]any{}
	for _, namespace := range namespaces {
		variables[namespace.Name] = valueOf(gjson.Parse(namespace.Value))
	}
	return t.parsed.ExecuteToString(exec.NewContext(variables))
}

// catch makes an error of a panic in the library, such as that of a remainder by zero.
func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}

// valueOf keeps the order of fields, and the digits of whole numbers.
func valueOf(value gjson.Result) any {
	switch {
	case value.Raw == "{}": // an empty Dict would count as true
		return map[string]any{}
	case value.IsObject():
		members := exec.NewDict()
		for name, member := range value.ForEach {
			members.Pairs = append(members.Pairs, &exec.Pair{Key: exec.AsValue(name.Str), Value: exec.AsValue(valueOf(member))})
		}
		return members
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
