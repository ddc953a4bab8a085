package check

import (
	"slices"

	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/syntax"
	"github.com/actionmesh/actionmesh/flow/internal/value"
)

// body checks statements in a scope of their own, which prepare sets up.
func (c *checker) body(statements []*syntax.Stmt, prepare func()) *plan.Body {
	body, outer, firstRead := new(plan.Body), c.scope, len(c.reads)
	c.scope = &scope{parent: outer, body: body, symbols: map[string]*symbol{}}
	if outer != nil {
		body.Depth, body.Loops, c.scope.guarded = outer.body.Depth+1, outer.body.Loops, outer.guarded
	}
	prepare()
	c.statements(statements)
	c.scope, body.Reads = outer, slices.Clip(c.reads[firstRead:])
	return body
}

func (c *checker) statements(statements []*syntax.Stmt) {
	for _, s := range statements {
		if c.spend(s.Pos, 1) {
			c.statement(s)
		}
	}
}

// step adds the step whose operation build gives, with all that it mentions.
func (c *checker) step(s *syntax.Stmt, build func(*plan.Step) plan.Op) *plan.Step {
	body := c.scope.body
	step := &plan.Step{Pos: s.Pos, Text: s.Text, Try: s.Try, Body: body, Index: len(body.Steps)}
	body.Steps = append(body.Steps, step)
	firstRead, firstWrite, firstClose, uses, feeds := len(c.reads), len(c.writes), len(c.closes), c.uses, c.feeds
	c.uses, c.feeds = nil, nil
	for _, name := range s.After {
		step.After = append(step.After, c.subject(syntax.Ref{name}, true))
	}
	step.Op = build(step)
	step.Reads, step.Uses, step.Feeds = slices.Clip(c.reads[firstRead:]), c.uses, c.feeds
	step.Writes, step.Closes = ownedBy(body, c.writes[firstWrite:]), ownedBy(body, c.closes[firstClose:])
	for _, channel := range step.Writes {
		channel.Writers++
	}
	for _, channel := range step.Closes {
		channel.Closers++
	}
	c.uses, c.feeds = uses, feeds
	return step
}

func ownedBy(body *plan.Body, channels []*plan.Channel) []*plan.Channel {
	owned := slices.DeleteFunc(slices.Clone(channels), func(channel *plan.Channel) bool { return channel.Body != body })
	slices.SortFunc(owned, func(a, b *plan.Channel) int { return a.Index - b.Index })
	return slices.Compact(owned)
}

// statement checks the forms that are not exactly one step, and passes on the rest.
func (c *checker) statement(s *syntax.Stmt) {
	switch form := s.Form.(type) {
	case nil:
		c.bind(s.Bound, new(symbol))
	case *syntax.Call:
		c.call(s, form)
	case *syntax.Node:
		c.node(s, form)
	case *syntax.NodeMap:
		if known := c.find(form.Name.Text); known == nil || !known.nodeMap {
			c.bind(form.Name, &symbol{nodeMap: true})
		}
		c.statements(form.Body)
	case *syntax.Let:
		c.let(s, form)
	case *syntax.Advance:
		c.advance(s, form.Name)
	case *syntax.Carry:
		c.carry(s, form)
	case *syntax.Stop:
		c.stop(s, form)
	case *syntax.Skip:
		c.skip(s, form)
	case *syntax.SkipCount:
		c.skipCount(form)
	default:
		c.bindStep(s, c.step(s, func(*plan.Step) plan.Op { return c.operation(s) }))
	}
}

// bindStep makes the name of a statement stand for its status.
func (c *checker) bindStep(s *syntax.Stmt, step *plan.Step) {
	if s.Bound.Text == "" {
		return
	}
	bound, mode := &symbol{step: step}, syntax.WaitOne
	if wait, ok := s.Form.(*syntax.Wait); ok {
		mode = wait.Mode
	}
	if mode != syntax.WaitAll {
		bound.channel = c.derive(s.Bound, func() plan.Source {
			return &plan.Outcome{Subject: plan.Subject{Step: step}, Race: mode == syntax.WaitFirst}
		})
	}
	c.bind(s.Bound, bound)
}

func (c *checker) operation(s *syntax.Stmt) plan.Op {
	switch form := s.Form.(type) {
	case *syntax.Pipe:
		if s.Bound.Text != "" && len(form.Targets) > 1 {
			c.Addf(s.Pos, "a pipe that has a name takes one destination")
		}
		source, _ := c.source(form.Source)
		return &plan.Pipe{Source: source, Targets: c.targets(form.Targets...)}
	case *syntax.Block:
		return &plan.Block{Body: c.body(form.Body, func() {})}
	case *syntax.If:
		guard := func() { c.scope.guarded = true }
		return &plan.If{Condition: c.value(form.Condition), Then: c.body(form.Then, guard), Else: c.body(form.Else, guard)}
	case *syntax.Loop:
		return c.loop(s, form)
	case *syntax.Wait:
		return c.wait(s.Pos, form)
	}
	if !c.scope.guarded && s.After == nil {
		c.Addf(s.Pos, `all statements of a body start together, so this would run at once; put it in an "if", or add "after"`)
	}
	switch form := s.Form.(type) {
	case *syntax.Log:
		return &plan.Log{Level: form.Level, Message: c.value(form.Message)}
	case *syntax.Cancel:
		found := c.lookup(form.Name)
		if found.call == nil && !found.mistaken() {
			c.Addf(form.Name.Pos, "%q is not a call, and cannot be cancelled", form.Name.Text)
		}
		return &plan.Cancel{Call: found.step}
	}
	return c.fail(s.Pos, s.Form.(*syntax.Fail))
}

