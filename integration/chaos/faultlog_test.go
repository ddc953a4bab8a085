//go:build unix

package chaos

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
)

// A faultLog says when each fault began and ended. It is safe for concurrent use.
type faultLog struct {
	mu      sync.Mutex
	entries []*entry
}

type entry struct {
	fault
	began, ended time.Time
}

// covers reports whether the fault lasted at a time, or had ended less than a lease before.
// Peers need that long to connect again and to hear of each other.
func (e *entry) covers(at time.Time) bool {
	return !at.Before(e.began) && (e.ended.IsZero() || at.Before(e.ended.Add(*lease)))
}

func (l *faultLog) begin(f fault) (end func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := &entry{fault: f, began: time.Now()}
	l.entries = append(l.entries, e)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		e.ended = time.Now()
	}
}

// busy reports whether the target has a fault now.
func (l *faultLog) busy(target string) bool {
	return slices.ContainsFunc(l.since(time.Now()), func(e entry) bool { return e.target == target && e.ended.IsZero() })
}

// since returns the faults that cover any time from then on.
func (l *faultLog) since(then time.Time) (found []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		if e.began.After(then) || e.covers(then) {
			found = append(found, *e)
		}
	}
	return found
}

// forgot reports whether the store may have lost records since then. Replicas lose none.
func (l *faultLog) forgot(then time.Time) bool {
	return *brokers == 1 && slices.ContainsFunc(l.since(then), func(e entry) bool { return e.name == powerCut })
}

// reachable reports whether, at all times since then, one of the workers had no fault, and
// neither had a lone broker or the gateway, which may be nil. A cluster always counts as
// reachable, since only one of its nodes has a fault at a time.
func (l *faultLog) reachable(then time.Time, workers []*member, gateway *member) bool {
	faults := l.since(then)
	for _, e := range faults {
		well := func(m *member) bool {
			return !slices.ContainsFunc(faults, func(other entry) bool { return other.target == m.name && other.covers(e.began) })
		}
		if e.target == theBrokers && *brokers == 1 || gateway != nil && e.target == gateway.name || !slices.ContainsFunc(workers, well) {
			return false
		}
	}
	return true
}

// exhausted reports whether a call has run out of attempts, and enough workers have had a
// fault since then for that to be true.
func (l *faultLog) exhausted(then time.Time, workers []*member, status error) bool {
	faults := slices.DeleteFunc(l.since(then), func(e entry) bool {
		return !slices.ContainsFunc(workers, func(m *member) bool { return m.name == e.target })
	})
	return len(faults) >= limit.Attempts && strings.Contains(status.Error(), "out of attempts")
}

// describe lists the faults since then, each with its time from then.
func (l *faultLog) describe(then time.Time) string {
	var parts []string
	for _, e := range l.since(then) {
		parts = append(parts, fmt.Sprintf("%v at %.1f s", e.fault, e.began.Sub(then).Seconds()))
	}
	return strings.Join(parts, ", ")
}

func (l *faultLog) counts() map[string]int {
	counts := map[string]int{}
	for _, e := range l.since(time.Time{}) {
		counts[e.String()]++
	}
	return counts
}
