package mesh

import (
	"context"
	"log/slog"
	"maps"
	"runtime"
	"strconv"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
)

// LevelCritical is the log level above [slog.LevelError].
const LevelCritical = slog.LevelError + 4

// Bounds on one record, which keep it well within the limit on attributes.
const (
	logDataLimit      = 1 << 20
	logAttributeLimit = 8 << 10
)

// Logger returns the logger of the action whose handler was given ctx, or
// [slog.Default] outside a handler.
func Logger(ctx context.Context) *slog.Logger {
	if a := FromContext(ctx); a != nil {
		return a.Logger()
	}
	return slog.Default()
}

// Logger returns a logger that writes to the action's log port, and never
// blocks. Records go to the nearest caller that claimed the log ([WithLog],
// [Action.Logs]), or else to this process's [slog.Default]. Attribute values
// travel as text. "channel" labels a record for filtering, and "internal" marks
// one that is not for end users.
func (a *Action) Logger() *slog.Logger {
	if a.ports.Log == nil {
		return slog.Default().With("action", a.schema.Name, "call_id", a.id)
	}
	return slog.New(&logWriter{action: a})
}

// LogChunk logs a value of any media type, of up to 1 MiB.
func (a *Action) LogChunk(level slog.Level, chunk Chunk) error {
	if a.registry == nil {
		return errorf(FailedPrecondition, "only a handler's action can log")
	}
	if len(chunk.Data) > logDataLimit || len(chunk.Type) > limit.MediaType {
		return errorf(ResourceExhausted, "a log record of %d bytes is over the limit of %d", len(chunk.Data), logDataLimit)
	}
	if a.ports.Log == nil || level >= a.ports.Log.Level {
		chunk.Data, chunk.Attributes = append([]byte(nil), chunk.Data...), maps.Clone(chunk.Attributes)
		a.log(level, chunk)
	}
	return nil
}

// log completes and sends a record, and takes over its memory.
func (a *Action) log(level slog.Level, record Chunk) {
	if checkPairs("attributes", record.Attributes) != nil {
		record.Attributes = map[string]string{"dropped": "the attributes were over their limit"}
	} else if record.Attributes == nil {
		record.Attributes = map[string]string{}
	}
	record.Attributes["level"] = levelName(level)
	record.Attributes["action"], record.Attributes["call_id"] = a.schema.Name, a.id
	if record.Time.IsZero() {
		record.Time = time.Now()
	}
	if record.Type == "" {
		record.Type = TypeText
	}
	routeLog(a.ports.Log, record)
}

// routeLog sends a record to log or, if that is nil, to the process logger.
func routeLog(log *queue.Log, record Chunk) {
	if log != nil {
		log.Add(queue.Segment{Type: record.Type, Data: record.Data, Meta: &queue.Meta{Time: record.Time, Attributes: record.Attributes}})
	} else if record.Attributes["channel"] != progressChannel || slog.Default().Enabled(context.Background(), slog.LevelDebug) {
		handleLog(context.Background(), slog.Default().Handler(), record)
	}
}

var levelsByName = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warning": slog.LevelWarn, "warn": slog.LevelWarn,
	"error": slog.LevelError, "critical": LevelCritical, "fatal": LevelCritical,
}

func levelName(level slog.Level) string {
	switch {
	case level < slog.LevelInfo:
		return "debug"
	case level < slog.LevelWarn:
		return "info"
	case level < slog.LevelError:
		return "warning"
	case level < LevelCritical:
		return "error"
	}
	return "critical"
}

// A logWriter is the slog.Handler of a claimed log.
type logWriter struct {
	action *Action
	group  string // with a trailing dot
	attrs  map[string]string
}

func (w *logWriter) Enabled(_ context.Context, level slog.Level) bool {
	return level >= w.action.ports.Log.Level
}

func (w *logWriter) Handle(_ context.Context, record slog.Record) error {
	attrs := make(map[string]string, len(w.attrs)+record.NumAttrs()+5)
	maps.Copy(attrs, w.attrs)
	for attr := range record.Attrs {
		flatten(attrs, w.group, attr)
	}
	if frame, _ := runtime.CallersFrames([]uintptr{record.PC}).Next(); frame.File != "" && attrs["file"] == "" {
		attrs["file"], attrs["lineno"] = frame.File, strconv.Itoa(frame.Line)
	}
	w.action.log(record.Level, Chunk{Data: []byte(shorten(record.Message, logDataLimit)), Attributes: attrs, Time: record.Time})
	return nil
}

func (w *logWriter) WithAttrs(attrs []slog.Attr) slog.Handler {
	with := &logWriter{w.action, w.group, map[string]string{}}
	maps.Copy(with.attrs, w.attrs)
	for _, attr := range attrs {
		flatten(with.attrs, w.group, attr)
	}
	return with
}

func (w *logWriter) WithGroup(name string) slog.Handler {
	return &logWriter{w.action, w.group + name + ".", w.attrs}
}

func flatten(into map[string]string, group string, attr slog.Attr) {
	value := attr.Value.Resolve()
	if value.Kind() != slog.KindGroup {
		if attr.Key != "" {
			into[group+attr.Key] = shorten(value.String(), logAttributeLimit)
		}
		return
	}
	if attr.Key != "" {
		group += attr.Key + "."
	}
	for _, member := range value.Group() {
		flatten(into, group, member)
	}
}
