package syntax

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/actionmesh/actionmesh/flow/internal/value"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	nameToken
	numberToken
	durationToken
	stringToken
	markToken
	badToken // its value is the message
)

type token struct {
	Pos
	offset int
	text   string
	// word is a mark, or a name as a keyword: see [Keyword].
	word  string
	value value.Value
	kind  tokenKind
	// fresh says that a line break comes before the token.
	fresh bool
}

// Keyword returns name in lower case if it is all in one case, and else "".
func Keyword(name string) string {
	if lower := strings.ToLower(name); name == lower || name == strings.ToUpper(name) {
		return lower
	}
	return ""
}

// Normalize drops a byte-order mark, and makes every line end in "\n".
func Normalize(source []byte) string {
	return strings.ReplaceAll(strings.TrimPrefix(string(source), "\ufeff"), "\r\n", "\n")
}

// marks has each mark before any that it begins with.
var marks = strings.Fields("... .. -> <- == != <= >= { } ( ) [ ] , : . | = < > + -")

func lex(source string) (tokens []token) {
	at, fresh := Pos{1, 1}, true
	for offset := 0; offset < len(source); {
		rest, size := source[offset:], 1
		switch c := rest[0]; {
		case c == '#':
			comment, _, _ := strings.Cut(rest, "\n")
			size = len(comment)
		case strings.IndexByte(value.Blanks, c) >= 0:
			fresh = fresh || c == '\n'
		default:
			next := scan(rest)
			if !utf8.ValidString(next.text) {
				next = bad(next.text, "the source is not UTF-8 text; save it as UTF-8")
			}
			next.Pos, next.offset, next.fresh = at, offset, fresh
			tokens, size, fresh = append(tokens, next), len(next.text), false
		}
		for _, r := range rest[:size] {
			at.Column++
			if r == '\n' {
				at = Pos{at.Line + 1, 1}
			}
		}
		offset += size
	}
	return append(tokens, token{Pos: at, offset: len(source), fresh: true})
}

func bad(text, format string, args ...any) token {
	return token{kind: badToken, text: text, value: fmt.Sprintf(format, args...)}
}

func isDigit(text string, at int) bool { return at < len(text) && text[at]-'0' < 10 }

func inName(text string, at int) bool {
	return isDigit(text, at) || at < len(text) && ((text[at]|0x20)-'a' < 26 || text[at] == '_' || text[at] == '$' || text[at] >= utf8.RuneSelf)
}

// scan reads the token that rest begins with.
func scan(rest string) token {
	switch {
	case rest[0] == '"':
		return scanString(rest)
	case isDigit(rest, 0) || rest[0] == '-' && isDigit(rest, 1):
		return scanNumber(rest)
	case inName(rest, 0):
		size := 1
		for inName(rest, size) || inName(rest, size+1) && rest[size] == '-' {
			size++
		}
		return token{kind: nameToken, text: rest[:size], word: Keyword(rest[:size])}
	}
	for _, mark := range marks {
		if strings.HasPrefix(rest, mark) {
			return token{kind: markToken, text: mark, word: mark}
		}
	}
	return bad(rest[:1], "unexpected character %q%s", rest[:1], characterHints[rest[0]])
}

var characterHints = map[byte]string{
	'\'': "; strings take double quotes", ';': "; a line break ends a statement", '!': `; write "not"`, '&': `; write "and"`,
	'*': "; the only arithmetic is + and -", '/': "; the only arithmetic is + and -, and a comment begins with #",
}

var (
	numberText   = regexp.MustCompile(`^-?\d+(?:\.\d+)?((?:[A-Za-z_]+(?:\d+(?:\.\d+)?)?)*)`)
	durationText = regexp.MustCompile(`^-?(?:\d+(?:\.\d+)?(?:ns|us|ms|s|m|h))+$`)
)

func scanNumber(rest string) token {
	found := numberText.FindStringSubmatch(rest)
	number := token{kind: numberToken, text: found[0]}
	var err error
	switch {
	case durationText.MatchString(Keyword(number.text)):
		number.kind, number.value = durationToken, value.Duration(number.text)
	case found[1] != "":
		return bad(number.text, "%.40q is not a number or a duration; the units are ns, us, ms, s, m and h", number.text)
	case strings.Contains(number.text, "."):
		number.value, err = strconv.ParseFloat(number.text, 64)
	default:
		number.value, err = strconv.ParseInt(number.text, 10, 64)
	}
	if err != nil {
		return bad(number.text, "the number %.40s does not fit in 64 bits", number.text)
	}
	return number
}

func scanString(rest string) token {
	quote, end := `"`, 1
	if strings.HasPrefix(rest, `"""`) {
		quote, end = `"""`, 3
	}
	for ; end < len(rest) && (rest[end] != '\n' || len(quote) == 3); end++ {
		if rest[end] == '\\' && !strings.HasPrefix(rest[end:], "\\\n") {
			end++
		} else if strings.HasPrefix(rest[end:], quote) {
			content := rest[len(quote):end]
			if len(quote) == 3 {
				content = dedent(content)
			}
			return token{kind: stringToken, text: rest[:end+len(quote)], value: unescape(content)}
		}
	}
	return bad(rest[:min(end, len(rest))], "the string has no closing %s", quote)
}

func dedent(text string) string {
	blank := func(line string) bool { return strings.Trim(line, " \t") == "" }
	lines := strings.Split(text, "\n")
	if len(lines) > 1 && blank(lines[0]) {
		lines = lines[1:]
	}
	if len(lines) > 1 && blank(lines[len(lines)-1]) {
		lines = lines[:len(lines)-1]
	}
	indent := len(text)
	for _, line := range lines {
		if !blank(line) {
			indent = min(indent, len(line)-len(strings.TrimLeft(line, " \t")))
		}
	}
	for i, line := range lines {
		lines[i] = line[min(indent, len(line)):]
	}
	return strings.Join(lines, "\n")
}

func unescape(text string) string {
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '\\' && i+1 < len(text) {
			i++
			if c = text[i]; strings.IndexByte("ntr", c) >= 0 {
				c = "\n\t\r"[strings.IndexByte("ntr", c)]
			}
		}
		out = append(out, c)
	}
	return string(out)
}
