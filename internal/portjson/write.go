package portjson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/mesh"
)

// pieceBytes is how much of a large value is converted at a time. Base64 needs a multiple of 3.
const pieceBytes = 12 << 10

var quote = []byte(`"`)

// A Writer writes JSON to w.
type Writer = func(w io.Writer) error

// WriterOf is [Value] with no whole copy of a large value. The error says why the
// chunk has no form in JSON.
func WriterOf(chunk mesh.Chunk) (Writer, error) {
	if data := chunk.Data; len(data) > pieceBytes {
		switch kind := KindOf(chunk.Type); {
		case kind == Text:
			return func(w io.Writer) error { return WriteString(w, data) }, nil
		case kind == Bytes || kind == Any:
			return func(w io.Writer) error { return WriteBase64(w, data) }, nil
		case kind == JSON && !bytes.ContainsAny(data, "\r\n") && json.Valid(data):
			return Verbatim(data), nil
		}
	}
	value, err := Value(chunk)
	return Verbatim(value), err
}

// Verbatim returns the writer of JSON that is in pieces.
func Verbatim(pieces ...[]byte) Writer {
	return func(w io.Writer) error {
		for _, piece := range pieces {
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
		return nil
	}
}

// WriteString writes texts as one JSON string. A character may span two of them.
func WriteString(w io.Writer, texts ...[]byte) error {
	if len(texts) == 1 && isPlain(texts[0]) {
		return Verbatim(quote, texts[0], quote)(w)
	}
	if _, err := w.Write(quote); err != nil {
		return err
	}
	var escaped bytes.Buffer
	encoder := json.NewEncoder(&escaped)
	encoder.SetEscapeHTML(false)
	escape := func(text []byte) error {
		escaped.Reset()
		_ = encoder.Encode(string(text)) // a string can be written
		_, err := w.Write(escaped.Bytes()[len(`"`) : escaped.Len()-len("\"\n")])
		return err
	}
	var pending []byte
	for _, text := range texts {
		for piece := range slices.Chunk(text, pieceBytes) {
			pending = append(pending, piece...)
			whole := wholeCharacters(pending)
			if err := escape(pending[:whole]); err != nil {
				return err
			}
			pending = append(pending[:0], pending[whole:]...)
		}
	}
	if err := escape(pending); err != nil {
		return err
	}
	_, err := w.Write(quote)
	return err
}

// wholeCharacters returns the length of text without a last character that is cut.
func wholeCharacters(text []byte) int {
	for at := len(text) - 1; at >= max(len(text)-utf8.UTFMax, 0); at-- {
		if utf8.RuneStart(text[at]) && !utf8.FullRune(text[at:]) {
			return at
		}
	}
	return len(text)
}

// WriteBase64 writes data as a JSON string in base64.
func WriteBase64(w io.Writer, data []byte) error {
	encoded := []byte{'"'}
	for piece := range slices.Chunk(data, pieceBytes) {
		encoded = base64.StdEncoding.AppendEncode(encoded, piece)
		if _, err := w.Write(encoded); err != nil {
			return err
		}
		encoded = encoded[:0]
	}
	_, err := w.Write(append(encoded, '"'))
	return err
}
