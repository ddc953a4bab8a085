package queue

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
)

var (
	logPort  = Port{Name: "__log__", Type: "text/plain"}
	logLimit = Amount{Bytes: limit.LogBytes, Chunks: 4 * limit.BufferChunks}
)

// A Log is the log port of a call, shared with its descendants. Writing to it
// never blocks: when it is full, records are dropped and counted.
type Log struct {
	Queue   Queue
	Level   slog.Level
	dropped atomic.Int64
}

// NewLog returns an empty log for records of level and above.
func NewLog(level slog.Level) *Log {
	log := &Log{Level: level}
	log.Queue.Init(logPort)
	return log
}

// Add queues a record if there is room, after a warning about any dropped before.
func (l *Log) Add(record Segment) {
	if l.Queue.State().Held.Reaches(logLimit) {
		l.dropped.Add(1)
		return
	}
	l.ReportDropped()
	_ = l.Queue.Push(record) // fails only once the call is over
}

// ReportDropped queues a warning if records were dropped since the last one.
func (l *Log) ReportDropped() {
	if dropped := l.dropped.Swap(0); dropped > 0 {
		_ = l.Queue.Push(Segment{
			Type: logPort.Type,
			Data: fmt.Appendf(nil, "%d log records were dropped: the reader is too slow", dropped),
			Meta: &Meta{Time: time.Now(), Attributes: map[string]string{"level": "warning", "internal": "true"}},
		})
	}
}
