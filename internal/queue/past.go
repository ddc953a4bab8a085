package queue

import (
	"context"
	"errors"
	"iter"
)

// ErrDelivered is returned for a write to a stream whose earlier values have not been asked for.
var ErrDelivered = errors.New("the call has moved, and its reader already has values; a resumable handler must read what was delivered, and write only what follows")

// A Past is what an output's reader has had from earlier workers of the call.
type Past struct {
	Count  int64
	Values func(context.Context) iter.Seq2[Segment, error]

	asked bool
}

// SetPast gives q a past that is not empty. Call it before the handler runs.
func (q *Queue) SetPast(past *Past) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.past = past
}

// Delivered yields each value of the past, and lets q be written.
func (q *Queue) Delivered(ctx context.Context) iter.Seq2[Segment, error] {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.past == nil {
		return func(func(Segment, error) bool) {}
	}
	q.past.asked = true
	return q.past.Values(ctx)
}

// Delivered counts the values of each output that has a past.
func (p *Ports) Delivered() (counts map[string]int64) {
	for _, q := range p.Outputs {
		q.mu.Lock()
		past := q.past
		q.mu.Unlock()
		if past == nil {
			continue
		} else if counts == nil {
			counts = map[string]int64{}
		}
		counts[q.port.Name] = past.Count
	}
	return counts
}
