package mesh

import (
	"context"
	"log/slog"
	"strconv"
)

const progressChannel = "progress"

// A Progress says how far a handler has come.
type Progress struct {
	// Done and Total are in a unit of the handler's choosing. Total is 0 if unknown.
	Done, Total float64
	Message     string
	// Action names the reporting action, which may be a nested one. It is set
	// for the caller.
	Action string
}

// ReportProgress tells the caller, if it asked with [WithProgress] or claimed
// the log, how far the handler that was given ctx has come. It never blocks.
// A report is a log record on the channel "progress".
func ReportProgress(ctx context.Context, progress Progress) {
	if a := FromContext(ctx); a != nil {
		a.log(slog.LevelInfo, Chunk{Data: []byte(shorten(progress.Message, logDataLimit)), Attributes: map[string]string{
			"channel": progressChannel,
			"done":    strconv.FormatFloat(progress.Done, 'f', -1, 64),
			"total":   strconv.FormatFloat(progress.Total, 'f', -1, 64),
		}})
	}
}

func progressOf(record Chunk) (Progress, bool) {
	attrs := record.Attributes
	done, _ := strconv.ParseFloat(attrs["done"], 64) // absent means 0
	total, _ := strconv.ParseFloat(attrs["total"], 64)
	return Progress{done, total, string(record.Data), attrs["action"]}, attrs["channel"] == progressChannel
}
