package builtin

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/ncruces/go-strftime"

	"github.com/actionmesh/actionmesh/flow/internal/limits"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/mesh"
)

var formatSlot = regexp.MustCompile(`^%(?:(\d+)\$)?(?:\(([^)]{0,256})\))?([-+ 0#]*)(\d*)(\.\d*)?([sdixXofeEgG])`)

// Format is strformat. A malformed slot, or one with no argument, stays as written.
func Format(format string, args []value.Value) (value.Value, error) {
	var out strings.Builder
	for next := 0; ; {
		at := strings.IndexByte(format, '%')
		if at < 0 {
			return out.String() + format, nil
		}
		out.WriteString(format[:at])
		slot := formatSlot.FindStringSubmatch(format[at:])
		if slot == nil {
			out.WriteByte('%')
			format = strings.TrimPrefix(format[at+1:], "%")
			continue
		}
		format = format[at+len(slot[0]):]
		position, _ := strconv.Atoi(slot[1])
		if slot[1] == "" {
			next++
			position = next
		}
		if position < 1 || position > len(args) {
			out.WriteString(slot[0])
			continue
		}
		text, err := convert(applySpec(args[position-1], slot[2]), slot[3], slot[4], slot[5], slot[6])
		if err = cmp.Or(err, value.Fits(out.Len()+len(text))); err != nil {
			return nil, err
		}
		out.WriteString(text)
	}
}

func applySpec(v value.Value, spec string) value.Value {
	switch v := v.(type) {
	case time.Duration:
		if unit, ok := value.Units[spec]; ok && v%unit == 0 {
			return int64(v / unit)
		} else if ok {
			return float64(v) / float64(unit)
		}
	case time.Time:
		if spec == "epoch" && v.Nanosecond() == 0 {
			return v.Unix()
		} else if spec == "epoch" {
			return value.Number(v)
		} else if spec != "" {
			return strftime.Format(spec, v.UTC())
		}
	}
	return v
}

// convert follows C where Go's verbs differ from it.
func convert(v value.Value, flags, width, precision, verb string) (string, error) {
	if max(value.Float(width), value.Float(strings.TrimPrefix(precision, "."))) > limits.Width {
		return "", mesh.Errorf(mesh.ResourceExhausted, "a format's width or precision is over the limit of %d", limits.Width)
	}
	var operand any
	switch verb {
	case "s":
		flags, operand = strings.ReplaceAll(flags, "0", ""), value.Text(v)
		if width+precision == "" {
			return operand.(string), nil
		}
	case "d", "i":
		verb, operand = "d", value.Integer(v)
	case "x", "X", "o":
		flags, operand = strings.NewReplacer("+", "", " ", "").Replace(flags), uint64(value.Integer(v))
	default:
		precision, operand = cmp.Or(precision, ".6"), value.Float(v)
	}
	return fmt.Sprintf("%"+flags+width+precision+verb, operand), nil
}
