package door

import (
	"encoding/json"
	"maps"
	"math"
	"strconv"
	"time"

	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// A Progress is a report of progress as every door shows it.
type Progress struct {
	Message string  `json:"message"`
	Done    float64 `json:"done"`
	Total   float64 `json:"total,omitempty"`
	Action  string  `json:"action"`
}

// A Log is a record of a call's log as every door shows it.
type Log struct {
	Time    time.Time `json:"time"`
	Level   string    `json:"level"`
	Action  string    `json:"action"`
	Message string    `json:"message"`
	// MediaType and Value stand in for the message of a record that is not text.
	MediaType  string            `json:"media_type,omitempty"`
	Value      json.RawMessage   `json:"value,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
}

// ProgressOf returns the report in a record of a log, if it is one.
func ProgressOf(record mesh.Chunk) (Progress, bool) {
	attrs := record.Attributes
	return Progress{string(record.Data), finite(attrs["done"]), finite(attrs["total"]), attrs["action"]}, attrs["channel"] == "progress"
}

func finite(text string) float64 {
	if number, err := strconv.ParseFloat(text, 64); err == nil && !math.IsInf(number, 0) && !math.IsNaN(number) {
		return number
	}
	return 0
}

// LogOf returns a record of a log, unless it is not for end users. The place in
// the handler's source is left out.
func LogOf(record mesh.Chunk) (Log, bool) {
	attrs := maps.Clone(record.Attributes)
	log := Log{Time: record.Time.UTC(), Level: attrs["level"], Action: attrs["action"], Attributes: attrs}
	if portjson.KindOf(record.Type) == portjson.Text {
		log.Message = string(record.Data)
	} else {
		log.MediaType = record.Type
		log.Value, _ = portjson.Value(record) // a malformed value is left out
	}
	for _, name := range []string{"level", "action", "call_id", "file", "lineno", "internal"} {
		delete(attrs, name)
	}
	return log, record.Attributes["internal"] != "true"
}
