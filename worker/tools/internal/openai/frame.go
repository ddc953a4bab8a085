package openai

import (
	"bytes"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/portjson"
)

var contentKey = []byte(`"content":`)

// A frame is the text of a chunk before and after its content. Most chunks differ from the
// last in nothing else, and parsing them would be much of the cost of a token.
type frame struct{ before, after []byte }

// frameOf takes a chunk that has nothing to say but its content, which is the JSON string
// quoted. The frame is empty unless it is certain where that stands.
func frameOf(chunk, quoted []byte) frame {
	before, rest, _ := bytes.Cut(chunk, contentKey)
	after, found := bytes.CutPrefix(bytes.TrimLeft(rest, " "), quoted)
	if !found || bytes.Contains(after, contentKey) {
		return frame{}
	}
	return frame{slices.Concat(before, contentKey), bytes.Clone(after)}
}

// content returns that of a chunk, if it has this frame.
func (f frame) content(chunk []byte) (text []byte, ok bool) {
	rest, begins := bytes.CutPrefix(chunk, f.before)
	quoted, ends := bytes.CutSuffix(rest, f.after)
	quoted = bytes.TrimSpace(quoted)
	if !begins || !ends || f.before == nil || !bytes.HasPrefix(quoted, []byte(`"`)) || !gjson.ValidBytes(quoted) {
		return nil, false
	}
	return portjson.Unquote(quoted), true
}
