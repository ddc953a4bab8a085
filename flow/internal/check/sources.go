package check

import (
	"slices"

	"github.com/actionmesh/actionmesh/flow/internal/builtin"
	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/stage"
	"github.com/actionmesh/actionmesh/flow/internal/syntax"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/mesh"
)

// unchain splits "root.a[b]" into its root and its keys.
func unchain(x syntax.Expr) (root syntax.Expr, keys []syntax.Expr) {
	for lookup, ok := x.(*syntax.Lookup); ok; lookup, ok = x.(*syntax.Lookup) {
		x, keys = lookup.X, append(keys, lookup.Key)
	}
	slices.Reverse(keys)
	return x, keys
}

// named returns the readable symbol that root and the first of keys name, with
// the keys that are left. It is nil if root is not a name or a status.
func (c *checker) named(root syntax.Expr, keys []syntax.Expr) (found *symbol, rest []syntax.Expr) {
	switch root := root.(type) {
	case *syntax.Status:
		found, fields := c.status(root.Subject)
		for _, field := range fields {
			rest = append(rest, &syntax.Literal{Pos: field.Pos, Value: field.Text})
		}
		return found, append(rest, keys...)
	case syntax.Name:
		found, rest = c.member(root, keys)
		if found.channel == nil || found.is(plan.Output) {
			c.unreadable(root, found)
			found = &symbol{channel: c.channel(root, plan.Given, true)}
		}
	}
	return found, rest
}

// member resolves a name, and with it a port, "status" or "id" among keys.
func (c *checker) member(name syntax.Name, keys []syntax.Expr) (*symbol, []syntax.Expr) {
	found := c.lookup(name)
	if len(keys) == 0 {
		return found, nil
	}
	switch key, isText := textOf(keys[0]); {
	case syntax.Keyword(key.Text) == "status" && found.step != nil:
		found, _ = c.status(syntax.Ref{name})
	case isText && found.call != nil:
		found = c.port(found, key, plan.CallOutput)
	case syntax.Keyword(key.Text) == "id" && found.is(plan.Node, plan.Attached):
		found.channel.Lent = true
		found = property(found, found.channel.Body, key, &plan.NodeID{Channel: found.channel})
	default:
		return found, keys
	}
	return found, keys[1:]
}

func (c *checker) unreadable(name syntax.Name, found *symbol) {
	switch {
	case found.is(plan.Output):
		c.Addf(name.Pos, "the out port %q cannot be read; write to a node() too, and read that", name.Text)
	case found.call != nil:
		c.Addf(name.Pos, "%q is a call; read one of its outputs, or %[1]s.status", name.Text)
	case found.nodeMap:
		c.Addf(name.Pos, "%q is a node map, and has no values", name.Text)
	case found.step != nil:
		c.Addf(name.Pos, `%q is a "wait all of", which has no value; read the status of each subject`, name.Text)
	}
}

func isMerge(apply *syntax.Apply) bool {
	word := syntax.Keyword(apply.Text)
	return word == "zip" || word == "interleave"
}

// isStream reports whether x is a source that is neither a name nor a value.
func isStream(x syntax.Expr) bool {
	switch x := x.(type) {
	case *syntax.Apply:
		return isMerge(x)
	case *syntax.Pipeline, *syntax.Race:
		return true
	}
	return false
}

// source checks x where its whole stream is read.
func (c *checker) source(x syntax.Expr) (source plan.Source, known *shape) {
	if !c.spend(x.At(), 1) {
		return nil, nil
	}
	root, keys := unchain(x)
	if found, rest := c.named(root, keys); found != nil {
		source, known, keys = c.read(found.channel, false), found.shape, rest
	} else if isStream(root) {
		source, known = c.stream(root)
	} else {
		return c.evaluate(x, frame{})
	}
	for _, key := range keys {
		constant := c.constant(key, "an index on a stream")
		source, known = mapped(source, func(it value.Value) value.Value { return value.Lookup(it, constant) }), c.narrow(known, key)
	}
	return source, known
}

func mapped(from plan.Source, change func(value.Value) value.Value) plan.Source {
	return &plan.Staged{From: from, Definition: stage.Table["map"], Expr: &plan.Expr{
		Eval: func(env plan.Env) (value.Value, error) { return change(env.It), nil },
	}}
}

func counted(from plan.Source, name string, count int) plan.Source {
	return &plan.Staged{From: from, Definition: stage.Table[name], Literals: stage.Literals{Count: count}}
}

func (c *checker) stream(x syntax.Expr) (source plan.Source, known *shape) {
	switch x := x.(type) {
	case *syntax.Pipeline:
		if root, _ := unchain(x.Source); isIt(root) {
			c.Addf(x.Pos, `"it" is one value, and cannot be the source of a pipeline; use a function on it`)
		}
		source, known = c.source(x.Source)
		for _, s := range x.Stages {
			source, known = c.stage(source, known, s)
		}
	case *syntax.Apply:
		merge := &plan.Merge{Zip: syntax.Keyword(x.Text) == "zip"}
		source = merge
		if len(x.Args) == 0 {
			c.Addf(x.Pos, "%s needs at least one source", x.Text)
		}
		for _, arg := range x.Args {
			from, _ := c.source(arg)
			merge.Sources = append(merge.Sources, from)
		}
	case *syntax.Race:
		if x.Wait.Mode != syntax.WaitFirst {
			c.Addf(x.Pos, noValueOfAll)
		}
		race := c.step(&syntax.Stmt{Pos: x.Pos, Text: "wait first"}, func(*plan.Step) plan.Op { return c.wait(x.Pos, x.Wait) })
		source = &plan.Outcome{Subject: plan.Subject{Step: race}, Race: true}
	}
	return source, known
}

const noValueOfAll = `"wait all of" has no value; did you mean "wait first of"?`

func isIt(x syntax.Expr) bool {
	_, ok := x.(*syntax.It)
	return ok
}

func (c *checker) stage(from plan.Source, in *shape, s *syntax.Stage) (_ plan.Source, out *shape) {
	c.spend(s.Pos, 1)
	staged := &plan.Staged{From: from, Definition: s.Definition, Literals: s.Literals, Try: s.Try}
	switch s.Definition.Syntax {
	case stage.Source:
		staged.Then, _ = c.source(s.Arg)
	case stage.Pattern:
		pattern, err := builtin.CompilePattern(s.Literals.Text)
		if err != nil {
			c.Addf(s.Pos, "%s", mesh.ErrorOf(err).Message)
		}
		staged.Literals.Pattern, out = pattern, patternShape(pattern)
	case stage.State:
		staged.Literals.Start = c.constant(s.First, "the start of "+s.Name.Text)
		fallthrough
	default:
		if s.Arg != nil {
			staged.Expr, out = c.evaluate(s.Arg, frame{inStage: true, it: in, state: s.State.Text})
		}
	}
	if s.Into != nil {
		staged.Into = c.targets(s.Into)[0]
	}
	if s.Name.Text == "json" && in != nil && in.structure != nil && in.structure.HoldsBytes() {
		c.Addf(s.Pos, `%s holds bytes, which JSON cannot; did you mean "packb"?`, in.structure.Name)
	}
	if s.Definition.Is(stage.Selects) {
		out = in
	} else if s.Name.Text != "map" && s.Name.Text != "match" {
		out = nil
	}
	return staged, out
}
