package command

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/child"
)

// argumentBytes bounds an input, below what Linux allows for one argument.
const argumentBytes = 100 << 10

// values holds the text of each input and header that a call has, or that has a default.
type values map[string]string

func (m *manifest) readValues(ctx context.Context, a *mesh.Action) (values, error) {
	given := values{}
	for name, in := range m.Inputs {
		chunk, err := a.Input(name).Consume(ctx)
		if err == nil {
			chunk.Data, err = child.Text(name, chunk)
		}
		switch {
		case errors.Is(err, mesh.ErrNoValue):
			if in.Default != nil {
				given[name] = *in.Default
			}
		case err != nil:
			return nil, err
		case len(chunk.Data) > argumentBytes:
			return nil, mesh.Errorf(mesh.InvalidArgument, "the input %q is over the limit of %d KiB for an argument", name, argumentBytes>>10)
		case slices.Contains(chunk.Data, 0):
			return nil, mesh.Errorf(mesh.InvalidArgument, "the input %q has a zero byte, which no argument can hold", name)
		default:
			given[name] = string(chunk.Data)
		}
	}
	for name := range m.Headers {
		text, has := a.Header(name)
		if len(text) > argumentBytes || strings.ContainsRune(text, 0) {
			return nil, mesh.Errorf(mesh.InvalidArgument, "the header %q has a zero byte, or is over the limit of %d KiB", name, argumentBytes>>10)
		}
		if has {
			given[name] = text
		}
	}
	return given, nil
}

// headerVariables gives each declared header a variable: X-User is HEADER_X_USER.
// The prefix keeps a header from standing in for a variable such as PATH.
func (m *manifest) headerVariables(given values) (variables []string) {
	for name := range m.Headers {
		if text, has := given[name]; has {
			variables = append(variables, "HEADER_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"="+text)
		}
	}
	return variables
}

// fill replaces the placeholders of template. ok is false if one has no value.
func (v values) fill(template string) (text string, ok bool) {
	ok = true
	text = placeholder.ReplaceAllStringFunc(template, func(match string) string {
		value, given := v[placeholder.FindStringSubmatch(match)[1]]
		ok = ok && given
		return value
	})
	return text, ok
}

// arguments leaves out those whose input is absent, and refuses one that only
// an input's text makes look like an option.
func (v values) arguments(templates []string) (arguments []string, _ error) {
	for i, template := range templates {
		text, ok := v.fill(template)
		if !ok {
			continue
		}
		if strings.HasPrefix(text, "-") && !strings.HasPrefix(template, "-") && !slices.Contains(templates[:i], "--") {
			return nil, mesh.Errorf(mesh.InvalidArgument,
				`%s is %.80q, which the command would take for an option; its manifest can allow that with "--" before it`, template, text)
		}
		arguments = append(arguments, text)
	}
	return arguments, nil
}

func (v values) variables(templates map[string]string) (variables []string) {
	for name, template := range templates {
		if text, ok := v.fill(template); ok {
			variables = append(variables, name+"="+text)
		}
	}
	return variables
}
