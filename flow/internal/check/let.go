package check

import (
	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/syntax"
	"github.com/actionmesh/actionmesh/flow/internal/value"
)

// nth returns the lazy channel of "x | drop skipped | first 1".
func (c *checker) nth(name syntax.Name, x syntax.Expr, skipped int) (channel *plan.Channel, known *shape) {
	channel = c.derive(name, func() (source plan.Source) {
		source, known = c.source(x)
		if skipped > 0 {
			source = counted(source, "drop", skipped)
		}
		return counted(source, "first", 1)
	})
	return channel, known
}

// lazyValue is nth for a let. One that writes, through "into", is not lazy: its
// destination would otherwise never close.
func (c *checker) lazyValue(s *syntax.Stmt, name syntax.Name, from let) *symbol {
	firstWrite, bound := len(c.writes), &symbol{let: &from}
	bound.channel, bound.shape = c.nth(name, from.source, from.advances)
	if written := c.writes[firstWrite:]; len(written) > 0 {
		c.step(s, func(*plan.Step) plan.Op {
			c.writes = append(c.writes, written...)
			return &plan.Gather{Reads: []*plan.Read{c.read(bound.channel, true)}}
		})
	}
	return bound
}

func (c *checker) let(s *syntax.Stmt, form *syntax.Let) {
	if form.Source == nil { // after a syntax error
		for _, name := range form.Names {
			c.bind(name, new(symbol))
		}
		return
	}
	whole := c.lazyValue(s, form.Names[0], let{source: form.Source})
	if len(form.Names) == 1 {
		c.bind(form.Names[0], whole)
		return
	}
	for position, name := range form.Names {
		c.bind(name, &symbol{channel: c.derive(name, func() plan.Source {
			return mapped(c.read(whole.channel, false), func(it value.Value) value.Value {
				if field := value.Lookup(it, name.Text); field != nil {
					return field
				}
				return value.Lookup(it, int64(position))
			})
		})})
	}
}

func (c *checker) advance(s *syntax.Stmt, name syntax.Name) {
	switch found := c.lookup(name); {
	case found.mistaken():
	case found.let == nil:
		c.Addf(name.Pos, `only a "let" of one name can advance, and %q is not one`, name.Text)
	case found.channel.Body.Loops != c.scope.body.Loops:
		c.Addf(s.Pos, "%q is bound outside this loop, so every pass would get the same value; loop over the stream with for", name.Text)
	default:
		c.scope.symbols[name.Text] = c.lazyValue(s, name, let{found.let.source, found.let.advances + 1})
	}
}
