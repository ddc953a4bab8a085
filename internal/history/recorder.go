package history

import (
	"context"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2/simplelru"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// Each action keeps sampleBurst successes at once, and then sampleRate a second.
	sampleBurst, sampleRate = 1000, 20
	// One source's failures past these go among the samples, where they push out no other's.
	stormBurst, stormRate = 5000, 2
	// sourcesKept bounds the actions and sources whose rates are remembered.
	sourcesKept = 1024
)

// A Recorder gathers the records of one peer, and stores them in the background. It is
// safe for concurrent use. Under the peer's lock it may be called too.
type Recorder struct {
	store *Store
	woken wait.Signal

	mu sync.Mutex
	// pending has the records that are not stored yet, for the streams of failures and of samples.
	pending [2][]Record
	actions map[string]*actionState
	storms  *lru.LRU[source, *rate.Limiter]
	// prepare says that the streams are wanted even with nothing to store.
	prepare  bool
	unlogged []line
	sender   *sender
	closed   bool
}

// An actionState is an action's tally since the last batch of figures, and how many
// successes it may still keep.
type actionState struct {
	tally   *Tally
	samples float64
	at      time.Time
}

// A source is who may cause a storm of failures: a gateway's client, or else a tenant of an action.
type source struct{ owner, action, tenant string }

// NewRecorder starts nothing until there is something to record. Close the result.
func NewRecorder(store *Store) *Recorder {
	r := &Recorder{store: store, woken: wait.NewSignal(), actions: map[string]*actionState{}}
	r.storms, _ = lru.NewLRU[source, *rate.Limiter](sourcesKept, nil) // fails only for a size under 1
	return r
}

// Store returns where the records go.
func (r *Recorder) Store() *Store { return r.store }

// Add records a call that has just ended with status. ctx has its trace, if any.
func (r *Recorder) Add(ctx context.Context, call *Record, status error) {
	code := mesh.CodeOf(status)
	if naming.Reserved(call.Action) || r.store.bus.DisableHistory && !IsFailure(code) {
		return
	}
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	action := r.stateOf(call.Action, now)
	if !call.ByWorker {
		action.tally.count(code, call.Waited+call.Ran)
	}
	if !IsFailure(code) && !action.takeSample(now) {
		return
	}
	kept := *call
	kept.Ended = now
	kept.setStatus(status)
	if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
		kept.Trace = span.TraceID().String()
	}
	stream := samples
	if IsFailure(code) {
		if !r.isInStorm(&kept) {
			stream = failures
		}
		r.queueLine(kept)
	}
	// Successes leave half of the room to failures.
	if held := len(r.pending[stream]); held < limit.HistoryPending/2 || IsFailure(code) && held < limit.HistoryPending {
		r.pending[stream] = append(r.pending[stream], kept)
	} else if IsFailure(code) && !call.ByWorker {
		action.tally.Unrecorded++
	}
	if IsFailure(code) || len(r.pending[stream]) == 1 {
		r.woken.Wake()
	}
}

// AddWaiting notes that live calls of an action have waited for that long in all.
func (r *Recorder) AddWaiting(action string, waited time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stateOf(action, time.Now()).tally.Waiting += waited
}

// Prepare has the streams created, for peers that may only publish to them.
func (r *Recorder) Prepare() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.prepare = true
	r.startSender()
}

// stateOf returns an action's state with a tally, which the sender will take. Hold mu.
func (r *Recorder) stateOf(action string, now time.Time) *actionState {
	state := r.actions[action]
	if state == nil && len(r.actions) >= sourcesKept*4 {
		action = wire.OtherTenants
		state = r.actions[action]
	}
	if state == nil {
		state = &actionState{samples: sampleBurst, at: now}
		r.actions[action] = state
	}
	if state.tally == nil {
		state.tally = new(Tally)
		r.startSender()
	}
	return state
}

func (s *actionState) takeSample(now time.Time) bool {
	s.samples = min(s.samples+max(now.Sub(s.at).Seconds(), 0)*sampleRate, sampleBurst)
	s.at = now
	if s.samples < 1 {
		return false
	}
	s.samples--
	return true
}

// isInStorm counts a failure against its source. Hold mu.
func (r *Recorder) isInStorm(failure *Record) bool {
	from := source{owner: failure.Owner}
	if from.owner == "" {
		from = source{action: failure.Action, tenant: failure.Tenant}
	}
	limiter, known := r.storms.Get(from)
	if !known {
		limiter = rate.NewLimiter(stormRate, stormBurst)
		r.storms.Add(from, limiter)
	}
	return !limiter.AllowN(failure.Ended, 1)
}

// takeTallies returns the figures since it was last called, and forgets idle actions.
func (r *Recorder) takeTallies() map[string]*Tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	tallies := map[string]*Tally{}
	for name, state := range r.actions {
		if state.tally == nil && time.Since(state.at) > sampleBurst/sampleRate*time.Second {
			delete(r.actions, name)
		} else if t := state.tally; t != nil && (t.Calls > 0 || t.Waiting > 0) {
			tallies[name] = t
		}
		state.tally = nil
	}
	return tallies
}

// Close stores what is pending, if the broker takes it within a moment.
func (r *Recorder) Close() {
	r.mu.Lock()
	r.closed = true
	s := r.sender
	r.mu.Unlock()
	if s != nil {
		s.close()
	}
}
