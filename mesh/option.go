package mesh

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"
)

// An Option configures an action, in [Define], [Func], [Contract.Bind] or [Bind].
type Option interface{ applyToBinding(*Binding) }

type option func(*Binding)

func (o option) applyToBinding(b *Binding) { o(b) }

func schemaOption(edit func(*Schema)) Option { return option(func(b *Binding) { edit(b.schema) }) }

// WithDescription says what the action does, for people and models.
func WithDescription(text string) Option {
	return schemaOption(func(s *Schema) { s.Description = text })
}

// WithTitle gives the action a name for display.
func WithTitle(title string) Option { return schemaOption(func(s *Schema) { s.Title = title }) }

// WithToolName gives the action another name as a tool.
func WithToolName(name string) Option { return schemaOption(func(s *Schema) { s.ToolName = name }) }

// WithVersion gives the action a version, which calls can be pinned or routed to.
// See [PinVersion].
func WithVersion(version string) Option { return schemaOption(func(s *Schema) { s.Version = version }) }

// WithTags adds labels by which tools can be filtered.
func WithTags(tags ...string) Option {
	return schemaOption(func(s *Schema) { s.Tags = append(s.Tags, tags...) })
}

// WithTimeout sets [Schema.Timeout].
func WithTimeout(timeout time.Duration) Option {
	return schemaOption(func(s *Schema) { s.Timeout = timeout })
}

// Idempotent sets [Schema.Idempotent].
func Idempotent() Option { return schemaOption(func(s *Schema) { s.Idempotent = true }) }

// WithSteps sets [Schema.Steps].
func WithSteps() Option { return schemaOption(func(s *Schema) { s.Steps = true }) }

// Resumable sets [Schema.Resumable].
func Resumable() Option { return schemaOption(func(s *Schema) { s.Resumable = true }) }

// WithScopes adds to [Schema.Scopes]. Where no verifier of package auth checks
// them, every call is refused.
func WithScopes(scopes ...string) Option {
	return schemaOption(func(s *Schema) { s.Scopes = append(s.Scopes, scopes...) })
}

// ReadOnly hints that the action changes nothing. It does not imply [Idempotent].
func ReadOnly() Option { return schemaOption(func(s *Schema) { s.ReadOnly = true }) }

// Destructive hints whether the action may destroy something.
func Destructive(may bool) Option { return schemaOption(func(s *Schema) { s.Destructive = &may }) }

// OpenWorld hints whether the action reaches outside systems.
func OpenWorld(does bool) Option { return schemaOption(func(s *Schema) { s.OpenWorld = &does }) }

// InternalOnly keeps the action from being offered as a tool. It can be called.
func InternalOnly() Option { return schemaOption(func(s *Schema) { s.Internal = true }) }

// WithDeclaredHeader declares a header that no field of the input is bound to.
func WithDeclaredHeader(header Header) Option {
	header.Name = strings.ToLower(header.Name)
	return schemaOption(func(s *Schema) { s.Headers = append(s.Headers, header) })
}

// WithJSONField adds an entry to [Schema.OutputToJSONField].
func WithJSONField(output, field string) Option {
	return schemaOption(func(s *Schema) {
		if s.OutputToJSONField == nil {
			s.OutputToJSONField = map[string]string{}
		}
		s.OutputToJSONField[output] = field
	})
}

// WithJSONSchema replaces the JSON Schema of the ports named port, for rules
// that a Go type cannot state, such as an enum or a range.
func WithJSONSchema(port, jsonSchema string) Option {
	return option(func(b *Binding) {
		found := false
		for _, side := range [][]Port{b.schema.Inputs, b.schema.Outputs} {
			if i := portIndex(side, port); i >= 0 {
				side[i].JSONSchema, found = json.RawMessage(jsonSchema), true
			}
		}
		if !found {
			b.fail(b.schema.noPort("port", port, slices.Concat(b.schema.Inputs, b.schema.Outputs)))
		}
	})
}

// WithLines sets [Port.Lines] of a streaming output.
func WithLines(output string) Option {
	return option(func(b *Binding) {
		switch i := portIndex(b.schema.Outputs, output); {
		case i < 0:
			b.fail(b.schema.noPort("output", output, b.schema.Outputs))
		case b.schema.Outputs[i].Unary:
			b.fail(errorf(InvalidArgument, "action %q: the output %q has one value, so it has no lines", b.schema.Name, output))
		default:
			b.schema.Outputs[i].Lines = true
		}
	})
}

// WithAutofill fills an input with values on the side that runs the handler.
// Callers can neither see nor set it. Give it to [Contract.Bind] or [Func], so
// that a secret stays out of the contract that callers share.
func WithAutofill(input string, values ...any) Option {
	return option(func(b *Binding) {
		i := portIndex(b.schema.Inputs, input)
		if i < 0 {
			b.fail(b.schema.noPort("input", input, b.schema.Inputs))
			return
		}
		port := &b.schema.Inputs[i]
		port.Autofilled, port.Autofill = true, nil
		for _, value := range values {
			mediaType := port.Type
			if mediaType == TypeAny && reflect.TypeOf(value) != reflect.TypeFor[Chunk]() {
				mediaType = ""
			}
			chunk, err := Encode(mediaType, value)
			if err != nil {
				b.fail(errorf(InvalidArgument, "action %q: autofill of %q: %s", b.schema.Name, input, ErrorOf(err).Message))
			}
			port.Autofill = append(port.Autofill, chunk)
		}
	})
}

// WithInterceptors puts interceptors around the handler, the first outermost.
func WithInterceptors(interceptors ...Interceptor) Option {
	return option(func(b *Binding) { b.interceptors = slices.Concat(b.interceptors, interceptors) })
}

// WithMaxChildren sets how many nested calls the handler runs at once, 64 by
// default. Further ones wait.
func WithMaxChildren(count int) Option {
	return option(func(b *Binding) {
		b.maxChildren = count
		if count < 1 {
			b.fail(errorf(InvalidArgument, "action %q: WithMaxChildren(%d) must be at least 1", b.schema.Name, count))
		}
	})
}

// WithSlots lets the action take at most count of a worker's slots. Its further
// calls wait at their callers, and hold no slot that another action could use.
func WithSlots(count int) Option {
	return option(func(b *Binding) {
		b.slots = count
		if count < 1 {
			b.fail(errorf(InvalidArgument, "action %q: WithSlots(%d) must be at least 1", b.schema.Name, count))
		}
	})
}

func (b *Binding) fail(err error) {
	if b.err == nil {
		b.err = errorf(InvalidArgument, "%s", ErrorOf(err).Message)
	}
}
