package door

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/actionmesh/actionmesh/gateway/internal/budget"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// firstBuffer is the most that is allocated for a body of which nothing has come.
	firstBuffer = 16 << 10
	// bufferGrowth trades copying against memory that is held for data yet to come.
	bufferGrowth = 4
)

// A Memory is what one request holds of the gateway's budget. Inputs and outputs
// have separate parts of it, so that a call that has been read can always answer.
// The zero Memory has no bound.
type Memory struct{ Input, Output *budget.Account }

type memoryKey struct{}

// MemoryOf returns the memory of the request that [Caller.Admit] gave ctx.
func MemoryOf(ctx context.Context) Memory {
	memory, _ := ctx.Value(memoryKey{}).(Memory)
	return memory
}

func (c *Core) openBudgets() {
	patience := min(limit.GatewayMemoryWait, c.Limits.Idle)
	outputs := c.Limits.Memory / 3
	c.inputs, c.outputs = budget.New(c.Limits.Memory-outputs, patience), budget.New(outputs, patience)
}

// NoRoom words the error of an account for a client. started says that a handler may have run.
func NoRoom(err error, started bool) error {
	if !errors.Is(err, budget.ErrFull) {
		return err
	}
	return tryLater("the gateway's memory for requests and results is in use; try again later", started)
}

func tryLater(message string, started bool) error {
	return &mesh.Error{Code: mesh.ResourceExhausted, Message: message, NotStarted: !started, Details: map[string]string{"retry_after": "1s"}}
}

// ReadBody returns the body of a request, or refuses one that is over the limit.
// It reads only while there is room, and the request then holds twice the body's
// size: once for itself, and once for the values that are decoded from it.
func (c *Core) ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > c.Limits.Body {
		return nil, TooLarge(c.Limits.Body)
	}
	most := r.ContentLength
	if most <= 0 && r.Body != http.NoBody {
		most = c.Limits.Body
	}
	account := MemoryOf(r.Context()).Input
	from := http.MaxBytesReader(w, r.Body, most)
	drop := func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now()) } // not every ResponseWriter has one
	var body []byte
	for ended := false; !ended; {
		if len(body) == cap(body) {
			size := nextBuffer(int64(len(body)), most+1) // the last byte shows the end
			if err := account.Reserve(r.Context(), size-int64(len(body)), 2*most-size+envelopeCost(most)); err != nil {
				return nil, NoRoom(err, false)
			}
			body = append(make([]byte, 0, size), body...)
		}
		done := account.AwaitClient(drop)
		count, err := fill(from, body[len(body):min(len(body)+writeStep, cap(body))])
		done()
		body, ended = body[:len(body)+count], err == io.EOF
		if _, over := errors.AsType[*http.MaxBytesError](err); over {
			return nil, TooLarge(c.Limits.Body)
		} else if err != nil && !ended {
			return nil, Refuse(mesh.InvalidArgument, "the body was cut short: %v", err)
		}
	}
	return body, NoRoom(account.Reserve(r.Context(), int64(len(body)), 0), false)
}

// nextBuffer returns the next size above full, in a series that ends at last.
func nextBuffer(full, last int64) int64 {
	for last > firstBuffer && last/bufferGrowth > full {
		last /= bufferGrowth
	}
	return last
}

// fill is [io.ReadFull], except that it tells a clean end from a body that was cut.
func fill(from io.Reader, into []byte) (filled int, err error) {
	for filled < len(into) && err == nil {
		var count int
		count, err = from.Read(into[filled:])
		filled += count
	}
	return filled, err
}
