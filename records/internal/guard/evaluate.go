package guard

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/records/internal/object"
)

// A value is JSON. The zero value stands for a missing field.
type value = gjson.Result

type (
	expression func(content object.Object) (value, error)
	function   func(arguments []value) (value, error)
	predicate  func(arguments []value) (bool, error)
)

// Holds evaluates the condition on the namespaces of a record.
func (c *Condition) Holds(content object.Object) (bool, error) {
	result, err := c.root(content)
	return truthy(result), err
}

func boolean(b bool) value { return gjson.Parse(strconv.FormatBool(b)) }

func truthy(v value) bool {
	return v.Type == gjson.True || v.Num != 0 || v.Str != "" || v.Type == gjson.JSON && size(v) > 0
}

// field looks for a bare name in the latest namespace that has it.
func field(path string) expression {
	return func(content object.Object) (value, error) {
		found := content.Find(path)
		for i := len(content) - 1; i >= 0 && found == "" && !strings.Contains(path, "."); i-- {
			found = object.Parse(content[i].Value).Find(path)
		}
		return gjson.Parse(found), nil
	}
}

// logical is OR if decisive is true, and otherwise AND.
func logical(decisive bool, left, right expression) expression {
	return func(content object.Object) (value, error) {
		first, err := left(content)
		if err != nil || truthy(first) == decisive {
			return first, err
		}
		return right(content)
	}
}

func negation(operand expression) expression {
	return func(content object.Object) (value, error) {
		v, err := operand(content)
		return boolean(!truthy(v)), err
	}
}

func isNull(operand expression, negated bool) expression {
	return func(content object.Object) (value, error) {
		v, err := operand(content)
		return boolean((v.Type == gjson.Null) != negated), err
	}
}

// call gives a missing value if any argument is missing.
func call(f function, operands []expression) expression {
	return func(content object.Object) (_ value, err error) {
		arguments := make([]value, len(operands))
		for i, operand := range operands {
			if arguments[i], err = operand(content); err != nil {
				return value{}, err
			}
		}
		if slices.ContainsFunc(arguments, func(v value) bool { return !v.Exists() }) {
			return value{}, nil
		}
		return f(arguments)
	}
}

// test fails on a missing field, negated or not.
func test(holds predicate, negated bool, operands ...expression) expression {
	return call(func(arguments []value) (value, error) {
		result, err := holds(arguments)
		return boolean(result != negated), err
	}, operands)
}
