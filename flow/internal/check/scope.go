package check

import (
	"maps"
	"slices"

	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/syntax"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/mesh"
)

// A scope is the names of one body.
type scope struct {
	parent  *scope
	body    *plan.Body
	symbols map[string]*symbol
	// loop is set for the body of a pass, with the name that it carries.
	loop    *plan.Loop
	carried string
	// guarded says that an "if" or a loop is around the body.
	guarded bool
}

// A symbol is what a name or a port of a call stands for. One with nothing set
// stands for a mistake that has been reported.
type symbol struct {
	// channel is what reading it gives, and step the statement that it names.
	channel *plan.Channel
	step    *plan.Step
	shape   *shape
	call    *plan.Call
	// ports and derived are the symbols made from this one, by name.
	ports   map[portUse]*symbol
	derived map[string]*symbol
	let     *let
	nodeMap bool
}

// A let is what "advance" needs to bind a name again.
type let struct {
	source   syntax.Expr
	advances int
}

type portUse struct {
	name string
	kind plan.Kind
}

func (s *symbol) mistaken() bool { return s.channel == nil && s.step == nil && !s.nodeMap }

func (s *symbol) is(kinds ...plan.Kind) bool {
	return s.channel != nil && slices.Contains(kinds, s.channel.Kind)
}

func (s *symbol) writable() bool { return s.is(plan.Output, plan.Node, plan.Attached, plan.CallInput) }

func (c *checker) find(name string) *symbol {
	for s := c.scope; s != nil; s = s.parent {
		if found := s.symbols[name]; found != nil {
			return found
		}
	}
	return nil
}

// lookup reports an unknown name.
func (c *checker) lookup(name syntax.Name) *symbol {
	if found := c.find(name.Text); found != nil {
		return found
	}
	c.unknown(name, "name", func(yield func(string) bool) {
		for s := c.scope; s != nil; s = s.parent {
			maps.Keys(s.symbols)(yield)
		}
	})
	return new(symbol)
}

func (c *checker) bind(name syntax.Name, to *symbol) {
	if c.find(name.Text) != nil {
		c.Addf(name.Pos, "the name %q is already in use", name.Text)
	} else if name.Text != "" {
		c.scope.symbols[name.Text] = to
	}
}

func newChannel(body *plan.Body, name syntax.Name, kind plan.Kind, single bool) *plan.Channel {
	channel := &plan.Channel{Name: name.Text, Pos: name.Pos, Kind: kind, Single: single, Body: body, Index: len(body.Channels)}
	body.Channels = append(body.Channels, channel)
	return channel
}

func (c *checker) channel(name syntax.Name, kind plan.Kind, single bool) *plan.Channel {
	return newChannel(c.scope.body, name, kind, single)
}

// derive returns a channel that is filled, when it is first read, from the
// source that build gives.
func (c *checker) derive(name syntax.Name, build func() plan.Source) *plan.Channel {
	firstRead, uses := len(c.reads), c.uses
	c.uses = nil
	source := build()
	channel := c.channel(name, plan.Derived, false)
	channel.Source, channel.Holds, channel.Uses = source, slices.Clip(c.reads[firstRead:]), c.uses
	c.uses = uses
	return channel
}

// read records a mention that reads channel.
func (c *checker) read(channel *plan.Channel, take bool) *plan.Read {
	read := &plan.Read{Channel: channel, Index: len(channel.Reads), Take: take, Replay: channel.Body.Loops != c.scope.body.Loops}
	channel.Reads, c.reads, c.uses = append(channel.Reads, read), append(c.reads, read), append(c.uses, channel)
	return read
}

// either is the kind of a port that may be an input or an output.
const either plan.Kind = -1

