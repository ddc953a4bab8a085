//go:build unix

package chaos

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// use returns what the caller and each Go worker hold.
func (w *world) use() []usage {
	own, _ := useOf(w.t.Context(), none{})
	all := []usage{own}
	for _, m := range w.goWorkers {
		var used usage
		check.Eventually(w.t, "a worker says what it holds", func() bool {
			var err error
			used, err = measure.Invoke(w.t.Context(), w.dispatcher.Worker(m.Await(`worker (\S+) is`)), none{})
			return err == nil
		})
		all = append(all, used)
	}
	return all
}

// stored returns how many messages each subject has, in the streams that should be empty.
func (w *world) stored(mailboxes bool) (map[string]uint64, error) {
	ctx, cancel := context.WithTimeout(w.t.Context(), 5*time.Second)
	defer cancel()
	subjects, names := map[string]uint64{}, w.js.StreamNames(ctx)
	for name := range names.Name() {
		if (!mailboxes || !strings.Contains(name, "_port_")) && !strings.Contains(name, "_job_") && !strings.Contains(name, "_queue_") {
			continue
		}
		stream, err := w.js.Stream(ctx, name)
		if err != nil {
			return nil, err
		}
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(">"))
		if err != nil {
			return nil, err
		}
		maps.Copy(subjects, info.State.Subjects)
	}
	return subjects, names.Err()
}

func (w *world) describeLast(subject string) string {
	ctx, cancel := context.WithTimeout(w.t.Context(), 5*time.Second)
	defer cancel()
	name, err := w.js.StreamNameBySubject(ctx, subject)
	if err != nil {
		return err.Error()
	}
	stream, err := w.js.Stream(ctx, name)
	if err != nil {
		return err.Error()
	}
	msg, err := stream.GetLastMsgForSubject(ctx, subject)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("number %d of %d, %.0f s old, %v", msg.Sequence, stream.CachedInfo().State.LastSeq, time.Since(msg.Time).Seconds(), msg.Header)
}

// awaitBaseline waits until the processes hold what they held at first, and the brokers nothing.
// A dead peer's mailbox lasts a minute, so only a long run waits for those.
func (w *world) awaitBaseline(baseline []usage) {
	var now []usage
	var stored map[string]uint64
	var err error
	began := time.Now()
	defer func() {
		w.t.Logf("the caller and the Go workers held %v before, and %v after %.0f s of rest (goroutines, KiB)", baseline, now, time.Since(began).Seconds())
		w.t.Logf("%d subjects have messages: %.1000s", len(stored), fmt.Sprint(stored, err))
		for _, subject := range slices.Sorted(maps.Keys(stored))[:min(len(stored), 3)] {
			w.t.Logf("the last on %s: %s", subject, w.describeLast(subject))
		}
	}()
	for settled := false; !settled; time.Sleep(500 * time.Millisecond) {
		check.True(w.t, time.Since(began) < *retention+2**patience, "the mesh has not come back to its baseline")
		stored, err = w.stored(*faults >= 100)
		now, settled = w.use(), err == nil && len(stored) == 0
		for i := range now {
			// The slack is for the pullers of the queues, and for remembered peers and processes.
			settled = settled && now[i].Goroutines <= baseline[i].Goroutines+96 && now[i].HeapKiB <= baseline[i].HeapKiB+4096+8**faults
		}
	}
}
