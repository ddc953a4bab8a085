// Package recording reads, for tests, recorded connections of A11's own client
// and server. They are outside data: without them, a test is skipped.
package recording

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

const largeSize = 307200

// A Frame is one WebSocket message, or the closing of the socket.
type Frame struct {
	// Dir is "c2s" or "s2c", and empty for the closing.
	Dir string
	// Data is the packet, and Packet what its trailer says.
	Data   []byte
	Packet struct {
		ID    uint64
		Index int
	}
	// Message describes what the packet completes, if anything.
	Message json.RawMessage
	Close   struct{ Code int } `json:"ws_close"`

	Hex, SHA256 string
	Length      int
	Trailer     string `json:"trailer_hex"`
	Assembled   *struct {
		Prefix string `json:"prefix_hex"`
		Suffix string `json:"suffix_hex"`
	}
}

// File returns the content of a file that lies with the recordings.
func File(t *testing.T, name string) []byte {
	data, err := os.ReadFile(check.Shared(t, "vectors/a11/"+name))
	check.OK(t, err)
	return data
}

// Each runs test on the frames of each recording.
func Each(t *testing.T, test func(t *testing.T, frames []Frame)) {
	paths, _ := filepath.Glob(filepath.Join(check.Shared(t, "vectors/a11"), "transcript_*.json"))
	check.True(t, len(paths) > 0, "there are no recordings")
	for _, path := range paths {
		var recorded struct {
			Scenario string
			Frames   []Frame
		}
		check.OK(t, json.Unmarshal(File(t, filepath.Base(path)), &recorded))
		for i := range recorded.Frames {
			if f := &recorded.Frames[i]; f.Assembled != nil {
				fillPieces(t, recorded.Frames, f)
			} else if f.Hex != "" {
				f.Data = unhex(t, f.Hex)
			}
		}
		t.Run(recorded.Scenario, func(t *testing.T) { test(t, recorded.Frames) })
	}
}

// fillPieces rebuilds the packets of the large message that last completes.
func fillPieces(t *testing.T, frames []Frame, last *Frame) {
	message := unhex(t, last.Assembled.Prefix)
	for i := range largeSize {
		message = append(message, byte(i%251))
	}
	message = append(message, unhex(t, last.Assembled.Suffix)...)
	for i := range frames {
		if f := &frames[i]; f.Dir == last.Dir && f.Packet.ID == last.Packet.ID {
			trailer := unhex(t, f.Trailer)
			size := f.Length - len(trailer)
			f.Data, message = append(message[:size:size], trailer...), message[size:]
			sum := sha256.Sum256(f.Data)
			check.Equal(t, hex.EncodeToString(sum[:]), f.SHA256)
		}
	}
}

func unhex(t *testing.T, text string) []byte {
	data, err := hex.DecodeString(text)
	check.OK(t, err)
	return data
}
