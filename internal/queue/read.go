package queue

import (
	"bytes"
	"context"
	"io"
	"math"
)

// Next waits for the next value. After the last one it returns io.EOF, or the
// error with which the stream was aborted. The caller owns the value's data.
func (q *Queue) Next(ctx context.Context) (Segment, error) {
	if err := ctx.Err(); err != nil {
		return Segment{}, err
	}
	q.mu.Lock()
	for q.held.Chunks == 0 {
		if q.end != Open {
			err := q.readEnd()
			q.mu.Unlock()
			return Segment{}, err
		}
		if err := q.wait(ctx, &q.readable); err != nil {
			return Segment{}, err
		}
	}
	return q.popChecked()
}

// popChecked unlocks q, since a check may be slow.
func (q *Queue) popChecked() (Segment, error) {
	value, rules := q.popValue(), q.rules
	q.mu.Unlock()
	if rules != nil && rules.Read != nil {
		if err := rules.Read(value.Type, value.Data); err != nil {
			q.Fail(err)
			return Segment{}, err
		}
	}
	return value, nil
}

// Lone is Next for a stream that is complete, with one value that is unread. It reports
// whether that is so, and otherwise does nothing.
func (q *Queue) Lone() (value Segment, ok bool, err error) {
	q.mu.Lock()
	if q.end != Final || q.held.Chunks != 1 {
		q.mu.Unlock()
		return Segment{}, false, nil
	}
	q.endSeen = true
	value, err = q.popChecked()
	return value, true, err
}

// Fail is for a reader that met a bad value: it drops the unread values and
// makes err the stream's end, however it had ended.
func (q *Queue) Fail(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.cut(err)
}

func (q *Queue) readEnd() error {
	q.endSeen = true
	if q.end != Aborted && q.written == 0 && q.rules != nil && q.rules.Missing != nil {
		q.end, q.err = Aborted, q.rules.Missing
	}
	if q.end == Aborted {
		return q.err
	}
	return io.EOF
}

func (q *Queue) popValue() Segment {
	run := &q.segments[q.head]
	value, stored := Segment{Type: run.Type, Meta: run.Meta, Data: run.Data}, *run
	var cost Amount
	if run.Packed == 0 {
		cost = run.Cost()
		q.dropHead()
	} else {
		start, end := unpack(run.Data)
		value.Data, cost = run.Data[start:end:end], Amount{end, 1}
		stored.Data, stored.Packed = run.Data[:end], 1
		run.Data = run.Data[end:]
		run.Packed--
		if run.Packed == 0 {
			q.spare = run.Data
			q.dropHead()
		}
	}
	if q.kept != nil && q.admit(cost) {
		stored.Data = bytes.Clone(stored.Data) // the reader may change its copy
		q.keep(stored)
	}
	q.release(cost)
	return value
}

func (q *Queue) dropHead() {
	q.segments[q.head] = Segment{}
	q.head++
	if q.head == len(q.segments) || q.head >= 32 && q.head > len(q.segments)/2 {
		left := copy(q.segments, q.segments[q.head:])
		clear(q.segments[left:])
		q.segments, q.head = q.segments[:left], 0
	}
}

// release accounts for values that have left the buffer.
func (q *Queue) release(cost Amount) {
	q.held = q.held.Minus(cost)
	q.read += int64(cost.Chunks)
	// Waking writers only at half the buffer lets them work in bursts.
	if q.writable.awaited() && !q.held.Times(2, 1).Reaches(Buffer) {
		q.writable.wake()
	}
	if q.feed != nil {
		q.feed.free(cost)
	}
}

// Take removes the oldest segment without waiting; its data must not be
// changed. If there is none, it returns how the stream has ended. While that
// is Open, drainer is woken by the next value or the end.
func (q *Queue) Take(drainer Waker) (s Segment, ok bool, end End, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.held.Chunks == 0 {
		if q.end == Open {
			q.drainer = drainer
		} else {
			q.endSeen = true
		}
		return Segment{}, false, q.end, q.err
	}
	s = q.segments[q.head]
	q.dropHead()
	if s.Packed > 0 {
		q.spare = s.Data[len(s.Data):]
	}
	cost := s.Cost()
	if q.kept != nil && q.admit(cost) {
		q.keep(s)
	}
	q.release(cost)
	return s, true, Open, nil
}

// AwaitEnd waits until the stream has ended, and reads nothing.
func (q *Queue) AwaitEnd(ctx context.Context) error { return q.AwaitWritten(ctx, math.MaxInt64) }

// AwaitWritten waits until the stream has had that many values or has ended.
func (q *Queue) AwaitWritten(ctx context.Context, values int64) error {
	q.mu.Lock()
	for q.end == Open && q.written < values {
		if err := q.wait(ctx, &q.readable); err != nil {
			return err
		}
	}
	q.mu.Unlock()
	return nil
}