func (c *checker) fail(at syntax.Pos, form *syntax.Fail) plan.Op {
	fail, operands := new(plan.Fail), &syntax.List{Pos: at}
	if form.Target != nil {
		fail.Target = c.destination(form.Target)
		c.closes = append(c.closes, fail.Target)
	}
	for i, operand := range form.Operands {
		if name, ok := operand.(syntax.Name); ok && i == 0 && c.find(name.Text) == nil {
			c.unknown(name, "code", slices.Values(value.CodeNames()))
		}
		operands.Items = append(operands.Items, syntax.Item{Value: operand})
	}
	fail.Operands = c.value(operands)
	return fail
}

func (c *checker) wait(at syntax.Pos, form *syntax.Wait) plan.Op {
	wait := &plan.Wait{Race: form.Mode == syntax.WaitFirst, Timeout: form.Timeout}
	for _, ref := range form.Subjects {
		subject := c.subject(ref, true)
		if wait.Race && (subject.Channel != nil || subject.Step != nil && c.lookup(ref[0]).call == nil) {
			c.Addf(ref[0].Pos, `"wait first of" takes calls, and %q is not one`, subject.Name)
		} else if form.Mode == syntax.Drain && !subject.Closes && (subject.Channel != nil || subject.Step != nil) {
			c.Addf(ref[0].Pos, `%q is not a destination; did you mean "wait"?`, subject.Name)
		}
		wait.Subjects = append(wait.Subjects, subject)
	}
	wait.Targets = c.targets(form.Targets...)
	if form.Mode == syntax.WaitAll && form.Targets != nil {
		c.Addf(at, noValueOfAll)
	}
	return wait
}

func (c *checker) nodeMap(name syntax.Name) {
	if found := c.find(name.Text); name.Text != "" && (found == nil || !found.nodeMap) {
		c.Addf(name.Pos, "unknown node map %q; declare it with: nodes %[1]s", name.Text)
	}
}

func (c *checker) node(s *syntax.Stmt, form *syntax.Node) {
	c.nodeMap(form.Map)
	channel := c.channel(s.Bound, plan.Node, false)
	if form.ID != nil {
		channel.Kind = plan.Attached
		c.step(s, func(*plan.Step) plan.Op { return &plan.Attach{ID: c.value(form.ID), Channel: channel} })
	}
	c.bind(s.Bound, &symbol{channel: channel})
}

func (c *checker) call(s *syntax.Stmt, form *syntax.Call) {
	call := &plan.Call{Action: form.Action, Remote: form.Remote, Timeout: form.Timeout, Forward: form.Forward}
	if form.Action.Text != "" {
		call.Flow = c.flows[form.Action.Text]
	}
	c.nodeMap(form.Via)
	c.flow.Calls, c.scope.body.Calls = append(c.flow.Calls, call), append(c.scope.body.Calls, call)
	call.Step = c.step(s, func(*plan.Step) plan.Op {
		if form.ID != nil {
			call.ID = c.value(form.ID)
		}
		for _, header := range form.Headers {
			call.Headers = append(call.Headers, plan.SetHeader{Name: c.headerName(header.Key), Value: c.value(header.Value)})
		}
		return call
	})
	bound := &symbol{step: call.Step, call: call, ports: map[portUse]*symbol{}}
	for _, arg := range form.Args {
		c.step(&syntax.Stmt{Pos: arg.Key.Pos, After: s.After}, func(*plan.Step) plan.Op {
			pipe := new(plan.Pipe)
			pipe.Source, _ = c.source(arg.Value)
			if port := c.port(bound, arg.Key, plan.CallInput).channel; port != nil {
				pipe.Targets, c.writes, c.feeds = []*plan.Channel{port}, append(c.writes, port), append(c.feeds, port)
			}
			return pipe
		})
	}
	if s.Bound.Text != "" {
		c.bind(s.Bound, bound)
	} else if c.find(form.Action.Text) == nil {
		c.bind(form.Action, bound)
	}
}

func (c *checker) skip(s *syntax.Stmt, form *syntax.Skip) {
	for _, x := range form.Sources {
		if name, ok := x.(syntax.Name); ok && c.lookup(name).call != nil {
			c.step(s, func(*plan.Step) plan.Op { return new(plan.Wait) }) // outputs with no reader are drained anyway
			continue
		}
		c.step(s, func(*plan.Step) plan.Op {
			source, _ := c.source(x)
			return &plan.Pipe{Source: source}
		})
	}
}

func (c *checker) skipCount(form *syntax.SkipCount) {
	found, rest := c.resolve(form.Target, plan.CallOutput)
	if found.is(plan.Input, plan.CallOutput, plan.Node, plan.Attached) && len(rest) == 0 {
		found.channel.Skip += min(form.Count, 1<<40)
	} else if !found.mistaken() {
		c.Addf(form.Target[0].Pos, `"skip N" takes a readable port or a node; for anything else use "| drop N"`)
	}
}
