//go:build unix

package chaos

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/step"
)

type story struct {
	Number int                 `json:"number"`
	Marks  mesh.Writer[string] `json:"marks"`
}

var (
	stepwise = mesh.Define[story, string]("stepwise", mesh.WithSteps())
	double   = mesh.Define[int, int]("double", mesh.Idempotent())
)

const marksOfAStory = 4

func teller(journal io.Writer) func(context.Context, story) (string, error) {
	return func(ctx context.Context, in story) (string, error) { return tell(ctx, in, journal) }
}

// tell makes a random mark in each step, which writes it and returns it. So a finished
// step that ran again would give the handler another mark than the reader has. The journal gets
// each mark that the handler goes on from, which shows a replaced worker that does so.
func tell(ctx context.Context, in story, journal io.Writer) (string, error) {
	var parts []string
	for n := range marksOfAStory {
		mark, err := step.Run(ctx, fmt.Sprint("mark ", n), func(ctx context.Context) (string, error) {
			mark := rand.Text()
			defer time.Sleep(5 * time.Millisecond) // long enough for faults to land in it
			return mark, in.Marks.Put(ctx, mark)
		})
		if err == nil {
			_, err = fmt.Fprintln(journal, in.Number, n, mark)
		}
		if err == nil && n == 1 {
			err = step.Sleep(ctx, "nap", 40*time.Millisecond)
		}
		if err != nil {
			return "", err
		}
		parts = append(parts, mark)
	}
	doubled, err := step.Call(ctx, "child", double, in.Number)
	if err != nil {
		return "", err
	}
	signal, err := step.Wait[int](ctx, "signal")
	return fmt.Sprint(strings.Join(parts, " "), " ", doubled, " ", signal), err
}

// callStepwise sends the signal at a step that the number picks, and reads the call as it
// runs. A signal that is lost leaves it hung.
func (w *world) callStepwise(ctx context.Context, number int) (o outcome) {
	d, began := w.dispatcher, time.Now()
	id, err := submit(ctx, d, stepwise, number, story{Number: number})
	if err != nil {
		return outcome{err: err}
	}
	defer func() { abandonIfFailed(ctx, d, id, o.err) }()
	var signaller sync.WaitGroup
	defer signaller.Wait()
	reading, stop := context.WithCancel(ctx)
	defer stop()
	signal := func() {
		for sent := false; reading.Err() == nil; wait.Sleep(reading, 100*time.Millisecond) {
			if !sent || w.log.forgot(began) { // a store that forgets takes signals with it
				sent = d.Signal(reading, id, "signal", -number) == nil
			}
		}
	}
	var marks, finished []string
	var result string
	signalAt := []string{"mark 0", "nap", "child", "signal"}[number / *plain % 4]
	for event, err := range d.Attach(ctx, id, dispatcher.Cursor{}) {
		switch o.err = err; {
		case event.Kind == dispatcher.EventAttempt, event.Kind == dispatcher.EventRewind:
			o.doubled = o.doubled || int(event.Kept["marks"]) < min(len(finished), 2)
			marks, result = marks[:min(event.Kept["marks"], int64(len(marks)))], ""
		case event.Kind == dispatcher.EventValue && event.Port == "marks":
			marks = append(marks, string(event.Chunk.Data))
		case event.Kind == dispatcher.EventValue:
			result = string(event.Chunk.Data)
		case event.Kind == dispatcher.EventStep && !event.Step.Ended.IsZero():
			o.doubled = o.doubled || slices.Contains(finished, event.Step.Name)
			finished = append(finished, event.Step.Name)
		}
		if event.Kind == dispatcher.EventStep && event.Step.Name == signalAt {
			signalAt = ""
			signaller.Go(signal)
		}
	}
	if ctx.Err() != nil {
		o.err = fmt.Errorf("%w, with the steps %q done, and %s", o.err, finished, w.describeStored(id))
	}
	o.wrong = o.err == nil && (len(marks) != marksOfAStory || result != fmt.Sprint(strings.Join(marks, " "), " ", 2*number, " ", -number))
	return o
}

// describeStored says where a hung call and its children stand.
func (w *world) describeStored(id string) string {
	ctx, cancel := context.WithTimeout(w.t.Context(), 10*time.Second)
	defer cancel()
	status, err := w.dispatcher.Status(ctx, id)
	children, listErr := w.dispatcher.List(ctx, dispatcher.ListFilter{Parent: id})
	stored, storedErr := w.stored(false)
	maps.DeleteFunc(stored, func(subject string, _ uint64) bool {
		isOfChild := func(child dispatcher.Status) bool { return strings.Contains(subject, child.ID) }
		return !strings.Contains(subject, id) && !slices.ContainsFunc(children, isOfChild)
	})
	return fmt.Sprintf("the status %+v, the children %+v and the subjects %v (%v)", status, children, stored, errors.Join(err, listErr, storedErr))
}
