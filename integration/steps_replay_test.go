package integration

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/step"
	"github.com/actionmesh/actionmesh/worker"
)

var (
	errPassing = mesh.Errorf(mesh.Unavailable, "not yet")
	verse      = mesh.Define[lines, bool]("verse")
	writeVerse = verse.Bind(func(ctx context.Context, out lines) (bool, error) {
		return true, errors.Join(out.Put(ctx, "one"), out.Put(ctx, "two"))
	})
)

func submitWithRetries(t *testing.T, m *meshtest.Mesh, retries int) string {
	t.Helper()
	id, err := dispatcher.Submit(check.Context(t), m.Dispatcher(), report, lines{}, dispatcher.SubmitOptions{Attempts: 100, Retries: retries, Backoff: time.Millisecond})
	check.OK(t, err)
	return id
}

func finishedReport(t *testing.T, m *meshtest.Mesh, id string) (result string, written []string) {
	t.Helper()
	awaitStatus(t, m, id, "the call has finished", func(s dispatcher.Status) bool { return s.State.Final() })
	return awaitReport(t, m, id)
}

// A script is a handler that a seed has drawn, with the faults that its parts meet
// when they first run.
type script struct {
	parts, faults []int
	runs          ledger
	// lose asks for the worker to be killed, or closed.
	lose chan bool
}

const (
	plainLine = iota
	writingStep
	sleepStep
	childStep
	partKinds
)

const (
	failure = iota
	crash
	shutdown
	faultKinds = 8 // the rest are none
)

func drawScript(seed uint64) *script {
	random, s := rand.New(rand.NewPCG(seed, 0)), &script{lose: make(chan bool)}
	for range 8 {
		s.parts, s.faults = append(s.parts, random.IntN(partKinds)), append(s.faults, random.IntN(faultKinds))
	}
	return s
}

func (s *script) suffer(ctx context.Context, part int) error {
	switch fault := s.faults[part]; {
	case s.runs.note(fmt.Sprint("fault ", part)) > 1 || fault > shutdown:
		return nil
	case fault == failure:
		return errPassing
	default:
		s.lose <- fault == crash
		<-ctx.Done()
		return ctx.Err()
	}
}

// play returns the lines that every reader must end with.
func (s *script) play(ctx context.Context, out lines) (string, error) {
	var want []string
	for i, part := range s.parts {
		name := fmt.Sprint("part", i)
		var wrote []string
		var err error
		switch part {
		case plainLine:
			wrote, err = []string{name}, out.Put(ctx, name)
		case writingStep:
			wrote, err = step.Run(ctx, name, func(ctx context.Context) ([]string, error) {
				line := fmt.Sprint(name, "-run", s.runs.note(name))
				if err := errors.Join(out.Put(ctx, line), s.suffer(ctx, i)); err != nil {
					return nil, err
				}
				return []string{line, line}, out.Put(ctx, line)
			})
		case sleepStep:
			err = step.Sleep(ctx, name, 60*time.Millisecond)
		case childStep:
			wrote = []string{"one", "two"}
			_, err = step.Call(ctx, name, verse, lines{mesh.Each(out.Put)})
		}
		if err == nil {
			err = s.suffer(ctx, i)
		}
		if err != nil {
			return "", err
		}
		want = append(want, wrote...)
	}
	return strings.Join(want, " "), nil
}

// A transcript is the lines that a reader has had, as of a cursor.
type transcript struct {
	lines  []string
	cursor dispatcher.Cursor
}

// readOn reads to the call's end, and returns the transcript after each event.
func readOn(t *testing.T, m *meshtest.Mesh, id string, now transcript) (all []transcript) {
	for event, err := range m.Dispatcher().Attach(check.Context(t), id, now.cursor) {
		if err != nil {
			t.Error(err)
		}
		switch {
		case event.Kind == dispatcher.EventValue && event.Port == "lines":
			now.lines = append(slices.Clip(now.lines), string(event.Chunk.Data))
		case event.Kind == dispatcher.EventRewind || event.Kind == dispatcher.EventAttempt:
			now.lines = now.lines[:event.Kept["lines"]]
		}
		now.cursor = event.Cursor
		all = append(all, now)
	}
	return all
}

func TestAllReadersOfACallWithStepsEndWithTheSameValues(t *testing.T) {
	t.Parallel()
	var seeds sync.WaitGroup
	defer seeds.Wait()
	for seed := range uint64(8) {
		// They mostly wait for leases, so they all run at once.
		seeds.Go(func() { t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { checkReaders(t, drawScript(seed)) }) })
	}
}

