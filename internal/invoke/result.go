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

// A Result gathers outputs as JSON. Its methods are safe for concurrent use.
type Result struct {
	// Limit bounds the bytes of all values together, with a separator for each.
	Limit int64

	mu     sync.Mutex
	size   int64
	values map[string][]byte // by output, separated by commas
}

// Add appends a value to an output. Its error is [ErrTooLarge], or says why the
// value has no form in JSON.
func (r *Result) Add(output string, chunk mesh.Chunk) error {
	value, err := portjson.Value(chunk)
	if err != nil {
		return err
	}
	if err := r.Count(len(value) + len(",")); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.values == nil {
		r.values = map[string][]byte{}
	}
	if earlier := r.values[output]; earlier != nil {
		value = append(append(earlier, ','), value...)
	}
	r.values[output] = value
	return nil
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
func (r *Result) JSON(output mesh.Port) json.RawMessage {
	r.mu.Lock()
	defer r.mu.Unlock()
	if output.Unary {
		return r.values[output.Name]
	}
	return slices.Concat([]byte("["), r.values[output.Name], []byte("]"))
}
