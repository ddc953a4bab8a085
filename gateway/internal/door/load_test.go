package door

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestAdmitKeepsToTheLimit(t *testing.T) {
	core := offlineCore(t, Config{Limits: Limits{Requests: 1}})
	for range 2 {
		ctx, release, err := core.Admit(t.Context())
		check.OK(t, err)
		_, _, err = core.Admit(t.Context())
		check.Refused(t, err, mesh.ResourceExhausted, "1 requests open")
		release()
		release() // it frees no second place
		check.Equal(t, ctx.Err(), context.Canceled)
	}
}

func TestADrainRefusesRequestsAndWaitsForWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core := offlineCore(t, Config{})
		release, drained := core.Hold(), make(chan error, 1)
		go func() { drained <- core.Drain(t.Context()) }()
		synctest.Wait()
		_, _, err := core.Admit(t.Context())
		check.Refused(t, err, mesh.Unavailable, "shutting down")
		check.OK(t, core.Context().Err())
		release()
		check.OK(t, <-drained)
		check.Equal(t, context.Cause(core.Context()), errClosed)
	})
}

func TestADrainThatRunsOutOfTimeCancelsRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core := offlineCore(t, Config{})
		defer core.Hold()()
		request, release, err := core.Admit(t.Context())
		check.OK(t, err)
		defer release()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began := time.Now()
		check.Equal(t, core.Drain(ctx), context.DeadlineExceeded)
		check.Equal(t, time.Since(began), time.Minute+lastWord)
		check.Fails(t, ended(request, request.Err()), mesh.Unavailable, "has shut down")
	})
}
