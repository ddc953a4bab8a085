package history

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/wait"
)

const (
	// gatherTime is how long a record waits for others, and restTime how long the next batch then waits.
	gatherTime, restTime = 50 * time.Millisecond, 250 * time.Millisecond
	// Delay is the longest that a record waits for a store that answers.
	Delay = gatherTime + restTime
	// figuresInterval is how often a peer stores its tallies.
	figuresInterval = time.Second
	// talliesTogether keeps a batch of figures within the smallest max_payload.
	talliesTogether = 64
	// closeTime bounds the last batches.
	closeTime = time.Second
	// longestPause is between the tries of a store that refuses this peer.
	longestPause = time.Minute
)

// A sender is the goroutine that stores a recorder's batches, one at a time, and logs its failures.
type sender struct {
	*Recorder
	stop context.CancelFunc
	done chan struct{}
	// unsure is a batch that may or may not have been stored. It is sent again under its id.
	unsure *outgoing
	// quietUntil is when a store that has failed is tried again, after pause.
	quietUntil time.Time
	pause      time.Duration
	figuresAt  time.Time
}

type outgoing struct {
	id      string
	stream  stream
	records []Record
	tallies map[string]*Tally
}

// startSender has the sender look for work. Hold mu.
func (r *Recorder) startSender() {
	if r.sender == nil && !r.closed {
		ctx, stop := context.WithCancel(context.Background())
		r.sender = &sender{Recorder: r, stop: stop, done: make(chan struct{}), figuresAt: time.Now().Add(figuresInterval)}
		go r.sender.run(ctx)
	}
	r.woken.Wake()
}

func (s *sender) run(ctx context.Context) {
	defer close(s.done)
	// A batch that is on its way when the peer closes gets the same time as the last ones.
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	context.AfterFunc(ctx, func() {
		if wait.Sleep(sending, closeTime) {
			cancel()
		}
	})
	for ctx.Err() == nil {
		select {
		case <-s.woken:
		case <-ctx.Done():
		}
		if wait.Sleep(ctx, gatherTime) {
			s.round(sending, !time.Now().Before(s.figuresAt))
			wait.Sleep(ctx, restTime)
		}
	}
	s.round(sending, true)
}

func (s *sender) close() {
	s.stop()
	<-s.done
}

// round logs and stores what is pending, and wakes the sender again if some of it is left.
func (s *sender) round(ctx context.Context, withFigures bool) {
	s.logFailures()
	if s.store.bus.DisableHistory {
		s.takeTallies()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.pending = [2][]Record{}
		return
	}
	var tallied []*outgoing
	if withFigures {
		// Those that cannot be stored now are dropped, since later they would be counted at the wrong time.
		tallied, s.figuresAt = s.takeFigures(), time.Now().Add(figuresInterval-gatherTime)
	}
	if s.store.bus.NATS.IsConnected() && !time.Now().Before(s.quietUntil) {
		s.noteOutcome(s.sendAll(ctx, tallied))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !withFigures || s.unsure != nil || len(s.pending[failures])+len(s.pending[samples]) > 0 {
		s.woken.Wake()
	}
}

func (s *sender) takeFigures() (batches []*outgoing) {
	tallies := s.takeTallies()
	for names := range slices.Chunk(slices.Collect(maps.Keys(tallies)), talliesTogether) {
		b := &outgoing{id: rand.Text(), stream: figures, tallies: map[string]*Tally{}}
		for _, name := range names {
			b.tallies[name] = tallies[name]
		}
		batches = append(batches, b)
	}
	return batches
}

func (s *sender) sendAll(ctx context.Context, tallied []*outgoing) error {
	if s.unsure != nil {
		if err := s.store.send(ctx, s.unsure); err != nil {
			return err
		}
		s.unsure = nil
	}
	for _, from := range []stream{failures, samples} {
		if err := s.sendRecords(ctx, from); err != nil {
			return err
		}
	}
	for _, b := range tallied {
		if err := s.store.send(ctx, b); err != nil {
			return err
		}
	}
	s.mu.Lock()
	prepare := s.prepare && !s.closed
	s.prepare = false
	s.mu.Unlock()
	if prepare {
		_ = s.store.create(ctx, failures, samples, figures) // whoever has a batch for one tries again
	}
	return nil
}

// sendRecords stores those that are pending now. Later ones wait, and so make full batches.
func (s *sender) sendRecords(ctx context.Context, to stream) error {
	s.mu.Lock()
	left := len(s.pending[to])
	s.mu.Unlock()
	for left > 0 {
		s.mu.Lock()
		b := &outgoing{id: rand.Text(), stream: to, records: firstBatch(s.pending[to])}
		if s.pending[to] = s.pending[to][len(b.records):]; len(s.pending[to]) == 0 {
			s.pending[to] = nil
		}
		s.mu.Unlock()
		if err := s.store.send(ctx, b); err != nil {
			s.unsure = b
			return err
		}
		left -= len(b.records)
	}
	return nil
}

// noteOutcome spares a store that fails, and its broker's log.
func (s *sender) noteOutcome(err error) {
	switch {
	case err == nil:
		s.pause = 0
		return
	case isRefusal(err):
		s.pause = min(max(2*s.pause, 2*time.Second), longestPause)
	}
	slog.Debug("actionmesh: the history of calls cannot be stored", "error", s.store.explain(err))
	s.quietUntil = time.Now().Add(s.pause)
}
