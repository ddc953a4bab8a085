package openai

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

var errTooLarge = mesh.Errorf(mesh.OutOfRange, "the model server has sent a value over the limit of %d MiB", limit.Value>>20)

// events yields the data of each server-sent event, which lasts until the next. An event
// that the stream's end has cut is dropped.
func events(from io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		lines := bufio.NewScanner(from)
		lines.Buffer(nil, limit.Value)
		var data []byte
		for lines.Scan() && len(data) <= limit.Value {
			line := lines.Bytes()
			if value, ok := bytes.CutPrefix(line, []byte("data:")); ok {
				data = append(append(data, value...), '\n')
			}
			if len(line) > 0 {
				continue
			}
			if event := bytes.TrimSpace(data); len(event) > 0 && !yield(event, nil) {
				return
			}
			data = data[:0]
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) || len(data) > limit.Value {
			yield(nil, errTooLarge)
		} else if err != nil {
			yield(nil, err)
		}
	}
}
