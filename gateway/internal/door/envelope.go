package door

import (
	"context"
	"net/http"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// What an SDK holds for each value and each byte of a message that it decodes.
const (
	sdkValueCost = 128
	sdkByteCost  = 4
)

// A Cut is a part of a body, which is a slice of it, and the JSON that stands in for it.
type Cut struct {
	Part    []byte
	StandIn string
}

// envelopeCost is the most that [Envelope] reserves for a body of size bytes.
func envelopeCost(size int64) int64 {
	return min(size, limit.GatewayEnvelope)*sdkByteCost + min(size/2, limit.GatewayEnvelopeValues)*sdkValueCost
}

// Envelope returns a body without its payload, for a protocol's SDK, which copies
// what it reads many times. cuts are in the order of the body. An envelope that
// is still large is refused.
func Envelope(ctx context.Context, body []byte, cuts ...Cut) ([]byte, error) {
	size := len(body)
	for _, cut := range cuts {
		size += len(cut.StandIn) - len(cut.Part)
	}
	if size > limit.GatewayEnvelope {
		return nil, envelopeTooLarge()
	}
	envelope, next := make([]byte, 0, size), 0
	for _, cut := range cuts {
		start := cap(body) - cap(cut.Part)
		envelope = append(envelope, body[next:start]...)
		envelope = append(envelope, cut.StandIn...)
		next = start + len(cut.Part)
	}
	envelope = append(envelope, body[next:]...)
	values := portjson.Count(envelope)
	if values > limit.GatewayEnvelopeValues {
		return nil, envelopeTooLarge()
	}
	err := MemoryOf(ctx).Input.Reserve(ctx, int64(size*sdkByteCost+values*sdkValueCost), 0)
	return envelope, NoRoom(err, false)
}

func envelopeTooLarge() error {
	return WithStatus(http.StatusRequestEntityTooLarge, Refuse(mesh.ResourceExhausted,
		"beside its arguments, the request is over the limit of %d bytes, or of %d JSON values", limit.GatewayEnvelope, limit.GatewayEnvelopeValues))
}
