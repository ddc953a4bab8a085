package queue

import (
	"bytes"
	"context"
)

// Put queues a copy of data, and waits while the buffer is full. One value
// always fits in an empty buffer, whatever its size.
func (q *Queue) Put(ctx context.Context, mediaType string, meta *Meta, data []byte) error {
	return q.put(ctx, mediaType, meta, data, false)
}

// Give is Put for data that the caller will not touch again.
func (q *Queue) Give(ctx context.Context, mediaType string, meta *Meta, data []byte) error {
	return q.put(ctx, mediaType, meta, data, true)
}

func (q *Queue) put(ctx context.Context, mediaType string, meta *Meta, data []byte, owned bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	q.mu.Lock()
	if q.past != nil && !q.past.asked && !q.port.Unary {
		q.mu.Unlock()
		return ErrDelivered
	}
	if rules := q.rules; rules != nil && rules.Write != nil {
		q.mu.Unlock()
		if err := rules.Write(mediaType, data); err != nil {
			return err
		}
		q.mu.Lock()
	}
	for {
		if err := q.refusal(1); err != nil {
			q.mu.Unlock()
			return err
		}
		if q.held.Reaches(Buffer) {
			if err := q.wait(ctx, &q.writable); err != nil {
				return err
			}
			continue
		}
		if owned || len(data) <= packLimit {
			break
		}
		// A large value is copied outside the lock, and only once there is room for it.
		q.mu.Unlock()
		data, owned = bytes.Clone(data), true
		q.mu.Lock()
	}
	if meta == nil && len(data) <= packLimit && q.written > 0 && !q.discarding {
		q.putPacked(mediaType, data)
	} else {
		if !owned {
			data = append(make([]byte, 0, len(data)), data...)
		}
		q.push(Segment{Type: mediaType, Meta: meta, Data: data})
	}
	q.mu.Unlock()
	if q.tally != nil {
		q.tally(ctx, q.port.Name, 1)
	}
	return nil
}

func (q *Queue) refusal(values int) error {
	switch {
	case q.stopped != nil:
		return q.stopped
	case q.end == Aborted:
		return q.err
	case q.end != Open:
		return ErrEnded
	case q.port.Unary && q.written+int64(values) > 1:
		return ErrUnary
	}
	return nil
}

func (q *Queue) putPacked(mediaType string, data []byte) {
	run := q.runWithRoom(mediaType, len(data)+packHeader)
	before := len(run.Data)
	run.Data = pack(run.Data, data)
	run.Packed++
	q.held.Bytes += len(run.Data) - before
	q.held.Chunks++
	q.bytes += int64(len(data))
	q.written++
	q.wakeReaders()
}

// runWithRoom returns the last segment, after making sure that it is a run
// with room for need bytes. Runs grow with the backlog, so a slow stream holds
// little memory and a fast one allocates seldom.
func (q *Queue) runWithRoom(mediaType string, need int) *Segment {
	if last := len(q.segments) - 1; last >= q.head {
		run := &q.segments[last]
		if run.Packed > 0 && cap(run.Data)-len(run.Data) >= need && run.Type == mediaType {
			return run
		}
		if run.Packed > 0 && cap(run.Data)-len(run.Data) > cap(q.spare) {
			q.spare, run.Data = run.Data[len(run.Data):], run.Data[:len(run.Data):len(run.Data)]
		}
	}
	room := q.spare
	q.spare = nil
	if cap(room) < need {
		room = make([]byte, 0, min(max(512, need, 4*q.held.Bytes), RunBytes))
	}
	q.segments = append(q.segments, Segment{Type: mediaType, Data: room})
	return &q.segments[len(q.segments)-1]
}

// Push queues s without waiting, and takes over its memory. The caller bounds
// how much it pushes.
func (q *Queue) Push(s Segment) error { return q.Deliver(s, nil) }

// Deliver is Push that leaves a waiting reader to wakeups, unless that is nil.
func (q *Queue) Deliver(s Segment, wakeups *Wakeups) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.refusal(max(s.Packed, 1)); err != nil {
		return err
	}
	wakeups.hold(&q.readable)
	q.push(s)
	return nil
}

func (q *Queue) push(s Segment) {
	cost := s.Cost()
	q.written += int64(cost.Chunks)
	q.bytes += int64(len(s.Data) - 2*s.Packed)
	q.held = q.held.Plus(cost)
	if q.discarding {
		q.release(cost)
		return
	}
	s.Data = s.Data[:len(s.Data):len(s.Data)]
	q.segments = append(q.segments, s)
	q.wakeReaders()
}
