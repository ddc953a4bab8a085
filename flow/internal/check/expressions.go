package check

import (
	"maps"
	"slices"

	"github.com/actionmesh/actionmesh/flow/internal/builtin"
	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/syntax"
	"github.com/actionmesh/actionmesh/flow/internal/value"
)

// A frame is where an expression stands, and gathers its reads.
type frame struct {
	inStage bool
	it      *shape
	state   string // the name that scan or fold binds
	// firstOnly reads the first value of each stream, in place of the next.
	firstOnly bool

	reads []*plan.Read
	slots map[*plan.Channel]int
}

// evaluate checks x where one value of it is needed.
func (c *checker) evaluate(x syntax.Expr, in frame) (*plan.Expr, *shape) {
	in.slots = map[*plan.Channel]int{}
	if root, _ := unchain(x); isStream(root) && !in.inStage {
		x = &syntax.Pipeline{Pos: x.At(), Source: x} // on its own, it is not in a larger expression
	}
	eval, known := c.expr(x, &in)
	return &plan.Expr{Reads: in.reads, Eval: eval}, known
}

func (c *checker) value(x syntax.Expr) *plan.Expr {
	checked, _ := c.evaluate(x, frame{})
	return checked
}

func isConstant(x syntax.Expr) bool {
	var items []syntax.Item
	switch x := x.(type) {
	case *syntax.Literal:
	case *syntax.List:
		items = x.Items
	case *syntax.Record:
		items = x.Items
		if x.Type != nil {
			return false
		}
	default:
		return false
	}
	return !slices.ContainsFunc(items, func(item syntax.Item) bool { return !isConstant(item.Value) })
}

// constant returns the value of x, which must be made of literals.
func (c *checker) constant(x syntax.Expr, what string) value.Value {
	if !isConstant(x) {
		c.Addf(x.At(), "%s must be a constant: a literal, or a list or record of literals", what)
		return nil
	}
	constant, _ := c.value(x).Eval(plan.Env{}) // a source is too small to pass a value's limits
	return constant
}

func fixed(v value.Value) plan.Eval { return func(plan.Env) (value.Value, error) { return v, nil } }

// then applies f to the value of x.
func then(x plan.Eval, f func(value.Value) (value.Value, error)) plan.Eval {
	return func(env plan.Env) (value.Value, error) {
		v, err := x(env)
		if err != nil {
			return nil, err
		}
		return f(v)
	}
}

func (c *checker) expr(x syntax.Expr, in *frame) (plan.Eval, *shape) {
	if !c.spend(x.At(), 1) {
		return fixed(nil), nil
	}
	switch x := x.(type) {
	case *syntax.Literal:
		return fixed(x.Value), nil
	case *syntax.It:
		if !in.inStage {
			c.Addf(x.Pos, `"it" is the current value of a stage, and this is not in one`)
		}
		return func(env plan.Env) (value.Value, error) { return env.It, nil }, in.it
	case *syntax.Not:
		return then(c.operand(x.X, in), func(v value.Value) (value.Value, error) { return !value.Truth(v), nil }), nil
	case *syntax.Binary:
		return binary(x.Operator, c.operand(x.Left, in), c.operand(x.Right, in)), nil
	case *syntax.Cast:
		t := c.typeOf(x.Type)
		return then(then(c.operand(x.X, in), t.Cast), value.Bounded), shapeOf(t)
	case *syntax.List:
		return c.list(x, in), nil
	case *syntax.Record:
		return c.record(x, in)
	case *syntax.Apply:
		return c.apply(x, in)
	case *syntax.Race:
		c.Addf(x.Pos, "a race cannot be part of a larger expression; give it a name first")
		return fixed(nil), nil
	case *syntax.Pipeline:
		var known *shape
		channel := c.derive(syntax.Name{Pos: x.Pos}, func() (source plan.Source) {
			source, known = c.stream(x)
			return source
		})
		return c.take(channel, in), known
	}
	return c.path(x, in)
}

func (c *checker) operand(x syntax.Expr, in *frame) plan.Eval {
	eval, _ := c.expr(x, in)
	return eval
}

// take reads channel before each evaluation, once however often it is named.
func (c *checker) take(channel *plan.Channel, in *frame) plan.Eval {
	slot, known := in.slots[channel]
	if !known {
		slot, in.slots[channel] = len(in.reads), len(in.reads)
		if in.firstOnly && channel.Kind != plan.Given {
			channel = c.derive(syntax.Name{Pos: channel.Pos}, func() plan.Source { return counted(c.read(channel, false), "first", 1) })
		}
		in.reads = append(in.reads, c.read(channel, true))
	}
	return func(env plan.Env) (value.Value, error) { return env.Taken[slot], nil }
}

// path checks a name, a status, or anything with keys after it.
func (c *checker) path(x syntax.Expr, in *frame) (eval plan.Eval, known *shape) {
	root, keys := unchain(x)
	if name, ok := root.(syntax.Name); ok && name.Text == in.state {
		eval = func(env plan.Env) (value.Value, error) { return env.State, nil }
	} else if found, rest := c.named(root, keys); found != nil {
		eval, known, keys = c.take(found.channel, in), found.shape, rest
	} else {
		eval, known = c.expr(root, in)
	}
	for _, key := range keys {
		eval, known = binary(".", eval, c.operand(key, in)), c.narrow(known, key)
	}
	return eval, known
}

