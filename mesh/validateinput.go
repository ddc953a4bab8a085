package mesh

import (
	"errors"
	"reflect"
)

// A validatable is an input, or a value of one, that checks itself.
type validatable interface{ Validate() error }

func canValidate(t reflect.Type) bool {
	wanted := reflect.TypeFor[validatable]()
	return t.Kind() != reflect.Interface && (t.Implements(wanted) || reflect.PointerTo(t).Implements(wanted))
}

// validateInput calls the Validate method of v, which must be addressable. An error that
// has no code of its own is the caller's fault.
func validateInput(v reflect.Value, what string) error {
	if v.Kind() != reflect.Pointer {
		v = v.Addr()
	} else if v.IsNil() {
		return nil
	}
	err := v.Interface().(validatable).Validate()
	if err == nil || errors.As(err, new(*Error)) {
		return err
	}
	return errorf(InvalidArgument, "%s is not valid: %w", what, err)
}
