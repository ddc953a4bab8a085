package stage

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/flow/internal/builtin"
	"github.com/actionmesh/actionmesh/flow/internal/value"
)

// values shortens the signatures of steps.
type values = []value.Value

// onResult is a machine whose step also gets the result of [Args.eval].
func onResult(a *Args, step func(v, result value.Value, out values) (values, error)) machine {
	return machine{step: func(ctx context.Context, v value.Value, out values) (values, error) {
		result, err := a.eval(ctx, v, nil)
		if err != nil {
			return nil, err
		}
		return step(v, result, out)
	}}
}

func mapping(a *Args) machine {
	return onResult(a, func(_, result value.Value, out values) (values, error) { return append(out, result), nil })
}

func appendIf(wanted bool, out values, v value.Value) (values, error) {
	if wanted {
		out = append(out, v)
	}
	return out, nil
}

func where(a *Args) machine {
	return onResult(a, func(v, result value.Value, out values) (values, error) { return appendIf(value.Truth(result), out, v) })
}

func truncate(a *Args) machine {
	return onResult(a, func(v, it value.Value, out values) (values, error) {
		record, isRecord := it.(*value.Record)
		switch size := max(a.Count, 0); {
		case value.Len(it) <= size:
			return append(out, v), nil
		case !isRecord:
			return append(out, value.Slice(it, 0, int64(size))), nil
		}
		short := new(value.Record)
		for key, field := range record.All() {
			if short.Len() < a.Count {
				short.Set(key, field)
			}
		}
		return append(out, short), nil
	})
}

// needsCount is the machine of a stage whose count is below 1.
func needsCount(name string, a *Args) machine {
	err := value.Invalidf("%s needs a size of at least 1, not %d", name, a.Count)
	return machine{
		step: func(context.Context, value.Value, values) (values, error) { return nil, err },
		end:  func() (values, error) { return nil, err },
	}
}

func chunk(a *Args) machine {
	if a.Count < 1 {
		return needsCount("chunk", a)
	}
	return onResult(a, func(v, it value.Value, out values) (values, error) {
		_, isText := it.(string)
		if _, isBytes := it.(value.Bytes); !isText && !isBytes {
			return append(out, v), nil
		}
		rest := value.Text(it)
		if err := value.FitsItems(len(rest) / a.Count); err != nil {
			return nil, err
		}
		for rest != "" {
			size := min(a.Count, len(rest))
			if isText {
				size = wholeCharacters(rest, size)
				out = append(out, strings.Clone(rest[:size]))
			} else {
				out = append(out, value.Bytes(strings.Clone(rest[:size])))
			}
			rest = rest[size:]
		}
		return out, nil
	})
}

// wholeCharacters shortens size to a boundary in text, but keeps one character.
func wholeCharacters(text string, size int) int {
	for end := size; end > max(0, size-utf8.UTFMax); end-- {
		if end == len(text) || utf8.RuneStart(text[end]) {
			return end
		}
	}
	_, size = utf8.DecodeRuneInString(text)
	return size
}

func flatten(a *Args) machine {
	return onResult(a, func(v, it value.Value, out values) (values, error) {
		if list, ok := it.(*value.List); ok {
			return append(out, list.Items...), nil
		}
		return append(out, v), nil
	})
}

func match(a *Args) machine {
	return onResult(a, func(_, it value.Value, out values) (values, error) {
		captures, err := a.Pattern.Match(value.Text(it))
		if captures != nil {
			out = append(out, captures)
		}
		return out, err
	})
}

func mime(a *Args) machine {
	return machine{step: func(_ context.Context, v value.Value, out values) (values, error) {
		return appendIf(builtin.Glob(a.Text, value.MediaType(v)), out, v)
	}}
}

func text(a *Args) machine {
	return onResult(a, func(_, it value.Value, out values) (values, error) { return append(out, value.Text(it)), nil })
}

func strformat(a *Args) machine {
	return onResult(a, func(_, it value.Value, out values) (values, error) {
		formatted, err := builtin.Format(a.Text, values{it})
		return append(out, formatted), err
	})
}

func parseJSON(a *Args) machine {
	return onResult(a, func(v, it value.Value, out values) (values, error) {
		switch it.(type) {
		case string, value.Bytes:
			v = builtin.ParseIfJSON(value.Text(it), v)
		}
		return append(out, v), nil
	})
}

func packb(*Args) machine {
	return machine{step: func(_ context.Context, v value.Value, out values) (values, error) {
		packed, err := value.Pack(v)
		return append(out, packed), err
	}}
}
