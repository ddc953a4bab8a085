package value

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Forever is the infinite duration. Longer ones are clamped to it.
const Forever = time.Duration(math.MaxInt64)

// Units are the units of durations.
var Units = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "ms": time.Millisecond,
	"s": time.Second, "m": time.Minute, "h": time.Hour,
}

// Duration returns v as a duration.
func Duration(v Value) time.Duration {
	switch x := v.(type) {
	case time.Duration:
		return x
	case string, Bytes:
		if d, ok := ParseDuration(Text(v)); ok {
			return d
		}
	}
	return scale(Number(v), time.Second)
}

func scale(count Value, unit time.Duration) time.Duration {
	nanos := math.Round(Float(count) * float64(unit))
	if n, whole := count.(int64); whole && math.Abs(nanos) < 9e18 {
		return time.Duration(n) * unit
	}
	return max(time.Duration(Integer(nanos)), -Forever)
}

var durationPiece = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*(ns|us|ms|s|m|h)?\s*`)

// ParseDuration reads pieces such as "1h 30m".
func ParseDuration(text string) (total time.Duration, ok bool) {
	text, negative := strings.CutPrefix(strings.ToLower(strings.Trim(text, Blanks)), "-")
	if text == "forever" || text == "infinite" || text == "inf" {
		total, text, ok = Forever, "", true
	}
	for ; text != ""; ok = true {
		piece := durationPiece.FindStringSubmatch(text)
		if piece == nil {
			return 0, false
		}
		unit, named := Units[piece[2]]
		if !named {
			unit = time.Second
		}
		total, text = addDurations(total, scale(parseNumber(piece[1]), unit)), text[len(piece[0]):]
	}
	if negative {
		total = -total
	}
	return total, ok
}

func addDurations(a, b time.Duration) time.Duration {
	switch {
	case a == Forever || a == -Forever:
		return a
	case b == Forever || b > 0 && a > Forever-b:
		return Forever
	case b == -Forever || b < 0 && a < -Forever-b:
		return -Forever
	}
	return a + b
}

func durationText(d time.Duration) string {
	switch {
	case d == 0:
		return "0s"
	case d == Forever:
		return "forever"
	case d < 0:
		return "-" + durationText(-max(d, -Forever))
	case d >= time.Minute:
		d = d.Truncate(time.Millisecond)
	}
	var text []byte
	for _, name := range []string{"h", "m", "s", "ms", "us", "ns"} {
		if unit := Units[name]; d >= unit {
			text = append(strconv.AppendInt(text, int64(d/unit), 10), name...)
			d %= unit
		}
	}
	return string(text)
}

// Time returns v as a time in UTC.
func Time(v Value) time.Time {
	switch x := v.(type) {
	case time.Time:
		return x
	case string, Bytes:
		if t, ok := ParseTime(Text(v)); ok {
			return t
		}
	}
	const farthest = 1 << 55 // seconds that a time.Time holds without wrapping
	seconds, fraction := math.Modf(min(max(Float(v), -farthest), farthest))
	return time.Unix(Integer(seconds), Integer(math.Round(fraction*1e6))*1e3).UTC()
}

// ParseTime reads RFC 3339, with or without the zone and the time of day.
func ParseTime(text string) (time.Time, bool) {
	text = strings.Replace(strings.ToUpper(strings.Trim(text, Blanks)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UTC(), true
		}
	}
	return time.Time{}, false
}

func timeText(t time.Time) string {
	if t.Nanosecond() == 0 {
		return t.UTC().Format("2006-01-02T15:04:05Z")
	}
	return t.UTC().Format("2006-01-02T15:04:05.000000Z")
}
