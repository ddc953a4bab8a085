package value

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Blanks are the characters that count as white space.
const Blanks = " \t\n\v\f\r"

// Kind names the kind of v, for messages.
func Kind(v Value) string {
	switch v.(type) {
	case nil:
		return "null"
	case bool:
		return "a bool"
	case int64:
		return "an integer"
	case float64:
		return "a number"
	case string:
		return "a string"
	case Bytes:
		return "bytes"
	case *List:
		return "a list"
	case *Record:
		return "a record"
	case time.Duration:
		return "a duration"
	case time.Time:
		return "a time"
	}
	return "a chunk"
}

// Truth reports whether v counts as true.
func Truth(v Value) bool {
	switch v := v.(type) {
	case nil:
		return false
	case bool:
		return v
	case int64:
		return v != 0
	case float64:
		return v != 0
	case string:
		return v != ""
	case Bytes, *List, *Record:
		return Len(v) > 0
	}
	return true
}

// Len counts code points, bytes, items or keys. It is 0 for other kinds.
func Len(v Value) int {
	switch v := v.(type) {
	case string:
		return utf8.RuneCountInString(v)
	case Bytes:
		return len(v)
	case *List:
		return len(v.Items)
	case *Record:
		return v.Len()
	}
	return 0
}

// Text returns the text form of v.
func Text(v Value) string {
	switch v := v.(type) {
	case string:
		return v
	case Bytes:
		return string(v)
	case *Chunk:
		return string(v.Data)
	case bool:
		return strconv.FormatBool(v)
	case int64:
		return strconv.FormatInt(v, 10)
	case float64:
		return floatText(v)
	case time.Duration:
		return durationText(v)
	case time.Time:
		return timeText(v)
	case *List, *Record:
		return string(appendJSON(nil, v, true))
	}
	return ""
}

func floatText(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(f, 'g', -1, 64), "+"))
	case size != 0 && (size < 1e-4 || size >= 1e16):
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

// Number returns v as an int64 or a float64.
func Number(v Value) Value {
	switch x := v.(type) {
	case int64, float64:
		return v
	case bool:
		if x {
			return int64(1)
		}
	case string, Bytes:
		return parseNumber(strings.Trim(Text(v), Blanks))
	case *Chunk:
		return int64(len(x.Data))
	case time.Duration:
		if x == Forever {
			return math.Inf(1)
		}
		return x.Seconds()
	case time.Time:
		return float64(x.Unix()) + float64(x.Nanosecond())/1e9
	}
	return int64(Len(v))
}

func parseNumber(text string) Value {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && text[0] != '+' {
		return n
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && !strings.Contains(text, "_") {
		return f
	}
	return int64(0)
}

// Float is [Number] as a float.
func Float(v Value) float64 {
	v = Number(v)
	if n, ok := v.(int64); ok {
		return float64(n)
	}
	return v.(float64)
}

// Integer is [Number] truncated toward zero, and clamped to an int64.
func Integer(v Value) int64 {
	v = Number(v)
	if n, ok := v.(int64); ok {
		return n
	}
	switch f := v.(float64); {
	case math.IsNaN(f):
		return 0
	case f >= math.MaxInt64:
		return math.MaxInt64
	default:
		return int64(max(f, math.MinInt64))
	}
}
