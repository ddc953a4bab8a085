// Package jsonscan steps through JSON text with no allocation. It checks the syntax as it
// goes, and only says that something is wrong: encoding/json then says what.
package jsonscan

import "unicode/utf8"

// maxDepth is that of encoding/json.
const maxDepth = 10000

// A Scanner is a place in a text. After a method has returned false, it is of no more use.
type Scanner struct {
	Data  []byte
	At    int
	depth int
}

// Peek skips white space, and returns the next byte, or 0 at the end.
func (s *Scanner) Peek() byte {
	for ; s.At < len(s.Data); s.At++ {
		if c := s.Data[s.At]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

// AtEnd reports whether only white space is left.
func (s *Scanner) AtEnd() bool { return s.Peek() == 0 && s.At == len(s.Data) }

func (s *Scanner) take(c byte) bool {
	if s.Peek() != c {
		return false
	}
	s.At++
	return true
}

// Literal takes true, false or null.
func (s *Scanner) Literal(word string) bool {
	if s.Peek() != word[0] || len(s.Data)-s.At < len(word) || string(s.Data[s.At:s.At+len(word)]) != word {
		return false
	}
	s.At += len(word)
	return true
}

// A String is a JSON string with its quotes.
type String struct {
	Quoted []byte
	// Plain says that what stands between the quotes is the value: UTF-8 with no escape.
	Plain bool
}

// Inner returns what stands between the quotes.
func (t String) Inner() []byte { return t.Quoted[1 : len(t.Quoted)-1] }

// ordinary is true of the ASCII characters that stand for themselves in a string.
var ordinary = func() (table [256]bool) {
	for c := ' '; c < utf8.RuneSelf; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()

// String takes a string.
func (s *Scanner) String() (String, bool) {
	if s.Peek() != '"' {
		return String{}, false
	}
	data, escaped, bits := s.Data, false, byte(0)
	for at := s.At + 1; at < len(data); at++ {
		c := data[at]
		if ordinary[c] {
			continue
		}
		bits |= c
		switch {
		case c == '"':
			quoted := data[s.At : at+1]
			s.At = at + 1
			return String{quoted, !escaped && (bits < utf8.RuneSelf || utf8.Valid(quoted))}, true
		case c == '\\':
			size := escapeSize(data[at+1:])
			if size == 0 {
				return String{}, false
			}
			at, escaped = at+size, true
		case c < ' ':
			return String{}, false
		}
	}
	return String{}, false
}

// escapeSize returns the length of what follows a backslash, or 0 if that is no escape.
func escapeSize(rest []byte) int {
	if len(rest) == 0 {
		return 0
	}
	switch rest[0] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return 1
	case 'u':
		for i := 1; i <= 4; i++ {
			if i >= len(rest) || !isDigit(rest[i]) && (rest[i]|0x20 < 'a' || rest[i]|0x20 > 'f') {
				return 0
			}
		}
		return 5
	}
	return 0
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// A Number is the text of a JSON number.
type Number struct {
	Text               []byte
	Fraction, Exponent bool
}

// Int returns the value of an integer that is short enough to be exact as a float64 too.
func (n Number) Int() (value int64, ok bool) {
	if n.Fraction || n.Exponent || len(n.Text) == 0 || len(n.Text) > 15 {
		return 0, false
	}
	digits, sign := n.Text, int64(1)
	if digits[0] == '-' {
		digits, sign = digits[1:], -1
	}
	for _, digit := range digits {
		value = 10*value + int64(digit-'0')
	}
	return sign * value, true
}

// Number takes a number.
func (s *Scanner) Number() (n Number, ok bool) {
	s.Peek()
	start := s.At
	s.takeNext('-')
	if !s.takeNext('0') && !s.takeDigits() {
		return n, false
	}
	if n.Fraction = s.takeNext('.'); n.Fraction && !s.takeDigits() {
		return n, false
	}
	if n.Exponent = s.takeNext('e') || s.takeNext('E'); n.Exponent {
		_ = s.takeNext('+') || s.takeNext('-')
		if !s.takeDigits() {
			return n, false
		}
	}
	n.Text = s.Data[start:s.At]
	return n, true
}

func (s *Scanner) takeNext(c byte) bool {
	if s.At == len(s.Data) || s.Data[s.At] != c {
		return false
	}
	s.At++
	return true
}

func (s *Scanner) takeDigits() bool {
	start := s.At
	for s.At < len(s.Data) && isDigit(s.Data[s.At]) {
		s.At++
	}
	return s.At > start
}

// Object takes an object. member must take the value of each key.
func (s *Scanner) Object(member func(key String) bool) bool {
	return s.list('{', '}', func() bool {
		key, ok := s.String()
		return ok && s.take(':') && member(key)
	})
}

// Array takes an array. item must take each value.
func (s *Scanner) Array(item func() bool) bool { return s.list('[', ']', item) }

func (s *Scanner) list(open, end byte, element func() bool) bool {
	if s.depth++; s.depth > maxDepth || !s.take(open) {
		return false
	}
	for first := true; !s.take(end); first = false {
		if !first && !s.take(',') || !element() {
			return false
		}
	}
	s.depth--
	return true
}

// Value takes any value, and returns its text.
func (s *Scanner) Value() (text []byte, ok bool) {
	first := s.Peek()
	start := s.At
	switch first {
	case '{':
		ok = s.Object(func(String) bool { return s.Skip() })
	case '[':
		ok = s.Array(s.Skip)
	case '"':
		_, ok = s.String()
	case 't', 'f', 'n':
		ok = s.Literal("true") || s.Literal("false") || s.Literal("null")
	default:
		_, ok = s.Number()
	}
	return s.Data[start:s.At], ok
}

// Skip takes any value.
func (s *Scanner) Skip() bool {
	_, ok := s.Value()
	return ok
}
