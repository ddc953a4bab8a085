package mesh

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
)

// Logs claims the log of the call and its nested calls, and returns it as a
// node that ends with the action. Call it before the action starts. Each chunk
// has a time and the attributes level (debug, info, warning, error or
// critical), action and call_id. [WithLog] is the same for a slog.Handler.
func (a *Action) Logs() *Node {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.settings.log == nil {
		if a.started || a.settings.logHandler != nil || a.settings.onProgress != nil {
			return failedNode("__log__", errorf(FailedPrecondition, "the log can be claimed once, before the action starts"))
		}
		a.ports.Log = queue.NewLog(slog.LevelDebug)
		a.editSettings().log = a.ports.Log
	}
	return (*Node)(&a.settings.log.Queue)
}

// relayLog feeds the call's log to its handler and progress callback. flush
// waits for the last record, for as long as they keep taking records.
func (a *Action) relayLog(ctx context.Context, parent *Action) (flush func()) {
	var above *queue.Log
	if parent != nil {
		above = parent.ports.Log
	}
	ctx = context.WithoutCancel(ctx)
	log := queue.NewLog(a.settings.lowestLevel(ctx, above))
	a.ports.Log = log
	done := make(chan struct{})
	go func() {
		defer close(done)
		for record, err := range (*Node)(&log.Queue).All(ctx) {
			if err != nil {
				return
			}
			guarded("a log handler", func() { a.settings.deliverLog(ctx, record, above) })
		}
	}()
	return func() {
		log.ReportDropped()
		log.Queue.Finish(queue.Closed, nil)
		patience := time.NewTicker(limit.Grace)
		defer patience.Stop()
		for read := int64(-1); read != log.Queue.State().Read; {
			read = log.Queue.State().Read
			select {
			case <-done:
				return
			case <-patience.C:
			}
		}
		log.Queue.Clear()
	}
}

// lowestLevel is the lowest level that anybody will look at.
func (s *settings) lowestLevel(ctx context.Context, above *queue.Log) slog.Level {
	handler := s.logHandler
	if handler == nil {
		if above != nil {
			return above.Level
		}
		handler = slog.Default().Handler()
	}
	level := slog.LevelDebug
	for level < LevelCritical && !handler.Enabled(ctx, level) {
		level += 4
	}
	return level
}

func (s *settings) deliverLog(ctx context.Context, record Chunk, above *queue.Log) {
	if progress, ok := progressOf(record); ok && s.onProgress != nil {
		s.onProgress(progress)
	} else if s.logHandler != nil {
		handleLog(ctx, s.logHandler, record)
	} else {
		routeLog(above, record)
	}
}

func handleLog(ctx context.Context, handler slog.Handler, chunk Chunk) {
	level := levelsByName[chunk.Attributes["level"]]
	if !handler.Enabled(ctx, level) {
		return
	}
	message := string(chunk.Data)
	if !strings.HasPrefix(chunk.Type, "text/") && codecFor(chunk.Type) != (jsonCodec{}) {
		message = fmt.Sprintf("%d bytes of %s", len(chunk.Data), chunk.Type)
	}
	record := slog.NewRecord(chunk.Time, level, message, 0)
	for _, key := range slices.Sorted(maps.Keys(chunk.Attributes)) {
		if key != "level" {
			record.AddAttrs(slog.String(key, chunk.Attributes[key]))
		}
	}
	_ = handler.Handle(ctx, record) // as slog.Logger does
}
