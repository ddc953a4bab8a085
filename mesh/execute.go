package mesh

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/actionmesh/actionmesh/internal/telemetry"
)

// execute is the calling side of every call, typed or not, local or remote.
// It returns nil or an *Error.
func (a *Action) execute(ctx context.Context, ex Executor) (err error) {
	if a.settings.err != nil {
		return a.settings.err
	}
	if a.settings != &defaultSettings {
		if err := a.settings.steering.Check(); err != nil {
			return refusef(InvalidArgument, "%w", err)
		}
	}
	parent := a.parent(ctx)
	if parent != nil {
		if err := a.inherit(parent); err != nil {
			return err
		}
		if ex == nil {
			ex = parent.Executor()
		}
		if parent != FromContext(ctx) {
			var release func()
			ctx, release = within(ctx, parent)
			defer release()
		}
	}
	if ex == nil {
		return refusef(InvalidArgument, "the call of %q has no executor: only a nested call may pass nil", a.schema.Name)
	}
	deadline, err := a.checkHeaders()
	if err != nil {
		return err
	}
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
		defer func() {
			if a.cancel != nil && !time.Now().Before(deadline) {
				a.cancel(nil) // for the cancel callbacks
			}
		}()
	}
	if parent == nil {
		ctx = telemetry.Extract(ctx, a.headers)
	} else if len(a.headers) > 0 {
		ctx = telemetry.ExtractNested(ctx, a.headers, parent.currentHeaders())
	}
	ctx, watch := observe(ctx, a, trace.SpanKindClient)
	defer func() {
		if a.stored {
			watch.endSubmission(ctx)
		} else {
			watch.end(ctx, err)
		}
	}()
	if parent != nil {
		if err := parent.admitChild(ctx); err != nil {
			return err
		}
		defer parent.releaseChild()
	}
	if ctx.Err() != nil {
		return unstarted(ctx)
	}
	if a.settings.logHandler != nil || a.settings.onProgress != nil {
		defer a.relayLog(ctx, parent)()
	}
	return a.dispatch(ctx, ex)
}

func (a *Action) dispatch(ctx context.Context, ex Executor) (err error) {
	defer recovered("an interceptor", &err)
	switch err := ex.Execute(ctx, a); {
	case err != nil:
		return ErrorOf(err)
	case ctx.Err() != nil:
		return contextError(ctx)
	}
	return nil
}

// unstarted is the status of a call whose context ended before its dispatch.
func unstarted(ctx context.Context) error {
	status := contextError(ctx)
	status.NotStarted = true
	return status
}
