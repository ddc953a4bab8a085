package builtin

import (
	"strings"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/flow/internal/value"
)

// A search backtracks through the parts of a pattern. No part takes the same
// byte twice, so it is linear in the text.
type search struct {
	parts  []part
	text   string
	ends   []int
	tried  []byte // a bit for each part and position
	stride int
	// steps counts the work done: every loop calls a method that adds to it.
	steps int
}

func newSearch(parts []part, text string) (*search, error) {
	stride := len(text)/8 + 1
	if err := value.Fits(len(parts) * stride); err != nil {
		return nil, err
	}
	return &search{parts: parts, text: text, ends: make([]int, len(parts)), tried: make([]byte, len(parts)*stride), stride: stride}, nil
}

// leftmost returns where the first match starts, and leaves its ends in s.ends.
func (s *search) leftmost() (start int, found bool) {
	for start := range s.text {
		if s.from(0, start) {
			return start, true
		}
	}
	return 0, false
}

// claim reports whether part i takes the byte at for the first time.
func (s *search) claim(i, at int) bool {
	s.steps++
	cell, bit := &s.tried[i*s.stride+at/8], byte(1)<<(at%8)
	fresh := *cell&bit == 0
	*cell |= bit
	return fresh
}

// endAt tries the parts after i, with i ending at end.
func (s *search) endAt(i, end int) bool {
	s.steps++
	s.ends[i] = end
	return (end == len(s.text) || utf8.RuneStart(s.text[end])) && s.from(i+1, end)
}

// from reports whether the parts from i on match at start.
func (s *search) from(i, start int) bool {
	s.steps++
	if i == len(s.parts) {
		return true
	}
	switch part, rest := &s.parts[i], s.text[start:]; part.reach {
	case literal:
		return strings.HasPrefix(rest, part.text) && s.endAt(i, start+len(part.text))
	case boolean:
		for _, word := range []string{"true", "false"} {
			if len(rest) >= len(word) && strings.EqualFold(rest[:len(word)], word) {
				return s.endAt(i, start+len(word))
			}
		}
		return false
	case integer, decimal:
		return s.number(i, start)
	}
	return s.run(i, start)
}

func (s *search) run(i, start int) bool {
	part, end := &s.parts[i], start
	for end < len(s.text) && part.takes(s.text[end]) && s.claim(i, end) {
		end++
		if part.reach == lazy && s.endAt(i, end) {
			return true
		}
	}
	for ; part.reach == greedy && end > start; end-- {
		if s.endAt(i, end) {
			return true
		}
	}
	return part.optional && s.endAt(i, start)
}

func (s *search) isAt(at int, set string) bool {
	s.steps++
	return at < len(s.text) && strings.IndexByte(set, s.text[at]) >= 0
}

func (s *search) number(i, start int) bool {
	const digits = "0123456789"
	if s.isAt(start, "+-") {
		start++
	}
	end := start
	for ; s.isAt(end, digits); end++ {
		if !s.claim(i, end) {
			return false
		}
	}
	if end > start && s.parts[i].reach == decimal && s.isAt(end, ".") && s.isAt(end+1, digits) {
		for end++; s.isAt(end, digits); {
			end++
		}
	}
	return end > start && s.endAt(i, end)
}
