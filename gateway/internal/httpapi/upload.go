package httpapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/invoke"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portfile"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// An upload is a raw body, which is read as the command line reads a file.
type upload struct {
	// port has the media type that the values get.
	port mesh.Port
	body io.Reader
}

func (q *request) readUpload(r *http.Request, readBody func() ([]byte, error)) error {
	port, err := q.entry.Input(q.query.Get("upload"))
	if err != nil {
		return err
	}
	port.Type = uploadType(port, r.Header.Get("Content-Type"))
	q.inputs[port.Name] = nil
	if !port.Unary {
		q.upload = &upload{port, &uncut{body: r.Body}}
		return nil
	}
	body, err := readBody()
	if err != nil {
		return err
	}
	if chunk, plain, err := plainUpload(q.entry, port, body); plain {
		q.inputs[port.Name] = []mesh.Chunk{chunk}
		return err
	}
	err = (&upload{port, bytes.NewReader(body)}).values(func(chunk mesh.Chunk) error {
		q.inputs[port.Name] = append(q.inputs[port.Name], chunk)
		return nil
	})
	if err != nil {
		return q.entry.BadInput(port.Name, err)
	}
	return nil
}

// plainUpload spares the copies of reading a body as a file. plain is false for one
// that has a byte-order mark or is malformed, which that reading deals with.
func plainUpload(entry *door.Entry, port mesh.Port, body []byte) (_ mesh.Chunk, plain bool, _ error) {
	switch kind := portjson.KindOf(port.Type); {
	case port.Type == portfile.Untyped || len(body) > limit.Value:
		return mesh.Chunk{}, false, nil
	case kind == portjson.Bytes || kind == portjson.Any:
	case !utf8.Valid(body) || bytes.HasPrefix(body, []byte("\ufeff")):
		return mesh.Chunk{}, false, nil
	case kind == portjson.Text:
	case !json.Valid(body):
		return mesh.Chunk{}, false, nil
	default:
		chunk, err := entry.DecodeValue(port, body)
		return chunk, true, err
	}
	return mesh.Chunk{Type: port.Type, Data: body}, true, nil
}

// uploadType is the port's type or, where that has a wildcard, the body's. A
// piece of a text or of JSON is neither, and a form is what curl calls anything.
func uploadType(port mesh.Port, sent string) string {
	switch {
	case !strings.Contains(port.Type, "*"):
		return port.Type
	case sent != "" && !strings.HasPrefix(sent, "application/x-www-form-urlencoded") && (port.Unary || portjson.KindOf(sent) == portjson.Bytes):
		return sent
	case port.Type == mesh.TypeAny:
		return mesh.TypeBytes
	}
	return port.Type
}

func (u *upload) values(put func(mesh.Chunk) error) error {
	return portfile.File{Name: "the body", Reader: u.body}.Values(u.port, func(chunk mesh.Chunk) error {
		chunk.Type = u.port.Type
		return put(chunk)
	})
}

// start feeds the body to a while the answer is written. A body that is cut
// aborts the input, which fails the call.
func (u *upload) start(w http.ResponseWriter, r *http.Request, a *mesh.Action) (stop func()) {
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
	if r.ProtoMajor == 1 {
		w.Header().Set("Connection", "close") // a call may end with its body unread
		if r.ProtoAtLeast(1, 1) && strings.EqualFold(r.Header.Get("Expect"), "100-continue") {
			w.WriteHeader(http.StatusContinue) // an answer that begins first would stop the upload
		}
	}
	var feeding sync.WaitGroup
	feeding.Go(func() { invoke.Stream(r.Context(), a.Input(u.port.Name), u.values) })
	return func() {
		a.Cancel()
		_ = r.Body.Close()
		feeding.Wait()
	}
}

// uncut gives a body that stops early a lasting error of its own. Readers further
// on take io.ErrUnexpectedEOF for a short last piece.
type uncut struct {
	body io.Reader
	err  error
}

func (u *uncut) Read(into []byte) (count int, _ error) {
	if u.err == nil {
		if count, u.err = u.body.Read(into); u.err != nil && u.err != io.EOF {
			u.err = fmt.Errorf("the body was cut short: %w", u.err)
		}
	}
	return count, u.err
}

// evenPieces fills every buffer, so that the same body gives the same values
// however the network divides it.
type evenPieces struct{ io.Reader }

func (e evenPieces) Read(into []byte) (int, error) {
	count, err := io.ReadFull(e.Reader, into)
	if err == io.ErrUnexpectedEOF {
		err = io.EOF
	}
	return count, err
}
