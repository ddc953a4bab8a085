package check

import (
	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/syntax"
)

func (c *checker) loop(s *syntax.Stmt, form *syntax.Loop) plan.Op {
	loop := &plan.Loop{Parallel: form.Parallel, Max: form.Max}
	var known *shape
	if form.Source != nil {
		loop.Source, known = c.source(form.Source)
	} else if form.First != nil {
		loop.First = c.constant(form.First, "the start of repeat")
	}
	if len(form.Names) > 1 {
		known = nil
	}
	loop.Body = c.body(form.Body, func() {
		c.scope.body.Loops++
		c.scope.guarded, c.scope.loop = true, loop
		loop.Index = c.shadow(syntax.Name{Pos: s.Pos, Text: "index"}, nil)
		for _, name := range form.Names {
			loop.Names = append(loop.Names, c.shadow(name, known))
		}
		if form.First != nil {
			c.scope.carried = form.Names[0].Text
		}
	})
	if form.Source == nil && loop.Max < 0 && loop.Stop == nil {
		c.Addf(s.Pos, `this "repeat" never ends; give it "max N", or an "until" or "while" directly in its body`)
	}
	return loop
}

// shadow binds a name of a loop, even if it is in use.
func (c *checker) shadow(name syntax.Name, known *shape) *plan.Channel {
	channel := c.channel(name, plan.Given, true)
	c.scope.symbols[name.Text] = &symbol{channel: channel, shape: known}
	return channel
}

// gather adds a step that waits for the values of reads, which the loop uses
// once the pass has ended.
func (c *checker) gather(s *syntax.Stmt, build func() []*plan.Read) {
	c.step(s, func(*plan.Step) plan.Op { return &plan.Gather{Reads: build()} })
}

func (c *checker) stop(s *syntax.Stmt, form *syntax.Stop) {
	loop := c.scope.loop
	switch {
	case loop == nil:
		c.Addf(s.Pos, `"until" and "while" must stand directly in the body of a loop`)
		return
	case loop.Stop != nil:
		c.Addf(s.Pos, `a loop takes one "until" or "while"; join the conditions with "or" or "and"`)
	case loop.Parallel > 1:
		c.Addf(s.Pos, `a parallel loop cannot have "until" or "while"`)
	}
	c.gather(s, func() []*plan.Read {
		loop.Stop, _ = c.evaluate(form.Condition, frame{firstOnly: true})
		loop.StopOn = !form.While
		return loop.Stop.Reads
	})
}

func (c *checker) carry(s *syntax.Stmt, form *syntax.Carry) {
	loop := c.scope.loop
	switch {
	case c.scope.carried == "":
		c.Addf(s.Pos, `"<-" must stand directly in the body of "repeat %s = ..."`, form.Name.Text)
		return
	case c.scope.carried != form.Name.Text:
		c.Addf(s.Pos, "this loop carries %q, not %q", c.scope.carried, form.Name.Text)
	case loop.Carry != nil:
		c.Addf(s.Pos, "%q is carried twice", form.Name.Text)
	}
	c.gather(s, func() []*plan.Read {
		channel, _ := c.nth(form.Name, form.Source, 0)
		loop.Carry = c.read(channel, true)
		return []*plan.Read{loop.Carry}
	})
}
