package openai

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func chunkWith(content string) []byte {
	return []byte(`{"id":"x","choices":[{"delta":{"content": ` + content + `},"finish_reason":null}]}`)
}

func TestAFrameReadsWhatAParserWould(t *testing.T) {
	known := frameOf(chunkWith(`"first"`), []byte(`"first"`))
	pieces := rapid.SampledFrom([]string{`"`, `\`, `\"`, `\u00e9`, "é", "a", " ", ",", `","tool_calls":"`, `"},"finish_reason":"stop","x":{"y":"`})
	rapid.Check(t, func(r *rapid.T) {
		content := `"` + strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(r, "pieces"), "") + `"`
		var want string
		isString := json.Unmarshal([]byte(content), &want) == nil
		if text, ok := known.content(chunkWith(content)); ok != isString || string(text) != want {
			r.Fatalf("%s is read as %q, %v", content, text, ok)
		}
	})
}

func TestAChunkWithTwoContentsHasNoFrame(t *testing.T) {
	chunk := []byte(`{"extra":{"content":"a"},"choices":[{"delta":{"content":"a"}}]}`)
	_, ok := frameOf(chunk, []byte(`"a"`)).content(chunk)
	check.True(t, !ok, "the frame may be that of the wrong member")
}
