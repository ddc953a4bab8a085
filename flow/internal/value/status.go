package value

import (
	"strings"

	"github.com/actionmesh/actionmesh/mesh"
)

// StatusFields are the keys of a status record.
var StatusFields = []string{"ok", "code", "number", "message"}

// Status returns the record of an outcome.
func Status(err error) Value {
	code, message := mesh.OK, ""
	if status := mesh.ErrorOf(err); status != nil {
		code, message = status.Code, status.Message
	}
	return new(Record).Set("ok", err == nil).Set("code", code.String()).Set("number", int64(code)).Set("message", message)
}

// CodeNames returns the names of the codes in lower case, in numeric order.
func CodeNames() (names []string) {
	for code := range mesh.Unauthenticated + 1 {
		names = append(names, strings.ToLower(code.String()))
	}
	return names
}

// Code returns the code that v names or numbers.
func Code(v Value) (mesh.Code, bool) {
	name := strings.ReplaceAll(Text(v), "-", "_")
	for code := range mesh.Unauthenticated + 1 {
		if !is[bool](v) && Equal(v, int64(code)) || strings.EqualFold(name, code.String()) {
			return code, true
		}
	}
	return mesh.Internal, false
}

// Failure returns the error of "fail" or "abort" with up to two operands.
func Failure(operands []Value, defaultMessage string) error {
	code, message := mesh.Internal, ""
	switch {
	case len(operands) == 2:
		code, _ = Code(operands[0])
		message = Text(operands[1])
	case len(operands) == 0:
	case is[*Record](operands[0]):
		code, message = recordCode(operands[0]), Text(Lookup(operands[0], "message"))
	default:
		var named bool
		if code, named = Code(operands[0]); !named {
			message = Text(operands[0])
		}
	}
	if code == mesh.OK {
		code = mesh.Internal
	}
	if message == "" {
		message = defaultMessage
	}
	return &mesh.Error{Code: code, Message: message}
}

func recordCode(status Value) mesh.Code {
	for _, key := range []string{"code", "number"} {
		if code, ok := Code(Lookup(status, key)); ok {
			return code
		}
	}
	return mesh.Unknown
}
