// Package child holds what the tools that run as processes have in common.
package child

import (
	"bytes"
	"cmp"
	"strings"
	"sync"

	"github.com/actionmesh/actionmesh/mesh"
)

// tailBytes is how much of a process's standard error an error message quotes,
// and the length at which a line of it is cut in two.
const tailBytes = 8 << 10

// A Stderr hands each line written to it to Line, and remembers the last ones.
// A carriage return ends a line too, as in the progress of curl or ffmpeg.
type Stderr struct {
	Line func(string)
	// Aside, if set, marks the lines that go to Line but are not remembered.
	Aside string

	mu            sync.Mutex
	partial, tail []byte
}

func (s *Stderr) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for rest := data; len(rest) > 0; {
		end := bytes.IndexAny(rest, "\r\n") + 1
		piece := rest[:cmp.Or(end, len(rest))]
		s.partial, rest = append(s.partial, piece...), rest[len(piece):]
		if end > 0 || len(s.partial) >= tailBytes {
			s.flush()
		}
	}
	return len(data), nil
}

func (s *Stderr) flush() {
	line := strings.TrimRight(string(s.partial), "\r\n")
	if s.Aside != "" && strings.Contains(line, s.Aside) {
		line = strings.Replace(line, s.Aside, "", 1)
	} else {
		s.tail = append(s.tail, s.partial...)
		s.tail = s.tail[max(0, len(s.tail)-tailBytes):]
	}
	if line != "" {
		s.Line(line)
	}
	s.partial = s.partial[:0]
}

// Tail ends the current line, and returns and forgets the last lines. If there
// are any they follow a colon, to end an error message.
func (s *Stderr) Tail() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flush()
	tail := strings.TrimSpace(strings.ToValidUTF8(string(s.tail), "?"))
	s.tail = nil
	if tail == "" {
		return ""
	}
	return ":\n" + tail
}

// CodeNamed returns the code with a canonical name, or else UNKNOWN and false.
func CodeNamed(name string) (mesh.Code, bool) {
	for code := mesh.OK; code <= mesh.Unauthenticated; code++ {
		if strings.EqualFold(code.String(), name) {
			return code, true
		}
	}
	return mesh.Unknown, false
}
