package httpapi

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// A download makes one output the body of the answer.
type download struct {
	w    http.ResponseWriter
	port mesh.Port
	// held is the value of a unary port, which waits for the call's status.
	held  *mesh.Chunk
	tally *door.Tally
	// out is nil until a stream's first value.
	out  *door.Outflow
	lost func()
	// byLine says that each value is a line of JSON.
	byLine bool
}

// newDownload takes a nil schema for a durable call, whose events bring it.
func newDownload(w http.ResponseWriter, r *http.Request, caller *door.Caller, output string, schema *mesh.Schema) (*download, error) {
	if !r.ProtoAtLeast(1, 1) {
		return nil, door.WithStatus(http.StatusHTTPVersionNotSupported,
			door.Refuse(mesh.FailedPrecondition, "a download needs HTTP/1.1, also from a proxy: in HTTP/1.0 a cut body looks complete"))
	}
	d := &download{w: w, port: mesh.Port{Name: output}, tally: caller.NewTally(r.Context()), lost: func() {}}
	return d, d.findPort(schema)
}

func (d *download) findPort(schema *mesh.Schema) error {
	if schema == nil {
		return nil
	}
	port, known := door.PortNamed(schema.Outputs, d.port.Name)
	if !known {
		outputsOnly := mesh.Schema{Name: schema.Name, Outputs: schema.Outputs}
		return mesh.Errorf(mesh.InvalidArgument, "%s", mesh.ErrorOf(outputsOnly.Accepts(nil, []string{d.port.Name})).Message)
	}
	d.port, d.byLine = port, !port.Unary && isStructured(port.Type)
	return nil
}

func isStructured(mediaType string) bool {
	kind := portjson.KindOf(mediaType)
	return kind == portjson.JSON || kind == portjson.Coded
}

// discardOthers spares a live call the outputs that nobody reads.
func (d *download) discardOthers(a *mesh.Action) {
	d.lost = a.Cancel
	for _, port := range a.Schema().Outputs {
		if port.Name != d.port.Name {
			a.Output(port.Name).Discard()
		}
	}
}

// add is a [door.Sink].
func (d *download) add(event dispatcher.Event) error {
	switch {
	case event.Kind == dispatcher.EventAttempt && d.out != nil:
		return mesh.Errorf(mesh.Aborted, "the call has begun again on another worker")
	case event.Kind == dispatcher.EventAttempt:
		d.held = nil
		d.tally.Reset()
		return d.findPort(event.Schema)
	case event.Kind != dispatcher.EventValue || event.Port != d.port.Name:
		return nil
	case d.port.Unary:
		d.held = &event.Chunk
		return d.tally.Add(len(event.Chunk.Data))
	case d.byLine:
		line, err := door.ValueOf(event)
		if err != nil {
			return err
		}
		return d.write("application/x-ndjson", line, portjson.Verbatim([]byte("\n")))
	case d.port.Lines:
		return d.write(event.Chunk.Type, portjson.Verbatim(event.Chunk.Data, []byte("\n")))
	}
	return d.write(event.Chunk.Type, portjson.Verbatim(event.Chunk.Data))
}

func (d *download) write(mediaType string, parts ...portjson.Writer) error {
	if d.out == nil {
		d.setType(mediaType)
		d.out = door.NewOutflow(d.w, "", d.lost)
	}
	return d.out.Stream(parts...)
}

func (d *download) setType(mediaType string) {
	if mediaType == "" || strings.Contains(mediaType, "*") {
		mediaType = mesh.TypeBytes
	} else if portjson.KindOf(mediaType) == portjson.Text && !strings.Contains(mediaType, "charset") {
		mediaType += "; charset=utf-8"
	}
	d.w.Header().Set("Content-Type", mediaType)
	d.w.Header().Set("Content-Security-Policy", "sandbox") // an output must not run as a page of the gateway
}

// finish ends the answer. Once that has begun, a failure can only break it off.
func (d *download) finish(status error) error {
	switch {
	case d.out != nil:
		d.out.Close()
		if status != nil {
			panic(http.ErrAbortHandler)
		}
	case status != nil:
	case d.held != nil:
		d.setType(d.held.Type)
		d.w.Header().Set("Content-Length", strconv.Itoa(len(d.held.Data)))
		_, _ = d.w.Write(d.held.Data) // the client may have left
	default:
		d.w.WriteHeader(http.StatusNoContent)
	}
	return status
}
