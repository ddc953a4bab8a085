package a11wire

import (
	"fmt"
	"strings"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// TypeStatus is the media type of a chunk whose data is a status.
	TypeStatus     = "application/x-a11-status"
	closeAttribute = "a11-close"
	// maxStatus leaves room for the longest error of the mesh, with its details.
	maxStatus = limit.ErrorMessage + 2*limit.Headers
)

// A Kind is what a chunk means to its node.
type Kind int

// The kinds of chunks.
const (
	Value Kind = iota
	// Null takes a number in its node, but is no value.
	Null
	// Status is the value of a status node, and aborts any other.
	Status
	// Marker closes its node with a status, and has no number.
	Marker
)

// Kind returns what c means.
func (c *Chunk) Kind() Kind {
	base, _, _ := strings.Cut(c.Type, ";")
	_, closes := c.Attributes[closeAttribute]
	base = strings.ToLower(strings.TrimSpace(base))
	switch {
	case base == TypeStatus && closes:
		return Marker
	case base == TypeStatus:
		return Status
	case base == mesh.TypeBytes && len(c.Data) == 0 && c.Ref == "":
		return Null
	}
	return Value
}

// NullFinal returns the fragment that ends a node after count others.
func NullFinal(node string, count uint32) Fragment {
	return Fragment{Node: node, Chunk: Chunk{Type: mesh.TypeBytes}, Seq: &count}
}

// StatusFragment returns the value of a status node, or the abort of another.
func StatusFragment(node string, status error) Fragment {
	return Fragment{Node: node, Chunk: Chunk{Type: TypeStatus, Data: EncodeStatus(status)}, Seq: new(uint32)}
}

// CloseMarker returns the fragment that closes a node in good order.
func CloseMarker(node string) Fragment {
	marker := StatusFragment(node, nil)
	marker.Chunk.Attributes = map[string]string{closeAttribute: "1"}
	return marker
}

// EncodeStatus returns the record of a status, which is OK for nil.
func EncodeStatus(status error) []byte {
	var fields mesh.Error
	if status != nil {
		fields = *mesh.ErrorOf(status)
	}
	return write(func(e encoder) {
		e.integer(int64(fields.Code))
		e.text(fields.Message)
		e.arrayLen(min(len(fields.Details), 1))
		if len(fields.Details) > 0 {
			e.pairs(fields.Details, e.text)
		}
	})
}

// DecodeStatus reads the record of a status, and returns nil for OK. Its details
// are merged into one set of texts.
func DecodeStatus(data []byte) (*mesh.Error, error) {
	if len(data) > maxStatus {
		return nil, fmt.Errorf("a status of %d bytes is over the limit of %d", len(data), maxStatus)
	}
	status := new(mesh.Error)
	err := read(data, "status", func(d *decoder) {
		status.Code, status.Message = mesh.Code(d.integer(int64(mesh.Unauthenticated))), d.text()
		if !d.null() {
			status.Details = readDetails(d)
		}
	})
	if err != nil || status.Code == mesh.OK {
		return nil, err
	}
	return status, nil
}

func readDetails(d *decoder) (details map[string]string) {
	for range d.arrayLen("detail", limit.Pairs) {
		for range d.mapLen() {
			name, value := d.text(), field(d, "a value", func(byte) bool { return true }, d.values.DecodeInterfaceLoose)
			if details == nil {
				details = map[string]string{}
			}
			details[name] = fmt.Sprint(value)
		}
	}
	return details
}
