package input

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/tiktoken-go/tokenizer/codec"
	"pgregory.net/rapid"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func tokens(size, overlap int) Chunking { return Chunking{size, overlap, "tiktoken", "cl100k_base"} }

func chunksOf(t *testing.T, text string, chunking Chunking) (chunks []string, _ error) {
	f := File{Path: filepath.Join(t.TempDir(), "a.txt"), Chunking: chunking}
	check.OK(t, os.WriteFile(f.Path, []byte(text), 0o666))
	err := f.Read(func(record string, _ int) error {
		check.True(t, utf8.ValidString(record), "%q", record)
		chunks = append(chunks, gjson.Get(record, "content").Str)
		return nil
	})
	return chunks, err
}

func TestChunksOfTokensOverlap(t *testing.T) {
	got, err := chunksOf(t, "one two three four five", tokens(3, 1))
	check.OK(t, err)
	check.Equal(t, got, []string{"one two three", " three four five", " five"})
}

func TestALongTextHasTheTokensOfTheWhole(t *testing.T) {
	text := strings.Repeat("It's 12345 apples,  isn't it?\n\n  Zoë says so. ", 300)
	_, whole, err := codec.NewCl100kBase().Encode(text)
	check.OK(t, err)
	var want []string
	for chunk := range slices.Chunk(whole, 1000) {
		want = append(want, strings.Join(chunk, ""))
	}
	got, err := chunksOf(t, text, tokens(1000, 0))
	check.OK(t, err)
	check.Equal(t, got, want)
}

func TestChunksLoseNoCharacter(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		text := rapid.StringMatching(`[a1.é語🦦]{1,60}`).Draw(rt, "text")
		chunks, err := chunksOf(t, text, tokens(rapid.IntRange(1, 50).Draw(rt, "size"), 0))
		if err != nil || strings.Join(chunks, "") != text {
			rt.Fatalf("%q, %v", chunks, err)
		}
	})
}

func TestAWordLongerThanAPassageIsKept(t *testing.T) {
	text := strings.Repeat("語", passageBytes/3+5)
	chunks, err := chunksOf(t, text, tokens(100, 0))
	check.OK(t, err)
	check.Equal(t, strings.Join(chunks, ""), text)
}

func TestTextsThatCannotBeCut(t *testing.T) {
	for want, chunking := range map[string]Chunking{
		"less than its chunk_size":  tokens(5, 5),
		"not tiktoken or chars":     {5, 0, "spacy", ""},
		"only cl100k_base":          {5, 0, "tiktoken", "gpt2"},
		":2: the text is not UTF-8": tokens(5, 0),
	} {
		_, err := chunksOf(t, "a\nZo\xeb", chunking)
		check.Contains(t, fmt.Sprint(err), "a.txt", want)
	}
}