type operator func(a, b value.Value) (value.Value, error)

func test(holds func(a, b value.Value) bool) operator {
	return func(a, b value.Value) (value.Value, error) { return holds(a, b), nil }
}

var operators = map[string]operator{
	"+":  value.Add,
	"-":  value.Subtract,
	".":  func(a, b value.Value) (value.Value, error) { return value.Lookup(a, b), nil },
	"==": test(value.Equal),
	"!=": test(func(a, b value.Value) bool { return !value.Equal(a, b) }),
	"<":  test(func(a, b value.Value) bool { return value.Compare(a, b) < 0 }),
	"<=": test(func(a, b value.Value) bool { return value.Compare(a, b) <= 0 }),
	">":  test(func(a, b value.Value) bool { return value.Compare(a, b) > 0 }),
	">=": test(func(a, b value.Value) bool { return value.Compare(a, b) >= 0 }),
	"in": test(func(a, b value.Value) bool { return value.Contains(b, a) }),
}

func binary(name string, left, right plan.Eval) plan.Eval {
	apply, decidesOn := operators[name], name == "or" // "and" and "or" have no operator
	return func(env plan.Env) (value.Value, error) {
		a, err := left(env)
		if err != nil || apply == nil && value.Truth(a) == decidesOn {
			return a, err
		}
		b, err := right(env)
		if err != nil || apply == nil {
			return b, err
		}
		return apply(a, b)
	}
}

// combine applies f to the values of args. Their size is bounded as a whole.
func combine(args []plan.Eval, f builtin.Function) plan.Eval {
	return func(env plan.Env) (_ value.Value, err error) {
		values, size := make(builtin.Args, len(args)), 0
		for i, arg := range args {
			if values[i], err = arg(env); err != nil {
				return nil, err
			}
			size += value.Size(values[i])
			if err := value.Fits(size); err != nil {
				return nil, err
			}
		}
		result, err := f(values)
		if err != nil {
			return nil, err
		}
		return value.Bounded(result)
	}
}

func (c *checker) items(items []syntax.Item, in *frame) (evals []plan.Eval) {
	for _, item := range items {
		evals = append(evals, c.operand(item.Value, in))
	}
	return evals
}

func (c *checker) list(x *syntax.List, in *frame) plan.Eval {
	return combine(c.items(x.Items, in), func(values builtin.Args) (value.Value, error) {
		items := make([]value.Value, 0, len(values))
		for i, v := range values {
			if list, ok := v.(*value.List); ok && x.Items[i].Spread {
				items = append(items, list.Items...)
			} else if v != nil || !x.Items[i].Spread {
				items = append(items, v)
			}
		}
		return value.NewList(items...), nil
	})
}

func (c *checker) record(x *syntax.Record, in *frame) (plan.Eval, *shape) {
	eval := combine(c.items(x.Items, in), func(values builtin.Args) (value.Value, error) {
		record := new(value.Record)
		for i, v := range values {
			if x.Items[i].Spread {
				record.Merge(v)
			} else {
				record.Set(x.Items[i].Key.Text, v)
			}
		}
		return record, nil
	})
	if x.Type == nil {
		return eval, nil
	}
	t := c.typeOf(x.Type)
	if t.Struct != nil {
		c.checkLiteral(x, t.Struct)
	}
	return then(eval, t.Cast), shapeOf(t)
}

func (c *checker) checkLiteral(x *syntax.Record, s *builtin.Struct) {
	given, spread := map[string]bool{}, false
	for _, item := range x.Items {
		given[item.Key.Text], spread = true, spread || item.Spread
		if item.Spread {
			continue
		}
		if field := c.structField(s, item.Key); field != nil && isConstant(item.Value) {
			c.checkKind(item.Value.At(), field, c.constant(item.Value, ""))
		}
	}
	for _, field := range s.Fields {
		if field.Required && field.Default == nil && !given[field.Name] && !spread {
			c.Addf(x.Pos, "%s needs its required field %q", s.Name, field.Name)
			return
		}
	}
}

func (c *checker) apply(x *syntax.Apply, in *frame) (plan.Eval, *shape) {
	name := syntax.Keyword(x.Text)
	function := builtin.Functions[name]
	if isMerge(x) {
		c.Addf(x.Pos, "%s gives a stream, and cannot be part of a larger expression; pipe it into a stage", name)
		return fixed(nil), nil
	} else if function == nil {
		c.unknown(x.Name, "function", maps.Keys(builtin.Functions))
	}
	var args []plan.Eval
	for _, arg := range x.Args {
		args = append(args, c.operand(arg, in))
	}
	if name == "match" && len(args) > 1 {
		source, _ := textOf(x.Args[0])
		if pattern, err := builtin.CompilePattern(source.Text); err == nil { // a bad one fails when it runs
			return then(args[1], func(v value.Value) (value.Value, error) { return pattern.Match(value.Text(v)) }), patternShape(pattern)
		}
	}
	return combine(args, function), nil
}
