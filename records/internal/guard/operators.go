package guard

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/records/internal/object"
)

var comparisons = map[string]predicate{
	"==": func(v []value) (bool, error) { return equal(v[0], v[1]), nil },
	"!=": func(v []value) (bool, error) { return !equal(v[0], v[1]), nil },
	"<":  ordered(-1), "<=": ordered(-1, 0), ">": ordered(1), ">=": ordered(0, 1),
}

var functions = map[string]function{
	"len": length, "min": extreme(-1), "max": extreme(1),
	"str": func(v []value) (value, error) { return gjson.Parse(object.Quote(v[0].String())), nil },
	"int": arithmetic(func(n *big.Float) *big.Float {
		whole, _ := n.Int(nil)
		return n.SetInt(whole)
	}),
	"float": arithmetic(func(n *big.Float) *big.Float { return n }),
	"abs":   arithmetic(func(n *big.Float) *big.Float { return n.Abs(n) }),
}

// asNumber also reads a number in a string, as every cell of a table is one.
// Its precision tells apart integers of 77 digits.
func asNumber(v value) (*big.Float, error) {
	text := strings.TrimSpace(cmp.Or(v.Str, v.Raw))
	if rough, err := strconv.ParseFloat(text, 64); err == nil && !math.IsInf(rough, 0) {
		if n, _, err := big.ParseFloat(text, 10, 256, big.ToNearestEven); err == nil {
			return n, nil
		}
	}
	return nil, fmt.Errorf("%.80s is not a number", v.Raw)
}

func compare(a, b value) (int, error) {
	if a.Type == gjson.String && b.Type == gjson.String {
		return strings.Compare(a.Str, b.Str), nil
	}
	x, errA := asNumber(a)
	y, errB := asNumber(b)
	if err := cmp.Or(errA, errB); err != nil {
		return 0, err
	}
	return x.Cmp(y), nil
}

func equal(a, b value) bool {
	switch {
	case a.Type == gjson.Number || b.Type == gjson.Number:
		order, err := compare(a, b)
		return err == nil && order == 0
	case a.IsBool() || b.IsBool():
		return strings.EqualFold(a.String(), b.String())
	}
	return reflect.DeepEqual(a.Value(), b.Value())
}

func ordered(wanted ...int) predicate {
	return func(v []value) (bool, error) {
		order, err := compare(v[0], v[1])
		return slices.Contains(wanted, order), err
	}
}

func between(v []value) (bool, error) {
	low, errLow := compare(v[0], v[1])
	high, errHigh := compare(v[0], v[2])
	return low >= 0 && high <= 0, cmp.Or(errLow, errHigh)
}

func isIn(v []value) (bool, error) { return contains([]value{v[1], v[0]}) }

func contains(v []value) (bool, error) {
	switch whole, part := v[0], v[1]; {
	case whole.IsArray():
		return slices.ContainsFunc(whole.Array(), func(element value) bool { return equal(element, part) }), nil
	case whole.IsObject():
		return object.Parse(whole.Raw).Get(part.String()) != "", nil
	default:
		return whole.Type != gjson.Null && strings.Contains(whole.String(), part.String()), nil
	}
}

var wildcards = strings.NewReplacer("%", ".*", "_", ".")

func like(v []value) (bool, error) {
	matches, err := regexp.MatchString("(?is)^"+wildcards.Replace(regexp.QuoteMeta(v[1].String()))+"$", v[0].String())
	return matches && v[0].Type != gjson.Null, err
}

func list(v []value) (value, error) {
	elements := make([]string, len(v))
	for i := range v {
		elements[i] = v[i].Raw
	}
	return gjson.Parse("[" + strings.Join(elements, ",") + "]"), nil
}

func size(container value) (count int) {
	for range container.ForEach {
		count++
	}
	return count
}

func length(v []value) (value, error) {
	switch v[0].Type {
	case gjson.String:
		return gjson.Parse(strconv.Itoa(utf8.RuneCountInString(v[0].Str))), nil
	case gjson.JSON:
		return gjson.Parse(strconv.Itoa(size(v[0]))), nil
	}
	return value{}, fmt.Errorf("%.80s has no length", v[0].Raw)
}

func arithmetic(f func(*big.Float) *big.Float) function {
	return func(v []value) (value, error) {
		n, err := asNumber(v[0])
		if err != nil {
			return value{}, err
		}
		return gjson.Parse(f(n).Text('f', -1)), nil
	}
}

func extreme(direction int) function {
	return func(v []value) (value, error) {
		if len(v) == 1 && v[0].IsArray() {
			v = v[0].Array()
		}
		if len(v) == 0 {
			return value{}, nil
		}
		best := v[0]
		for _, candidate := range v[1:] {
			if order, err := compare(candidate, best); err != nil {
				return value{}, err
			} else if order == direction {
				best = candidate
			}
		}
		return best, nil
	}
}
