package invoke

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// NoLimit is the Limit of a [Result] that takes outputs of any size.
const NoLimit = math.MaxInt64

// ErrTooLarge says that a [Result] is over its limit. Each caller words that for
// its own users, who have different ways around it.
var ErrTooLarge = errors.New("the outputs are over the limit")

// blockBytes is the largest block of a result. Blocks are never copied to grow.
const blockBytes = 256 << 10

// A Result gathers outputs as JSON. Its methods are safe for concurrent use.
type Result struct {
	// Limit bounds the bytes of all values together, with a separator for each.
	Limit int64

	// Reserve, if set, is asked before each block of memory is allocated.
	Reserve func(size int) error

	mu     sync.Mutex
	size   int64
	values map[string][][]byte // by output, in blocks, separated by commas
}

// Add appends a value to an output. Its error is [ErrTooLarge] or that of Reserve,
// after which the result is of no use, or says why the value has no form in JSON.
func (r *Result) Add(output string, chunk mesh.Chunk) error {
	write, err := portjson.WriterOf(chunk)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.values == nil {
		r.values = map[string][][]byte{}
	}
	w := outputWriter{r, output}
	if r.values[output] == nil {
		r.size += int64(len(","))
	} else if _, err := w.Write([]byte(",")); err != nil {
		return err
	}
	return write(w)
}

// An outputWriter appends to the blocks of an output. It needs the lock.
type outputWriter struct {
	*Result
	output string
}

func (w outputWriter) Write(data []byte) (int, error) {
	w.size += int64(len(data))
	if w.size > w.Limit {
		return 0, ErrTooLarge
	}
	blocks := w.values[w.output]
	for rest := data; len(rest) > 0; {
		if len(blocks) == 0 || len(blocks[len(blocks)-1]) == cap(blocks[len(blocks)-1]) {
			size := len(rest)
			if len(blocks) > 0 {
				size = max(size, 2*len(blocks[len(blocks)-1]))
			}
			size = min(size, blockBytes)
			if w.Reserve != nil {
				if err := w.Reserve(size); err != nil {
					return 0, err
				}
			}
			blocks = append(blocks, make([]byte, 0, size))
		}
		last := &blocks[len(blocks)-1]
		fits := min(len(rest), cap(*last)-len(*last))
		*last, rest = append(*last, rest[:fits]...), rest[fits:]
	}
	w.values[w.output] = blocks
	return len(data), nil
}

// Count counts bytes that are gathered elsewhere against the limit.
func (r *Result) Count(size int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.size += int64(size)
	if r.size > r.Limit {
		return ErrTooLarge
	}
	return nil
}

// Reset empties the result, for a new attempt of the call.
func (r *Result) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.values, r.size = nil, 0
}

// JSON returns an array for a stream. For a unary output it returns the value, or
// nil if there was none.
func (r *Result) JSON(output mesh.Port) json.RawMessage { return slices.Concat(r.Pieces(output)...) }

// Pieces is [Result.JSON] with no copy.
func (r *Result) Pieces(output mesh.Port) [][]byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	if output.Unary {
		return r.values[output.Name]
	}
	return slices.Concat([][]byte{[]byte("[")}, r.values[output.Name], [][]byte{[]byte("]")})
}
