// Package check holds the assertions that the project's tests share.
package check

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

// Patience bounds the wait for something that must happen. It times nothing.
const Patience = 3 * time.Minute

// Context returns a context that ends with the test, or when that has hung. It
// has no deadline, which would travel with calls.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	timer := time.AfterFunc(Patience, cancel)
	t.Cleanup(func() {
		timer.Stop()
		cancel()
	})
	return ctx
}

// OK ends the test unless err is nil.
func OK(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatalf("unexpected error: %.2000v", err)
	}
}

// Equal ends the test unless got is deeply equal to want.
func Equal[T any](t testing.TB, got, want T) {
	if t.Helper(); !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %.2000s\nwant %.2000s", fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

// True ends the test with the message unless condition holds.
func True(t testing.TB, condition bool, format string, args ...any) {
	if t.Helper(); !condition {
		t.Fatalf(format, args...)
	}
}

// Contains ends the test unless text has every part.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		True(t, strings.Contains(text, part), "%q is missing from: %.4000s", part, text)
	}
}

// Fails ends the test unless err has the code, and every part in its message.
func Fails(t testing.TB, err error, code mesh.Code, parts ...string) {
	t.Helper()
	True(t, err != nil && mesh.CodeOf(err) == code, "got the error %.2000v, want %v", err, code)
	Contains(t, err.Error(), parts...)
}

// Refused is Fails for a call that must say that it did not start.
func Refused(t testing.TB, err error, code mesh.Code, parts ...string) {
	t.Helper()
	Fails(t, err, code, parts...)
	True(t, mesh.NotStarted(err), "the error should say that the call did not start: %v", err)
}

// Receive waits for a value on signal.
func Receive[T any](t testing.TB, signal <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-signal:
	case <-time.After(Patience):
		t.Fatalf("no signal within %v", Patience)
	}
	return value
}

// Eventually polls a condition that has no signal, such as a broker's state.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for began := time.Now(); !condition(); time.Sleep(5 * time.Millisecond) {
		True(t, time.Since(began) < Patience, "%s: not within %v", what, Patience)
	}
}
