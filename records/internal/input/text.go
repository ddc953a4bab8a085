package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tiktoken-go/tokenizer/codec"
	"golang.org/x/text/transform"

	"github.com/actionmesh/actionmesh/records/internal/object"
)

// passageBytes bounds the text that is cut into tokens at once, since the time for
// one long word grows with the square of its length.
const passageBytes = 2048

// A Chunking says how a text is cut into records.
type Chunking struct {
	// Size is the length of a chunk, and Overlap how much of it the next one repeats.
	Size, Overlap int
	// Method says what those count: "chars", or with "tiktoken" the tokens of Tokenizer.
	Method, Tokenizer string
}

// splitter returns what cuts a passage into the units that c counts.
func (c Chunking) splitter() (func(string) ([]string, error), error) {
	switch {
	case c.Overlap < 0 || c.Overlap >= c.Size:
		return nil, fmt.Errorf("chunk_config has the overlap %d, which must be from 0 to less than its chunk_size, %d", c.Overlap, c.Size)
	case c.Method == "chars":
		return func(passage string) ([]string, error) { return strings.Split(passage, ""), nil }, nil
	case c.Method != "tiktoken":
		return nil, fmt.Errorf("chunk_config has the split_method %q, which is not tiktoken or chars", c.Method)
	case c.Tokenizer != "cl100k_base":
		return nil, fmt.Errorf("chunk_config has the tokenizer_model %q, and only cl100k_base is built in", c.Tokenizer)
	}
	tokenizer := codec.NewCl100kBase()
	return func(passage string) ([]string, error) {
		_, tokens, err := tokenizer.Encode(passage)
		keepCharactersWhole(tokens)
		return tokens, err
	}, nil
}

// keepCharactersWhole gives a character that spans tokens to the first of them.
func keepCharactersWhole(tokens []string) {
	for i := len(tokens) - 1; i > 0; i-- {
		rest := 0
		for rest < len(tokens[i]) && !utf8.RuneStart(tokens[i][rest]) {
			rest++
		}
		tokens[i-1] += tokens[i][:rest]
		tokens[i] = tokens[i][rest:]
	}
}

// scanPassages is a [bufio.SplitFunc]. It cuts where a word or a number ends, if it
// can, because a token always ends there too.
func scanPassages(data []byte, atEOF bool) (int, []byte, error) {
	switch {
	case len(data) == 0 || len(data) < passageBytes+utf8.UTFMax && !atEOF:
		return 0, nil, nil
	case len(data) <= passageBytes:
		return len(data), data, nil
	}
	end, wordEnd := 0, 0
	for previous := ' '; end < passageBytes; {
		next, size := utf8.DecodeRune(data[end:])
		if unicode.IsLetter(previous) && !unicode.IsLetter(next) || unicode.IsNumber(previous) && !unicode.IsNumber(next) {
			wordEnd = end
		}
		previous, end = next, end+size
	}
	if wordEnd > 0 {
		end = wordEnd
	}
	return end, data[:end], nil
}

// A chunker holds the units of a text from the start of its next chunk on.
type chunker struct {
	File
	visit Visit
	units []string
	line  int
}

func (f File) readChunks(text io.Reader, visit Visit) error {
	split, err := f.Chunking.splitter()
	if err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	passages := bufio.NewScanner(transform.NewReader(text, &lineEnds{dialect: dialect{unquoted: true}}))
	passages.Split(scanPassages)
	c := &chunker{File: f, visit: visit, line: 1}
	for line := 1; passages.Scan(); line += bytes.Count(passages.Bytes(), []byte("\n")) {
		if err := f.checkPassage(passages.Text(), line); err != nil {
			return err
		}
		units, err := split(passages.Text())
		if err != nil {
			return f.at(line, err)
		}
		c.units = append(c.units, units...)
		if len(c.units) > RecordBytes {
			return f.at(c.line, errTooLarge)
		}
		if err := c.emit(f.Chunking.Size); err != nil {
			return err
		}
	}
	return errors.Join(passages.Err(), c.emit(1))
}

func (f File) checkPassage(passage string, line int) error {
	for i, part := range strings.Split(passage, "\n") {
		if !utf8.ValidString(part) || strings.Contains(part, "\x00") {
			return f.at(line+i, errNotUTF8)
		}
	}
	return nil
}

// emit visits chunks for as long as it has the least number of units.
func (c *chunker) emit(least int) error {
	for len(c.units) >= least {
		chunk := strings.Join(c.units[:min(c.Chunking.Size, len(c.units))], "")
		if len(chunk) > RecordBytes {
			return c.at(c.line, errTooLarge)
		}
		if isFilled(chunk) {
			if err := c.visit(`{"content":`+object.Quote(chunk)+`}`, c.line); err != nil {
				return err
			}
		}
		passed := c.units[:min(c.Chunking.Size-c.Chunking.Overlap, len(c.units))]
		c.line += strings.Count(strings.Join(passed, ""), "\n")
		c.units = c.units[len(passed):]
	}
	return nil
}
