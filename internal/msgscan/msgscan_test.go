package msgscan

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// FuzzSize holds Size to the library's own idea of where a value ends.
func FuzzSize(f *testing.F) {
	for _, value := range []any{nil, -1, 300, uint64(1 << 40), 1.5, float32(1), time.Unix(1, 1), strings.Repeat("s", 300), make([]byte, 300),
		make([]any, 20), map[string]any{"a": []any{true, "b"}}} {
		data, _ := msgpack.Marshal(value)
		if size, err := Size(data); err != nil || size != len(data) {
			f.Errorf("%v measures %d of %d bytes: %v", value, size, len(data), err)
		}
		if _, err := Size(data[:len(data)-1]); err == nil {
			f.Errorf("%v passes when it is cut short", value)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if size, err := Size(data); err == nil {
			reader := bytes.NewReader(data)
			if err := msgpack.NewDecoder(reader).Skip(); err != nil || len(data)-reader.Len() != size {
				t.Fatalf("Size says %d, and the decoder %d: %v", size, len(data)-reader.Len(), err)
			}
		}
	})
}
