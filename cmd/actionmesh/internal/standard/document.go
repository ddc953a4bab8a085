package standard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"strings"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

// readDocument gives a response in each of the forms that web-fetch has.
func readDocument(c *call, response *http.Response, o httpOptions) error {
	if err := c.give("ok", response.StatusCode < http.StatusBadRequest); err != nil {
		return err
	}
	whole := c.whole("json")
	whole.take = func(text string) error {
		if !json.Valid([]byte(text)) {
			return nil
		}
		return c.give("json", json.RawMessage(text))
	}
	forms := []*textWriter{c.whole("text"), whole}
	if items := itemsOf(c, response.Header.Get("Content-Type")); items != nil {
		forms = append(forms, items)
	}
	return c.spread(response.Body, defaultChunk, o.MaxBodyBytes, "max_body_bytes", "body", forms...)
}

// itemsOf returns the writer of the output "items", or nil for a type that has none.
func itemsOf(c *call, contentType string) *textWriter {
	items := c.lines("items")
	switch mediaType, _, _ := mime.ParseMediaType(contentType); {
	case mediaType == "text/event-stream":
		items.take = (&event{call: c}).addLine
	case strings.HasSuffix(mediaType, "ndjson"), strings.HasSuffix(mediaType, "jsonl"):
		items.take = func(line string) error {
			if strings.TrimSpace(line) == "" {
				return nil
			}
			return c.put("items", json.RawMessage(line))
		}
	case strings.HasSuffix(mediaType, "json"):
		items.byLine, items.take = false, func(text string) (err error) {
			var members []json.RawMessage
			_ = json.Unmarshal([]byte(text), &members) // only an array has items
			for _, member := range members {
				err = cmp.Or(err, c.put("items", member))
			}
			return err
		}
	default:
		return nil
	}
	return items
}

// An event is a server-sent event that is being read.
type event struct {
	call     *call
	name, id string
	// data has a line break after each of its lines.
	data []byte
}

func (e *event) addLine(line string) error {
	field, value, _ := strings.Cut(line, ":")
	value = strings.TrimPrefix(value, " ")
	switch {
	case field == "event":
		e.name = value
	case field == "id":
		e.id = value
	case field == "data":
		e.data = fmt.Appendln(e.data, value)
		if len(e.data) > limit.Value {
			return mesh.Errorf(mesh.ResourceExhausted, "an event is over the limit of %d MiB", limit.Value>>20)
		}
	case line == "" && e.data == nil:
		e.name = "" // an event with no data is dropped, and its name with it
	case line == "":
		data := strings.TrimSuffix(string(e.data), "\n")
		record := map[string]any{"event": cmp.Or(e.name, "message"), "id": e.id, "data": data}
		if json.Valid([]byte(data)) {
			record["json"] = json.RawMessage(data)
		}
		e.name, e.data = "", nil
		return e.call.put("items", record)
	}
	return nil
}