func checkReaders(t *testing.T, s *script) {
	m, read := quickMesh(t), make(chan []transcript, 1)
	m.AddWorker(worker.Config{}, writeVerse)
	w, id := m.AddWorker(worker.Config{}, report.Bind(s.play)), submitWithRetries(t, m, len(s.parts))
	go func() { read <- readOn(t, m, id, transcript{}) }()
	var live []transcript
	for live == nil {
		select {
		case live = <-read:
		case kill := <-s.lose:
			if kill {
				w.Kill()
			} else {
				check.OK(t, w.Close())
			}
			w = m.AddWorker(worker.Config{}, report.Bind(s.play))
		}
	}
	want, fresh := awaitReport(t, m, id)
	check.Equal(t, strings.Join(fresh, " "), want)
	check.Equal(t, strings.Join(live[len(live)-1].lines, " "), want)
	for _, from := range live {
		resumed := readOn(t, m, id, from)
		check.Equal(t, strings.Join(resumed[len(resumed)-1].lines, " "), want)
	}
	// Only the step that met a fault has run twice.
	for i, part := range s.parts {
		if name := fmt.Sprint("part", i); part == writingStep {
			runs := s.runs.note(name) - 1
			check.True(t, runs == 1 || runs == 2 && s.faults[i] <= shutdown, "%s has run %d times", name, runs)
		}
	}
}

func TestWhatAChildWritesThroughItsParentIsStoredOnce(t *testing.T) {
	t.Parallel()
	// So many that the parent has passed some on by the time its step is stored.
	const count = 20_000
	long := verse.Bind(func(ctx context.Context, out lines) (ok bool, err error) {
		for n := 0; n < count && err == nil; n++ {
			err = out.Put(ctx, strings.Repeat("x", 200))
		}
		return true, err
	})
	m := meshtest.New(t, long, report.Bind(func(ctx context.Context, out lines) (string, error) {
		if _, err := step.Call(ctx, "verse", verse, lines{mesh.Each(out.Put)}); err != nil {
			return "", err
		}
		if mesh.FromContext(ctx).Attempt() == 1 {
			return "", errPassing
		}
		return "", out.Put(ctx, "end")
	}))
	_, written := finishedReport(t, m, submitWithRetries(t, m, 1))
	check.Equal(t, len(written), count+1)
	check.Equal(t, written[count], "end")
}

func TestARetriedStepLosesNoValueToWhatFollowedItsFailure(t *testing.T) {
	t.Parallel()
	var l ledger
	m := meshtest.New(t, report.Bind(func(ctx context.Context, out lines) (string, error) {
		_, err := step.Run(ctx, "flaky", func(ctx context.Context) (bool, error) {
			if l.note("flaky") == 1 {
				return false, errPassing
			}
			return true, out.Put(ctx, "answer")
		})
		if err != nil {
			return "", errors.Join(err, out.Put(ctx, "sorry"), l.write(ctx, out, "clean up"))
		}
		return "", out.Put(ctx, "end")
	}))
	_, written := finishedReport(t, m, submitWithRetries(t, m, 1))
	check.Equal(t, written, []string{"sorry", "clean up", "answer", "end"})
}

func TestConcurrentBranchesThatWakeInTurnEachWriteOnce(t *testing.T) {
	t.Parallel()
	ctx, names := check.Context(t), []string{"slow", "b", "c"}
	m := meshtest.New(t, report.Bind(func(ctx context.Context, out lines) (string, error) {
		var group errgroup.Group
		for _, name := range names {
			group.Go(func() error {
				if _, err := step.Wait[bool](ctx, name); err != nil {
					return err
				}
				if name == "slow" {
					time.Sleep(50 * time.Millisecond) // so that the next branch could overtake it
				}
				return out.Put(ctx, name)
			})
		}
		return "", group.Wait()
	}))
	id := submit(t, m, report, lines{})
	for i, name := range names {
		check.Eventually(t, "the last signal is taken", func() bool { return finishedSteps(t, m, id) == i })
		awaitDormant(t, m, id)
		check.OK(t, m.Dispatcher().Signal(ctx, id, name, true))
	}
	_, written := finishedReport(t, m, id)
	check.Equal(t, written, names)
}

func finishedSteps(t *testing.T, m *meshtest.Mesh, id string) int {
	steps, err := m.Dispatcher().Steps(check.Context(t), id)
	check.OK(t, err)
	return len(slices.DeleteFunc(steps, func(s dispatcher.Step) bool { return s.Ended.IsZero() }))
}
