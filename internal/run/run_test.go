package run

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
)

// A fixture is a run's handler and its owner. Its clock is synctest's.
type fixture struct {
	Run
	handle func(context.Context)

	began        time.Time
	ends         []time.Duration // when the owner was told
	portsEnded   int
	status       error
	stillRunning <-chan struct{}
}

func start(timeout time.Duration, handle func(context.Context)) *fixture {
	f := &fixture{handle: handle, began: time.Now()}
	cfg := Config{Handler: f, Owner: f}
	if timeout > 0 {
		cfg.Deadline = f.began.Add(timeout)
	}
	ctx, _ := f.Init(context.Background(), cfg)
	go f.Execute(ctx)
	return f
}

func (f *fixture) Handle(ctx context.Context) { f.handle(ctx) }
func (f *fixture) Status() error              { return context.Cause(f.Context()) }
func (f *fixture) EndPorts(error)             { f.portsEnded++ }

func (f *fixture) Finished(status error, stillRunning <-chan struct{}) {
	f.ends = append(f.ends, time.Since(f.began))
	f.status, f.stillRunning = status, stillRunning
}

func TestACallEndsOnceAndOnTime(t *testing.T) {
	errStop := errors.New("stop")
	heeds := func(ctx context.Context) { <-ctx.Done() }
	ignores := func(context.Context) { time.Sleep(time.Minute) }
	for name, c := range map[string]struct {
		handle          func(context.Context)
		timeout, stopAt time.Duration
		cause           error

		end       time.Duration
		status    error
		abandoned bool
	}{
		"returns":            {handle: func(context.Context) {}},
		"ends its goroutine": {handle: func(context.Context) { runtime.Goexit() }},
		"heeds a stop":       {handle: heeds, stopAt: time.Second, cause: errStop, end: time.Second, status: errStop},
		"ignores a stop": {
			handle: ignores, stopAt: time.Second, cause: errStop, end: time.Second + limit.Grace, status: errStop, abandoned: true,
		},
		"ignores its deadline": {
			handle: ignores, timeout: time.Second, end: time.Second + limit.Grace, status: context.DeadlineExceeded, abandoned: true,
		},
		"is stopped within the grace of its deadline": {
			handle: ignores, timeout: time.Second, stopAt: time.Second + limit.Grace/2, cause: errStop,
			end: time.Second + limit.Grace, status: context.DeadlineExceeded, abandoned: true,
		},
		"hears of its caller's deadline just before its own": {
			handle: heeds, timeout: time.Second, stopAt: time.Second - deadlineSkew/2, cause: context.DeadlineExceeded,
			end: time.Second, status: context.DeadlineExceeded,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := start(c.timeout, c.handle)
				if c.stopAt > 0 {
					time.Sleep(c.stopAt)
					f.Stop(c.cause)
					f.Stop(errors.New("a second stop changes nothing"))
				}
				time.Sleep(time.Hour)
				synctest.Wait()
				if len(f.ends) != 1 || f.ends[0] != c.end || f.portsEnded != 1 || f.status != c.status || (f.stillRunning != nil) != c.abandoned {
					t.Fatalf("it ended at %v with %v, its ports %d times; abandoned: %v", f.ends, f.status, f.portsEnded, f.stillRunning != nil)
				}
				if c.abandoned {
					<-f.stillRunning
				}
			})
		})
	}
}

func TestALocalCallLeavesItsPortsOpenForAnotherTry(t *testing.T) {
	f := &fixture{handle: func(context.Context) {}}
	f.Init(t.Context(), Config{Handler: f})
	if err := f.Wait(); err != nil || f.portsEnded != 0 {
		t.Fatalf("it ended with %v, and its ports %d times", err, f.portsEnded)
	}
}
