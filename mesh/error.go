package mesh

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
)

// An Error is the status of a failed call. Its exported fields cross the wire.
// An error that it wraps does not pass from a handler to its caller, even in
// the same process.
type Error struct {
	Code    Code
	Message string
	// Details are facts for programs, such as "retry_after".
	Details map[string]string
	// NotStarted is true only where it is certain that no handler ran.
	NotStarted bool

	cause error
}

// Errorf returns an [*Error]. It wraps the operands of %w.
func Errorf(code Code, format string, args ...any) error { return errorf(code, format, args...) }

func errorf(code Code, format string, args ...any) *Error {
	if code == OK {
		code = Unknown
	}
	cause := fmt.Errorf(format, args...)
	return &Error{Code: code, Message: cause.Error(), cause: cause}
}

// refusef returns the error of a call that never reached its handler.
func refusef(code Code, format string, args ...any) error {
	err := errorf(code, format, args...)
	err.NotStarted = true
	return err
}

// Error returns "CODE: message".
func (e *Error) Error() string { return e.Code.String() + ": " + e.Message }

// Unwrap returns the error that e was made from, if any.
func (e *Error) Unwrap() error { return e.cause }

// Is matches [context.Canceled] and [context.DeadlineExceeded] by code, and
// another *Error by code and, if that has one, by message. A sentinel made with
// [Errorf] therefore still matches after it has crossed the wire.
func (e *Error) Is(target error) bool {
	if other, ok := target.(*Error); ok {
		return e.Code == other.Code && (other.Message == "" || e.Message == other.Message)
	}
	return target == context.Canceled && e.Code == Canceled ||
		target == context.DeadlineExceeded && e.Code == DeadlineExceeded
}

// ErrorOf returns a new [*Error] that describes and wraps err, or nil for nil.
// The code is that of the first *Error in err's chain; failing that, context
// errors have their own codes and all others are [Unknown].
func ErrorOf(err error) *Error {
	if err == nil {
		return nil
	}
	out := &Error{Code: Unknown, Message: err.Error(), cause: err}
	if inner, ok := errors.AsType[*Error](err); ok {
		out.Message = strings.Replace(out.Message, inner.Code.String()+": ", "", 1)
		out.Details, out.NotStarted = inner.Details, inner.NotStarted
		if inner.Code != OK && inner.Code <= Unauthenticated {
			out.Code = inner.Code
		}
	} else if errors.Is(err, context.DeadlineExceeded) {
		out.Code = DeadlineExceeded
	} else if errors.Is(err, context.Canceled) {
		out.Code = Canceled
	}
	return out
}

// CodeOf returns the code of any error, and [OK] for nil.
func CodeOf(err error) Code {
	if err == nil {
		return OK
	}
	return ErrorOf(err).Code
}

// NotStarted reports whether it is certain that no handler ran for the call
// that returned err, so that trying again is safe for any action.
func NotStarted(err error) bool {
	status, ok := errors.AsType[*Error](err)
	return ok && status.NotStarted
}

// contextError is the status of work ended by ctx, which must be done.
func contextError(ctx context.Context) *Error {
	status := ErrorOf(ctx.Err())
	if cause := context.Cause(ctx); cause != ctx.Err() { // is there a cause of its own?
		status.Message, status.cause = ErrorOf(cause).Message, cause
	}
	return status
}

// portable returns err as it would arrive from another process.
func portable(err error) *Error {
	status := ErrorOf(err)
	status.cause = nil
	status.Message = shorten(status.Message, limit.ErrorMessage)
	if checkPairs("details", status.Details) != nil {
		status.Details = map[string]string{"dropped": "the details were over their limit"}
	}
	return status
}

// shorten cuts text to at most size bytes, and says so.
func shorten(text string, size int) string {
	if len(text) <= size {
		return text
	}
	note := fmt.Sprintf("... (cut from %d bytes to the limit of %d)", len(text), size)
	return strings.ToValidUTF8(text[:size-len(note)], "") + note
}

func checkPairs(kind string, pairs map[string]string) error {
	if size := queue.PairsSize(pairs); size > limit.Headers || len(pairs) > limit.Pairs {
		return errorf(ResourceExhausted, "%d %s of %d bytes are over the limit of %d, or %d bytes",
			len(pairs), kind, size, limit.Pairs, limit.Headers)
	}
	return nil
}

// recovered turns a panic of user code into an INTERNAL error. Defer it.
func recovered(what string, err *error) {
	if value := recover(); value != nil {
		slog.Error("actionmesh: panic", "in", what, "value", value, "stack", string(debug.Stack()))
		*err = errorf(Internal, "%s panicked: %v", what, value)
	}
}
