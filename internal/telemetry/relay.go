package telemetry

import (
	"context"
	"log/slog"
	"time"
)

// RelayLog logs what a tool or a flow has said. The record has no source position,
// which would be that of the Go code that passes it on.
func RelayLog(ctx context.Context, log *slog.Logger, level slog.Level, message string, args ...any) {
	if log.Enabled(ctx, level) {
		record := slog.NewRecord(time.Now(), level, message, 0)
		record.Add(args...)
		_ = log.Handler().Handle(ctx, record) // as slog.Logger does
	}
}
