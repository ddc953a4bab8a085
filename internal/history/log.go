package history

import (
	"context"
	"log/slog"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

const (
	// A process logs lineBurst failures of an action at once, and then lineRate a second.
	lineBurst, lineRate = 100, 5
	// linesPending bounds the lines that wait for a slow log, and idsKept the calls that are remembered.
	linesPending, idsKept = 1024, 1024
)

// FailureMessage is that of the log line of a failed call.
const FailureMessage = "actionmesh: a call has failed"

// lines decides which failures get a line. It is the process's, as the log is: a caller
// and a worker in one process give a call one line.
var lines = newLineLimiter()

type lineLimiter struct {
	mu      sync.Mutex
	logged  *lru.LRU[string, struct{}]
	actions *lru.LRU[string, *actionLines]
}

type actionLines struct {
	limiter *rate.Limiter
	// unlogged counts the failures that have had no line since the last that had one.
	unlogged int
}

func newLineLimiter() *lineLimiter {
	l := new(lineLimiter)
	l.logged, _ = lru.NewLRU[string, struct{}](idsKept, nil) // fails only for a size under 1
	l.actions, _ = lru.NewLRU[string, *actionLines](sourcesKept, nil)
	return l
}

// A line is a failure that is to be logged.
type line struct {
	Record
	unlogged int
}

// admit returns the line of a failure, if it gets one.
func (l *lineLimiter) admit(failure Record, hasRoom bool) (line, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.logged.Contains(failure.ID) {
		return line{}, false
	}
	l.logged.Add(failure.ID, struct{}{})
	action, known := l.actions.Get(failure.Action)
	if !known {
		action = &actionLines{limiter: rate.NewLimiter(lineRate, lineBurst)}
		l.actions.Add(failure.Action, action)
	}
	if !hasRoom || !action.limiter.AllowN(failure.Ended, 1) {
		action.unlogged++
		return line{}, false
	}
	admitted := line{failure, action.unlogged}
	action.unlogged = 0
	return admitted, true
}

// queueLine leaves the logging to the sender, since a log handler is the user's code. Hold mu.
func (r *Recorder) queueLine(failure Record) {
	if admitted, ok := lines.admit(failure, len(r.unlogged) < linesPending); ok {
		r.unlogged = append(r.unlogged, admitted)
	}
}

func (r *Recorder) logFailures() {
	r.mu.Lock()
	pending := r.unlogged
	r.unlogged = nil
	r.mu.Unlock()
	for _, l := range pending {
		attributes := []slog.Attr{slog.String("call_id", l.ID), slog.String("code", l.Code.String()), slog.String("error", l.Message)}
		for _, pair := range [][2]string{
			{"action", l.Action}, {"caller", l.Caller}, {"owner", l.Owner}, {"tenant", l.Tenant}, {"worker", l.Worker}, {"trace_id", l.Trace},
		} {
			if pair[1] != "" {
				attributes = append(attributes, slog.String(pair[0], pair[1]))
			}
		}
		if l.unlogged > 0 {
			attributes = append(attributes, slog.Int("unlogged", l.unlogged))
		}
		slog.LogAttrs(context.Background(), slog.LevelWarn, FailureMessage, attributes...)
	}
}
