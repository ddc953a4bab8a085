package mesh

import (
	"log/slog"
	"strings"

	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/steer"
)

// A CallOption configures one call.
type CallOption interface{ applyToCall(*Action) }

type callOption func(*Action)

func (o callOption) applyToCall(a *Action) { o(a) }

// settings are the parts of an action that most calls leave alone.
type settings struct {
	err    error // a bad schema or option
	parent *Action

	waitForWorker bool
	steering      steer.Options
	// client is the one for which a gateway makes the call.
	client string

	isolated                      bool
	forwardNames, forwardPrefixes []string
	clearInputs, clearOutputs     bool

	log        *queue.Log // claimed by this call, not inherited
	logHandler slog.Handler
	onProgress func(Progress)
}

var defaultSettings settings

// editSettings may be called only before the action is shared or started.
func (a *Action) editSettings() *settings {
	if a.settings == &defaultSettings {
		a.settings = new(settings)
	}
	return a.settings
}

func setting(edit func(*settings)) CallOption {
	return callOption(func(a *Action) { edit(a.editSettings()) })
}

// WithHeader sets a header of the call. It overrides a header field of a
// typed input, and an inherited header.
func WithHeader(name, value string) CallOption {
	return callOption(func(a *Action) { a.SetHeader(name, value) })
}

// WithID gives the call an id of 1 to 128 of A-Z a-z 0-9 _ -, in place of a
// random one. An id labels a call in logs and traces; it does not deduplicate.
func WithID(id string) CallOption {
	return callOption(func(a *Action) {
		a.id = id
		if err := naming.Check("call id", id); err != nil {
			a.editSettings().err = refusef(InvalidArgument, "%w", err)
		}
	})
}

// WaitForWorker makes the call wait, until its context ends, for a worker that
// serves its action. Without it, such a call fails with NOT_FOUND.
func WaitForWorker() CallOption {
	return setting(func(s *settings) { s.waitForWorker = true })
}

// WithNestedExecutor names where the nested calls of a local run go when the
// handler's registry lacks them. On the mesh, the worker's config names that.
func WithNestedExecutor(ex Executor) CallOption {
	return callOption(func(a *Action) { a.nested = ex })
}

// ForwardHeader copies the named header from the parent to a nested call.
func ForwardHeader(name string) CallOption {
	return setting(func(s *settings) { s.forwardNames = append(s.forwardNames, strings.ToLower(name)) })
}

// ForwardPrefix copies the parent's headers that begin with prefix to a nested call.
func ForwardPrefix(prefix string) CallOption {
	return setting(func(s *settings) { s.forwardPrefixes = append(s.forwardPrefixes, strings.ToLower(prefix)) })
}

// WithoutInheritedHeaders keeps the parent's "x-a11-" headers from a nested call.
func WithoutInheritedHeaders() CallOption { return setting(func(s *settings) { s.isolated = true }) }

// ClearInputs frees what the inputs still hold when the action finishes.
func ClearInputs() CallOption { return setting(func(s *settings) { s.clearInputs = true }) }

// ClearOutputs frees what the outputs still hold when the action finishes. A
// reader that was behind gets FAILED_PRECONDITION. Typed calls ignore it: they
// deliver every output.
func ClearOutputs() CallOption { return setting(func(s *settings) { s.clearOutputs = true }) }

// WithLog sends the log of the call, and of its nested calls, to handler. It
// is called from one goroutine. If it falls behind, records are dropped and a
// warning counts them: a log never holds up a call.
func WithLog(handler slog.Handler) CallOption {
	return setting(func(s *settings) { s.logHandler = handler })
}

// WithProgress has report called with each [ReportProgress] of the call.
func WithProgress(report func(Progress)) CallOption {
	return setting(func(s *settings) { s.onProgress = report })
}
