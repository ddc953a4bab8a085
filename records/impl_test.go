package records

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records/internal/plan"
	"github.com/actionmesh/actionmesh/records/internal/store"
)

func TestAnAttemptWaitsAsLongAsItsErrorAsks(t *testing.T) {
	for asked, want := range map[string]time.Duration{"": firstBackoff, "20s": 20 * time.Second, "9h": longestWait} {
		synctest.Test(t, func(t *testing.T) {
			limited, start := &impl{Step: &plan.Step{Attempts: 2}}, time.Now()
			_, err := limited.attempt(t.Context(), "", func(context.Context, *store.Outcome) error {
				return &mesh.Error{Code: mesh.ResourceExhausted, Details: map[string]string{"retry_after": asked}}
			})
			check.OK(t, err)
			check.Equal(t, time.Since(start), want)
		})
	}
}
