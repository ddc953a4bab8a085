package integration

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

type sayWords struct {
	Words mesh.Writer[string] `json:"words"`
}

var (
	newSay = mesh.Define[sayWords, string]("say", mesh.Idempotent())
	oldSay = mesh.Func("say", func(context.Context, none) (string, error) { return "old", nil })
)

func noting(words *[]string) sayWords {
	return sayWords{mesh.Each(func(_ context.Context, word string) error {
		*words = append(*words, word)
		return nil
	})}
}

// writing writes word, and then waits for g if that is not nil.
func writing(word string, g *gate) mesh.Binding {
	return newSay.Bind(func(ctx context.Context, in sayWords) (_ string, err error) {
		if err = in.Words.Put(ctx, word); err == nil && g != nil {
			_, err = g.handle(ctx, none{})
		}
		return "new", err
	})
}

func TestAnOutputThatTheWorkerLacksIsNotAnEmptyStream(t *testing.T) {
	t.Parallel()
	m := meshtest.Start(t, meshtest.Config{Lease: time.Second})
	m.AddWorker(worker.Config{}, oldSay)
	for _, submitted := range []sayWords{{}, noting(new([]string))} {
		_, err := dispatcher.Await(check.Context(t), m.Dispatcher(), newSay, submit(t, m, newSay, submitted), noting(new([]string)))
		check.Fails(t, err, mesh.FailedPrecondition, `no output "words"`)
	}
}

func TestADurableCallWaitsForTheBusyWorkerThatFits(t *testing.T) {
	t.Parallel()
	ctx, g, m := check.Context(t), newGate(), meshtest.Start(t, meshtest.Config{Lease: time.Second})
	m.AddWorker(worker.Config{}, oldSay)
	m.AddWorker(worker.Config{Slots: 1}, writing("word", nil), wait.Bind(g.handle))
	check.OK(t, wait.Start(ctx, m, none{}).WaitDispatch(ctx))
	watcher, asked := connection.Bus(m.Connect()), make(chan *nats.Msg, 64)
	_, err := watcher.NATS.ChanSubscribe(watcher.Namespace.Want("say"), asked)
	check.OK(t, err)
	var words []string
	id := submit(t, m, newSay, noting(&words))
	check.Receive(t, asked)
	check.Receive(t, asked)
	close(g.open)
	_, err = dispatcher.Await(ctx, m.Dispatcher(), newSay, id, noting(&words))
	check.OK(t, err)
	check.Equal(t, words, []string{"word"})
}

func TestReadersNeverJoinAttemptsThatWorkersHandOn(t *testing.T) {
	t.Parallel()
	ctx, g, m := check.Context(t), newGate(), meshtest.Start(t, meshtest.Config{Lease: time.Second})
	d := m.Dispatcher()
	id, err := dispatcher.Submit(ctx, d, newSay, sayWords{}, dispatcher.SubmitOptions{Attempts: 2})
	check.OK(t, err)
	first := m.AddWorker(worker.Config{}, writing("first", g))
	check.Receive(t, g.started)
	var cursor string
	for event, err := range d.Attach(ctx, id, dispatcher.Cursor{}) {
		if check.OK(t, err); event.Kind == dispatcher.EventValue {
			cursor = event.Cursor.String()
			break
		}
	}
	check.OK(t, first.Close())
	for event, err := range d.History(ctx, id, dispatcher.Cursor{}) {
		t.Errorf("a new reader got an event of the void attempt: %+v, %v", event, err)
	}
	second := m.AddWorker(worker.Config{}, writing("second", g))
	check.Receive(t, g.started)
	second.Kill() // the first worker that is lost, of the two that may be
	m.AddWorker(worker.Config{}, writing("third", nil))
	check.Eventually(t, "the call succeeds", func() bool { return statusOf(t, m, id).State == dispatcher.Succeeded })

	stdout, stderr, code := process.Run(t, nil, "attach", "-s", m.URL(), id, "--from", cursor)
	check.True(t, code == 1 && stdout == "", "exit %d: %s", code, stdout)
	check.Contains(t, stderr, "ABORTED", "attempt 2")
	_, stderr, code = process.Run(t, nil, "attach", "-s", m.URL(), id, "--from", cursor, "-o", "words="+fileWith(t, "first"))
	check.Equal(t, code, 2)
	check.Contains(t, stderr, "only the rest", "-o words=-")
}
