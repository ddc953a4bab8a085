package queue

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"
)

func TestNoReaderSleepsThroughAValue(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		steps := rapid.SliceOf(rapid.SampledFrom([]string{"read", "put", "hold", "cancel"})).Draw(r, "steps")
		var asleep, unread int
		synctest.Test(t, func(t *testing.T) {
			var q Queue
			var waiting atomic.Int64
			q.Init(Port{})
			cancel := func() {}
			for _, step := range steps {
				switch step {
				case "read":
					ctx, stop := context.WithCancel(t.Context())
					cancel = stop
					waiting.Add(1)
					go func() {
						defer waiting.Add(-1)
						_, _ = q.Next(ctx)
					}()
				case "put":
					_ = q.Push(Segment{Data: []byte("x")})
				case "hold":
					var wakeups Wakeups
					_ = q.Deliver(Segment{Data: []byte("x")}, &wakeups)
					_ = q.Deliver(Segment{Data: []byte("x")}, &wakeups)
					wakeups.Release()
				default:
					cancel()
				}
				synctest.Wait()
				if asleep, unread = int(waiting.Load()), q.State().Held.Chunks; min(asleep, unread) > 0 {
					return
				}
			}
		})
		if min(asleep, unread) > 0 {
			r.Fatalf("%d readers wait beside %d values", asleep, unread)
		}
	})
}

func TestAHeldReaderFindsAllThatHasArrived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue
		var wakeups Wakeups
		q.Init(Port{})
		found := make(chan int64, 1)
		go func() {
			_, _ = q.Next(t.Context())
			found <- q.State().Written
		}()
		for range 3 {
			synctest.Wait()
			_ = q.Deliver(Segment{Data: []byte("x")}, &wakeups)
		}
		wakeups.Release()
		if written := <-found; written != 3 {
			t.Errorf("the reader was woken after %d of 3 values", written)
		}
	})
}

func TestALoneReaderWaitsWithoutAllocating(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q Queue
		q.Init(Port{})
		go func() {
			for err := error(nil); err == nil; {
				_, err = q.Next(t.Context())
			}
		}()
		value := Segment{Data: []byte("x")}
		if count := testing.AllocsPerRun(100, func() { _ = q.Push(value); synctest.Wait() }); count > 0 {
			t.Errorf("each value takes %v allocations", count)
		}
	})
}
