package input

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
)

var (
	// formatToken matches quoted or escaped text, padding, a bracket or a sign.
	formatToken = regexp.MustCompile(`(?i)"[^"]*"|[\\_*].|\[[^\]]*\]|general|.`)
	elapsed     = regexp.MustCompile(`^\[(h+|m+|s+)\]$`)
	integer     = regexp.MustCompile(`^-?\d+$`)
)

// A numberFormat is what a cell's format says that its number means.
type numberFormat struct {
	day, clock, elapsed bool
	// mask is that of a code such as 000-00, with a zero byte for each digit.
	mask string
	// from1904 says that days count from that year.
	from1904 bool
}

// numberFormats returns the format of each cell style.
func numberFormats(book *excelize.File) (formats []numberFormat) {
	if book.Styles == nil || book.Styles.CellXfs == nil {
		return nil
	}
	custom := map[int]string{}
	if book.Styles.NumFmts != nil {
		for _, format := range book.Styles.NumFmts.NumFmt {
			custom[format.NumFmtID] = format.FormatCode
		}
	}
	properties, _ := book.GetWorkbookProps() // a broken workbook fails with its rows
	for _, style := range book.Styles.CellXfs.Xf {
		var format numberFormat
		if id := style.NumFmtID; id != nil && custom[*id] != "" {
			format = parseFormat(custom[*id])
		} else if id != nil {
			format = builtInFormat(*id)
		}
		format.from1904 = properties.Date1904 != nil && *properties.Date1904
		formats = append(formats, format)
	}
	return formats
}

// builtInFormat knows the ids of ECMA-376, part 1, 18.8.30.
func builtInFormat(id int) numberFormat {
	return numberFormat{
		day:     14 <= id && id <= 17 || id == 22 || 27 <= id && id <= 36 || 50 <= id && id <= 58 || 71 <= id && id <= 81,
		clock:   18 <= id && id <= 21 || id == 45 || id == 47,
		elapsed: id == 46,
	}
}

// parseFormat reads the first section of a format's code.
func parseFormat(code string) (f numberFormat) {
	quantity := false
	for _, token := range formatToken.FindAllString(code, -1) {
		lower := strings.ToLower(token)
		if token == ";" {
			break
		}
		switch {
		case lower == "y" || lower == "d":
			f.day = true
		case lower == "h" || lower == "m" || lower == "s":
			f.clock = true
		case elapsed.MatchString(lower):
			f.elapsed = true
		case token == "0":
			f.mask += "\x00"
		case strings.Contains("#?.,%/e@", lower) || lower == "general":
			quantity = true
		case token[0] == '"' || token[0] == '\\':
			f.mask += strings.Trim(token, `"\`)
		case !strings.Contains("[_*", token[:1]):
			f.mask += token
		}
	}
	if quantity || strings.Count(f.mask, "\x00") < 2 {
		f.mask = ""
	}
	return f
}

// text returns a stored number with nothing rounded away: a date or a time in
// ISO form, a code with its leading zeros, and otherwise its digits.
func (f numberFormat) text(stored string) string {
	const lastDay = 2958465 // 9999-12-31
	number, err := strconv.ParseFloat(stored, 64)
	if err != nil {
		return stored
	}
	// A time alone can hide a date, or be a sum of times.
	if span := math.Abs(number); span < 1 && f.day || span < 1000 && f.clock && !f.day || span < 1e5 && f.elapsed {
		return durationText(number)
	}
	if (f.day || f.clock) && number > 0 && number < lastDay+1 {
		return f.dateText(number)
	}
	if !integer.MatchString(stored) {
		stored = strconv.FormatFloat(number, 'f', -1, 64)
	}
	if f.mask == "" || number < 0 || !integer.MatchString(stored) {
		return stored
	}
	places := strings.Count(f.mask, "\x00")
	digits, text := strings.Repeat("0", max(places-len(stored), 0))+stored, f.mask
	for ; places > 0; places-- { // the first place takes the digits that are left over
		size := len(digits) - places + 1
		text, digits = strings.Replace(text, "\x00", digits[:size], 1), digits[size:]
	}
	return text
}

func milliseconds(days float64) int64 { return int64(math.Round(days * 24 * 60 * 60 * 1000)) }

func durationText(days float64) string {
	sign, span := "", milliseconds(math.Abs(days))
	if days < 0 {
		sign = "-"
	}
	return fmt.Sprintf("%s%02d:%s", sign, span/time.Hour.Milliseconds(), time.UnixMilli(span).UTC().Format("04:05.999"))
}

func (f numberFormat) dateText(days float64) string {
	epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	if f.from1904 {
		days += 1462
	} else if days < 60 { // Excel counts a 29 February 1900
		days++
	}
	return strings.TrimSuffix(time.UnixMilli(epoch.UnixMilli()+milliseconds(days)).UTC().Format("2006-01-02 15:04:05.999"), " 00:00:00")
}
