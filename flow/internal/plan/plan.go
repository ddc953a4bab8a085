// Package plan is the checked form of a Flow file, which the engine runs. A
// plan does not change once it is made, so any number of runs share it.
package plan

import (
	"log/slog"
	"time"

	"github.com/actionmesh/actionmesh/flow/internal/stage"
	"github.com/actionmesh/actionmesh/flow/internal/syntax"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/mesh"
)

// InheritedPrefix begins the headers that every nested call inherits, such as
// those of the caller's identity.
const InheritedPrefix = "x-a11-"

// A Flow is one flow of a file.
type Flow struct {
	// Name is empty for the file's entry.
	Name            string
	Schema          *mesh.Schema
	Body            *Body
	Inputs, Outputs []*Channel
	Headers         []Header
	// Readings are those of the ports that hold times or durations, by name.
	Readings map[string]value.Reading
	// Calls are all the calls in the flow, at any depth.
	Calls []*Call
}

// A Header fills a channel from the header of that name.
type Header struct {
	Name    string
	Default value.Value
	Channel *Channel
}

// A Body is statements that start together: a flow, block, branch or pass.
type Body struct {
	// Depth counts the bodies around this one, and Loops the passes among them
	// and itself.
	Depth, Loops int
	Channels     []*Channel
	Steps        []*Step
	Calls        []*Call
	// Reads are all the reads in the body, at any depth.
	Reads []*Read
}

// A Kind is what a channel is in the source.
type Kind int

// The kinds of channels.
const (
	// Given channels get at most one value when their body starts.
	Given Kind = iota
	// Derived channels are filled from their Source, once they are read.
	Derived
	Input
	Output
	Node
	// Attached is "node(id)".
	Attached
	CallInput
	CallOutput
)

// A Channel is a stream that exists once in each run of its body.
type Channel struct {
	Name  string
	Pos   syntax.Pos
	Kind  Kind
	Body  *Body
	Index int
	// Single says that it has at most one value. For a derived channel or an
	// external action's port, that is found when the body starts.
	Single bool
	Skip   int
	Reads  []*Read
	// Writers counts the steps that write it. If there are none, it stays open
	// for Closers: the steps that wait for it or abort it.
	Writers, Closers int
	// Watched says that its end matters, and Lent that its id is used.
	Watched, Lent bool
	Call          *Call
	// Undecided marks a port of an external action that is only waited for,
	// and so may be an input after all.
	Undecided bool
	Source    Source
	// Holds are the reads in Source, and Uses the channels that it names.
	Holds []*Read
	Uses  []*Channel
}

// A Read is one place in the source that reads a channel. Values are kept for
// it until it has read them, or can no longer run.
type Read struct {
	Channel *Channel
	Index   int
	// Take is a value read, which takes one value from the shared cursor.
	Take bool
	// Replay says that it is in a loop that the channel is outside of.
	Replay bool
}

// An Env is what an expression is evaluated in.
type Env struct {
	It, State value.Value
	// Taken has a value for each of the expression's reads.
	Taken []value.Value
}

// An Eval computes a value without waiting.
type Eval func(Env) (value.Value, error)

// An Expr is an expression, with the reads that come before each evaluation.
type Expr struct {
	Reads []*Read
	Eval  Eval
}

// A Source is a [*Read], [*Expr], [*Staged], [*Merge], [*Outcome] or [*NodeID].
type Source interface{ isSource() }

func (*Read) isSource()    {}
func (*Expr) isSource()    {}
func (*Staged) isSource()  {}
func (*Merge) isSource()   {}
func (*Outcome) isSource() {}
func (*NodeID) isSource()  {}

// Staged is a source with one stage after it.
type Staged struct {
	From       Source
	Definition *stage.Definition
	Literals   stage.Literals
	Expr       *Expr
	Then       Source
	Try        bool
	Into       *Channel
}

// A Merge is zip or interleave.
type Merge struct {
	Zip     bool
	Sources []Source
}

// An Outcome is the status of a subject or, for a race, the winner's position.
type Outcome struct {
	Subject Subject
	Race    bool
}

// A NodeID is the id of a node.
type NodeID struct{ Channel *Channel }

// A Subject is a step or a channel, as something that ends.
type Subject struct {
	Name    string
	Step    *Step
	Channel *Channel
	// Closes says that waiting ends the channel if it has no writer.
	Closes bool
}

// A Step is one statement at run time.
type Step struct {
	Pos   syntax.Pos
	Text  string
	Body  *Body
	Index int
	Try   bool
	After []Subject
	Op    Op
	// Reads are those in the step, at any depth.
	Reads []*Read
	// Writes and Closes are the channels of Body that count the step among
	// their writers, or their closers.
	Writes, Closes []*Channel
	// Uses are the channels that the step itself reads, and Feeds writes.
	Uses, Feeds []*Channel
}

// An Op is what a step does.
type Op interface{ isOp() }

type op struct{}

func (op) isOp() {}

// The operations.
type (
	Pipe struct {
		op
		Source  Source
		Targets []*Channel
	}
	Call struct {
		op
		Step   *Step
		Action syntax.Name
		// Flow is the flow of the file that has the action's name, if any.
		Flow    *Flow
		Remote  bool
		Ports   []*Channel
		Timeout *time.Duration
		ID      *Expr
		Forward []string
		Headers []SetHeader
	}
	Block struct {
		op
		Body *Body
	}
	If struct {
		op
		Condition  *Expr
		Then, Else *Body
	}
	// A Loop is "for" if it has a Source, and else "repeat".
	Loop struct {
		op
		Source        Source
		First         value.Value
		Parallel, Max int
		Names         []*Channel
		Index         *Channel
		Body          *Body
		// Stop is tested after each pass, and ends the loop if it equals StopOn.
		Stop   *Expr
		StopOn bool
		Carry  *Read
	}
	Wait struct {
		op
		Subjects []Subject
		Race     bool
		Timeout  *time.Duration
		Targets  []*Channel
	}
	// A Gather waits for the values of single channels.
	Gather struct {
		op
		Reads []*Read
	}
	Attach struct {
		op
		ID      *Expr
		Channel *Channel
	}
	Log struct {
		op
		Level   slog.Level
		Message *Expr
	}
	Cancel struct {
		op
		Call *Step
	}
	// A Fail is "abort" if it has a Target. Operands gives a list.
	Fail struct {
		op
		Target   *Channel
		Operands *Expr
	}
)

// A SetHeader is one entry of "with".
type SetHeader struct {
	Name  string
	Value *Expr
}
