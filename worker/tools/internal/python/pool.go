package python

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// quickCall is the length under which waiting for a call to end costs less
	// than another interpreter does.
	quickCall = 2 * time.Millisecond
	// patience is how long calls wait, with no quick call ending, before the
	// pool grows.
	patience = 50 * time.Millisecond
)

// A Pool keeps interpreters warm. It grows to one for each call that runs at
// once, except that quick calls take turns on one for each processor.
type Pool struct {
	program string
	folder  Folder
	timeout time.Duration
	log     *slog.Logger
	// handoff passes an interpreter straight to the call that waited longest.
	handoff chan *interpreter

	mu             sync.Mutex
	idle           []*interpreter
	size, starting int
	lastProgress   time.Time
	closed         bool
}

// NewPool returns an empty pool of the given program, for the tools of one
// folder. timeout bounds each call.
func NewPool(program string, folder Folder, timeout time.Duration, log *slog.Logger) *Pool {
	return &Pool{program: program, folder: folder, timeout: timeout, log: log, handoff: make(chan *interpreter)}
}

// Close ends the idle interpreters now, and the others after their calls.
func (p *Pool) Close() {
	p.mu.Lock()
	idle := p.idle
	p.idle, p.closed = nil, true
	p.size -= len(idle)
	p.mu.Unlock()
	for _, in := range idle {
		in.close()
	}
}

// with runs use on an interpreter that has selected f.
func (p *Pool) with(ctx context.Context, f *Function, use func(context.Context, *interpreter) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, p.timeout, f.overdue)
	defer cancel()
	in, err := p.acquire(ctx, f)
	if err != nil {
		return err
	}
	began := time.Now()
	defer func() { p.release(in, time.Since(began) < quickCall) }()
	in.choose(f)
	return use(ctx, in)
}

func (p *Pool) acquire(ctx context.Context, f *Function) (*interpreter, error) {
	for {
		in, grow := p.take()
		if grow {
			return p.grow(ctx, f)
		}
		if in == nil {
			select {
			case in = <-p.handoff:
			case <-time.After(patience / 2):
				continue
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
		if in.alive() {
			return in, nil
		}
		p.release(in, false)
	}
}

// take returns an idle interpreter, or else says whether to start one.
func (p *Pool) take() (_ *interpreter, grow bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		in := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		return in, false
	}
	processors := runtime.GOMAXPROCS(0)
	grow = p.size < processors || p.starting < processors && time.Since(p.lastProgress) > patience
	if grow {
		p.size++
		p.starting++
	}
	return nil, grow
}

// grow starts an interpreter and imports f, so that a slow import is not taken
// for a slow call.
func (p *Pool) grow(ctx context.Context, f *Function) (*interpreter, error) {
	in, err := launch(ctx, p.program, p.folder, p.log)
	if err == nil {
		_, err = in.exchange(ctx, mesh.Logger(ctx), func() error {
			in.choose(f)
			in.send(askImport, nil)
			return nil
		}, nil)
		if err != nil {
			in.close()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.starting--
	p.lastProgress = time.Now()
	if err != nil {
		p.size--
		return nil, err
	}
	return in, nil
}

func (p *Pool) release(in *interpreter, quick bool) {
	p.mu.Lock()
	if quick {
		p.lastProgress = time.Now()
	}
	if p.closed || in.spent || !in.alive() {
		p.size--
		p.mu.Unlock()
		in.close()
		return
	}
	defer p.mu.Unlock()
	select {
	case p.handoff <- in:
	default:
		p.idle = append(p.idle, in)
	}
}