// port returns a port of a call, as kind.
func (c *checker) port(owner *symbol, name syntax.Name, kind plan.Kind) *symbol {
	call, undecided := owner.call, false
	if kind == either {
		isInput := call.Flow != nil && hasPort(call.Flow.Schema.Inputs, name.Text) || owner.ports[portUse{name.Text, plan.CallInput}] != nil
		kind, undecided = plan.CallOutput, !isInput && call.Flow == nil
		if isInput {
			kind = plan.CallInput
		}
	}
	use := portUse{name.Text, kind}
	if owner.ports[use] == nil {
		if call.Flow != nil && !c.checkPort(call.Flow.Schema, name, kind) {
			return new(symbol)
		}
		channel := newChannel(call.Step.Body, name, kind, false)
		channel.Call, channel.Undecided, call.Ports = call, undecided, append(call.Ports, channel)
		if kind == plan.CallInput {
			deliver(channel)
		}
		owner.ports[use] = &symbol{channel: channel, shape: shapeOf(c.portTypes[portKey{call.Flow, name.Text}])}
	}
	found := owner.ports[use]
	found.channel.Undecided = found.channel.Undecided && undecided
	return found
}

func hasPort(ports []mesh.Port, name string) bool {
	return slices.ContainsFunc(ports, func(port mesh.Port) bool { return port.Name == name })
}

func (c *checker) checkPort(schema *mesh.Schema, name syntax.Name, kind plan.Kind) bool {
	_, problem := plan.FindPort(schema, name.Text, kind)
	if problem != "" {
		c.Addf(name.Pos, "%s", problem)
	}
	return problem == ""
}

// resolve returns what a name, or a call and its port, stands for, with the
// names that are left over.
func (c *checker) resolve(ref syntax.Ref, kind plan.Kind) (*symbol, syntax.Ref) {
	found := c.lookup(ref[0])
	if found.call != nil && len(ref) > 1 {
		return c.port(found, ref[1], kind), ref[2:]
	}
	return found, ref[1:]
}

// destination returns the channel that ref names, or a stand-in.
func (c *checker) destination(ref syntax.Ref) *plan.Channel {
	found, rest := c.resolve(ref, plan.CallInput)
	if found.writable() && len(rest) == 0 {
		c.feeds = append(c.feeds, found.channel)
		return found.channel
	}
	if !found.mistaken() {
		c.Addf(ref[0].Pos, "%q cannot be written; a destination is an out port, a node or an input of a call", ref.String())
	}
	return c.channel(ref[0], plan.Node, false)
}

func (c *checker) targets(refs ...syntax.Ref) (channels []*plan.Channel) {
	for _, ref := range refs {
		channels = append(channels, c.destination(ref))
	}
	c.writes = append(c.writes, channels...)
	return channels
}

// subject returns something that ends. Waiting closes a destination that has no writer.
func (c *checker) subject(ref syntax.Ref, waits bool) plan.Subject {
	found, rest := c.resolve(ref, either)
	subject := plan.Subject{Name: ref.String()}
	switch {
	case found.mistaken():
	case len(rest) > 0 || found.step == nil && (found.nodeMap || found.is(plan.Given, plan.Derived)):
		c.Addf(ref[0].Pos, "%q is a value, and has no status; name a call, a named statement, a port or a node", subject.Name)
	case found.step != nil:
		subject.Step = found.step
	default:
		found.channel.Watched, subject.Channel = true, found.channel
		if subject.Closes = waits && found.writable(); subject.Closes {
			c.closes = append(c.closes, found.channel)
		}
	}
	return subject
}

// property returns a value that is made from owner once for all its readers.
func property(owner *symbol, body *plan.Body, name syntax.Name, source plan.Source) *symbol {
	if owner.derived == nil {
		owner.derived = map[string]*symbol{}
	}
	if owner.derived[name.Text] == nil {
		channel := newChannel(body, name, plan.Derived, false)
		channel.Source, owner.derived[name.Text] = source, &symbol{channel: channel}
	}
	return owner.derived[name.Text]
}

// status returns the status of the start of ref, and the fields asked of it.
func (c *checker) status(ref syntax.Ref) (*symbol, syntax.Ref) {
	size := 1
	if found := c.lookup(ref[0]); found.call != nil && len(ref) > 1 && !slices.Contains(value.StatusFields, ref[1].Text) {
		size = 2
	}
	owner, _ := c.resolve(ref[:size], either)
	subject, body := c.subject(ref[:size], false), c.scope.body
	if subject.Step != nil {
		body = subject.Step.Body
	} else if subject.Channel != nil {
		body = subject.Channel.Body
	}
	return property(owner, body, syntax.Name{Pos: ref[0].Pos, Text: "status"}, &plan.Outcome{Subject: subject}), ref[size:]
}
