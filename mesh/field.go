package mesh

import (
	"cmp"
	"context"
	"encoding/json"
	"reflect"
	"strconv"
	"time"

	"github.com/actionmesh/actionmesh/internal/jsontype"
	"github.com/actionmesh/actionmesh/internal/queue"
)

// of returns the field for writing to it, and makes the embedded pointers on the way.
func (f *field) of(whole reflect.Value) reflect.Value {
	value, _ := jsontype.Reach(whole, f.index) // the layout has only fields that can be reached
	return value
}

// valueIn returns the field, and false if it lies behind an embedded pointer that is nil.
func (f *field) valueIn(whole reflect.Value) (reflect.Value, bool) {
	if len(f.index) == 0 {
		return whole, true
	}
	value, err := whole.FieldByIndexErr(f.index)
	return value, err == nil
}

func (f *field) streamOf(whole reflect.Value) streamField {
	return f.of(whole).Addr().Interface().(streamField)
}

// write sends a unary field, and ends its port. It never waits.
func (f *field) write(port *Node, whole reflect.Value, omitZero bool) error {
	if value, present := f.valueIn(whole); present && (!f.omitZero && !omitZero || !value.IsZero()) {
		if err := port.putReflected(context.Background(), f.form, f.mediaType, value); err != nil {
			return err
		}
	}
	port.queue().Finish(queue.Final, nil)
	return nil
}

// read fills a unary field from its port or its default, and reports whether
// the port had a value.
func (f *field) read(ctx context.Context, port *Node, whole reflect.Value) (bool, error) {
	chunk, ok, err := port.consume(ctx)
	switch {
	case ok:
		if err := f.form.decode(chunk, f.of(whole)); err != nil {
			return true, undecodable(port, err)
		}
	case err == nil && f.fallback != nil:
		err = parseText(*f.fallback, f.of(whole))
	}
	return ok, err
}

// writeHeader sets the field's header, unless an option has. A zero field sets
// none, so that an inherited header or the default applies.
func (f *field) writeHeader(a *Action, whole reflect.Value) error {
	value, present := f.valueIn(whole)
	if _, set := a.headers[f.name]; set || !present || value.IsZero() && (f.omitZero || f.form != formCoded) {
		return nil
	}
	text, err := formatText(value)
	if err != nil {
		return errorf(InvalidArgument, "header %q: %w", f.name, err)
	}
	a.SetHeader(f.name, text)
	return nil
}

func (f *field) readHeader(a *Action, whole reflect.Value) error {
	if text, ok := a.Header(f.name); ok {
		if err := parseText(text, f.of(whole)); err != nil {
			return errorf(InvalidArgument, "header %q of action %q: %s", f.name, a.schema.Name, shorten(err.Error(), 400))
		}
	}
	return nil
}

// readInputs builds the value that a typed handler is given.
func (l *layout) readInputs(ctx context.Context, a *Action, in reflect.Value) (err error) {
	for i := 0; err == nil && i < len(l.in); i++ {
		switch f := &l.in[i]; f.role {
		case unary:
			var given bool
			if given, err = f.read(ctx, a.inputAt(f), in); given && err == nil && f.validates {
				err = validateInput(f.of(in), "input "+strconv.Quote(f.name))
			}
		case header:
			err = f.readHeader(a, in)
		case streamIn:
			f.streamOf(in).serve(a.inputAt(f), f.mediaType)
		case streamOut:
			f.streamOf(in).serve(a.outputAt(f), f.mediaType)
		}
	}
	if err == nil && l.validates {
		return validateInput(in, "the input")
	}
	return err
}

// writeOutputs sends what a typed handler returned, unless one of its inputs
// failed: a result computed from part of an input must not look complete.
func (l *layout) writeOutputs(a *Action, out reflect.Value) error {
	for _, input := range a.ports.Inputs {
		if err := input.State().Err; err != nil {
			return err
		}
	}
	for i := range l.out {
		if err := l.out[i].write(a.outputAt(&l.out[i]), out, false); err != nil {
			if CodeOf(err) == InvalidArgument {
				return errorf(Internal, "%s", ErrorOf(err).Message) // the fault is not the caller's
			}
			return err
		}
	}
	return nil
}

// readOutputs fills out from the ports of a finished call.
func (l *layout) readOutputs(a *Action, out reflect.Value) (first error) {
	for i := range l.out {
		f := &l.out[i]
		ok, err := f.read(context.Background(), (*Node)(a.ports.Outputs[f.port]), out)
		if err == nil && !ok && f.required {
			err = errorf(FailedPrecondition, "action %q sent no value on its required output %q", a.schema.Name, f.name)
		}
		first = cmp.Or(first, err)
	}
	return first
}

// inputAt finds a field's port. The search by name is for a typed handler that
// serves another schema than its own, as a fallback does.
func (a *Action) inputAt(f *field) *Node {
	if f.port < len(a.schema.Inputs) && a.schema.Inputs[f.port].Name == f.name {
		return (*Node)(a.ports.Inputs[f.port])
	}
	return a.Input(f.name)
}

func (a *Action) outputAt(f *field) *Node {
	if f.port < len(a.schema.Outputs) && a.schema.Outputs[f.port].Name == f.name {
		return (*Node)(a.ports.Outputs[f.port])
	}
	return a.Output(f.name)
}

// parseText reads a header or a default tag into v: strings and bytes as they
// are, durations as "1.5s", and all else as JSON or as the inside of a JSON string.
func parseText(text string, v reflect.Value) error {
	for v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	if form := formOf(v.Type()); form != formCoded {
		return form.decode(Text(text), v)
	}
	if v.Type() == reflect.TypeFor[time.Duration]() {
		duration, err := time.ParseDuration(text)
		v.SetInt(int64(duration))
		return err
	}
	err := jsontype.Unmarshal([]byte(text), v)
	if quoted, _ := json.Marshal(text); err != nil && json.Unmarshal(quoted, v.Addr().Interface()) == nil {
		return nil
	}
	return err
}

// formatText is the inverse of parseText.
func formatText(v reflect.Value) (string, error) {
	if duration, ok := reflect.Indirect(v).Interface().(time.Duration); ok {
		return duration.String(), nil
	}
	form := formOf(v.Type())
	chunk, err := form.encode(form.mediaType(), v)
	return string(chunk.Data), err
}
