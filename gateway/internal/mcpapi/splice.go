package mcpapi

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"sync"

	"github.com/actionmesh/actionmesh/internal/portjson"
)

const (
	// spliceBytes is the size of a result above which it bypasses the SDK.
	spliceBytes = 16 << 10
	markBytes   = 18
)

// A splicer keeps large results from the SDK, which would hold ten copies of them.
// The SDK gets a random mark for each, and the splicer writes the value in its place.
type splicer struct {
	http.ResponseWriter

	mu     sync.Mutex
	values map[string]portjson.Writer // by mark, in base64
}

// mark returns the bytes whose base64, as a JSON string, stands for value.
func (s *splicer) mark(value portjson.Writer) []byte {
	mark := make([]byte, markBytes)
	_, _ = rand.Read(mark) // it never fails
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[string]portjson.Writer{}
	}
	s.values[base64.StdEncoding.EncodeToString(mark)] = value
	return mark
}

func (s *splicer) markText(value portjson.Writer) string {
	return base64.StdEncoding.EncodeToString(s.mark(value))
}

func (s *splicer) markJSON(value portjson.Writer) json.RawMessage {
	return json.RawMessage(`"` + s.markText(value) + `"`)
}

// Write takes a whole message of the SDK.
func (s *splicer) Write(message []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	written, quoted := 0, base64.StdEncoding.EncodedLen(markBytes)+len(`""`)
	for at := 0; len(s.values) > 0 && at+quoted <= len(message); at++ {
		if message[at] != '"' {
			continue
		}
		value := s.values[string(message[at+1:at+quoted-1])]
		if value == nil {
			continue
		}
		if _, err := s.ResponseWriter.Write(message[written:at]); err != nil {
			return written, err
		}
		if err := value(s.ResponseWriter); err != nil {
			return at, err
		}
		written = at + quoted
	}
	count, err := s.ResponseWriter.Write(message[written:])
	return written + count, err
}

func (s *splicer) Unwrap() http.ResponseWriter { return s.ResponseWriter }
