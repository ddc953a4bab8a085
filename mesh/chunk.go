package mesh

import (
	"time"

	"github.com/actionmesh/actionmesh/internal/queue"
)

// The media types that the mesh encodes by itself.
const (
	TypeText    = "text/plain"
	TypeBytes   = "application/octet-stream"
	TypeJSON    = "application/json"
	TypeMsgpack = "application/x-msgpack"
	// TypeAny is the type of a port that takes chunks of any media type.
	TypeAny = "*/*"
)

// A Chunk is one value on a port. Empty data is a value like any other.
type Chunk struct {
	// Type is the media type. If empty, it is that of the port.
	Type string
	Data []byte
	// Attributes and Time are optional, and travel with the value.
	Attributes map[string]string
	Time       time.Time
}

// Text returns a text/plain chunk.
func Text(text string) Chunk { return Chunk{Type: TypeText, Data: []byte(text)} }

func chunkOf(value queue.Segment) Chunk {
	chunk := Chunk{Type: value.Type, Data: value.Data}
	if value.Meta != nil {
		chunk.Attributes, chunk.Time = value.Meta.Attributes, value.Meta.Time
	}
	return chunk
}
