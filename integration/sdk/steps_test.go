package sdk

import (
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
)

func stepsRunBy(worker *process.Process) []string {
	return regexp.MustCompile(`running \d`).FindAllString(worker.Out.String(), -1)
}

func TestACallGoesOnFromTheLastStepOfAKilledWorker(t *testing.T) {
	onEachCarrier(t, func(t *testing.T, l language, c carrier) {
		s, ctx := startSite(t, 2*time.Second), check.Context(t)
		first := l.stepwise(t, s.urls[c])
		first.Env = append(first.Env, "STALL=1")
		serve(first)
		schema, err := s.Schema(ctx, "squares")
		check.OK(t, err)
		id, err := s.Submit(ctx, mesh.NewAction(schema), dispatcher.SubmitOptions{})
		check.OK(t, err)

		var second *process.Process
		var values []string
		for event, err := range s.Attach(ctx, id, dispatcher.Cursor{}) {
			check.OK(t, err)
			switch event.Kind {
			case dispatcher.EventValue:
				values = append(values, string(event.Chunk.Data))
			case dispatcher.EventRewind:
				values = values[:event.Kept["output"]]
			}
			if second == nil && slices.Equal(values, []string{"0", "1"}) {
				first.Await("running 2")
				first.Kill()
				second = serve(l.stepwise(t, s.urls[c]))
			}
		}
		check.Equal(t, values, []string{"0", "1", "4", "9"})
		second.Await("running 3")
		check.Equal(t, stepsRunBy(first), []string{"running 0", "running 1", "running 2"})
		check.Equal(t, stepsRunBy(second), []string{"running 2", "running 3"})
	})
}
