// Package stage holds the stages of a pipeline, and the streams that they join.
package stage

import (
	"context"
	"log/slog"
	"time"

	"github.com/actionmesh/actionmesh/flow/internal/builtin"
	"github.com/actionmesh/actionmesh/flow/internal/value"
)

// A Syntax is the form of a stage's arguments.
type Syntax int

// The forms of arguments.
const (
	Bare         Syntax = iota
	Count               // first 3
	Expr                // map e
	OptionalExpr        // sum [e]
	Text                // mime "glob"
	OptionalText        // join ["sep"]
	Pattern             // match "pattern"
	Duration            // pace 1s
	Source              // then s
	Order               // sort [by e] [desc]
	State               // scan 0 as a, e
	Log                 // log [LEVEL] [e]
	Logf                // logf [LEVEL] "format" [e, ...]
)

// A Trait is a fact about a stage that the checker and the runtime need.
type Trait int

// The traits.
const (
	// Stateless stages may run in parallel.
	Stateless Trait = 1 << iota
	// Multiplies says that one value in can be several out.
	Multiplies
	// Reduces says that at most one value comes out.
	Reduces
	// Selects says that the values that come out are values that went in.
	Selects
	// IgnoresTry says that a failing value cannot just be dropped.
	IgnoresTry
)

// A Definition is one row of [Table].
type Definition struct {
	Syntax Syntax
	traits Trait
	// One of these is set.
	start func(*Args) machine
	wrap  func(*Args, Stream) Stream
}

// Is reports whether the stage has the trait.
func (d *Definition) Is(trait Trait) bool { return d.traits&trait != 0 }

const reducer = Reduces | IgnoresTry

// Table has every stage by name. A new one needs only a row here.
var Table = map[string]*Definition{
	"map":       {Expr, Stateless, mapping, nil},
	"where":     {Expr, Stateless | Selects, where, nil},
	"truncate":  {Count, Stateless, truncate, nil},
	"chunk":     {Count, Stateless | Multiplies, chunk, nil},
	"flatten":   {Bare, Stateless | Multiplies, flatten, nil},
	"match":     {Pattern, Stateless | Multiplies, match, nil},
	"mime":      {Text, Stateless | Selects, mime, nil},
	"text":      {Bare, Stateless, text, nil},
	"strformat": {Text, Stateless, strformat, nil},
	"json":      {Bare, Stateless, parseJSON, nil},
	"packb":     {Bare, Stateless, packb, nil},
	"first":     {Count, Selects, nil, first},
	"last":      {Count, Selects, last, nil},
	"drop":      {Count, Selects, drop, nil},
	"batch":     {Count, Multiplies, batch, nil},
	"window":    {Count, Multiplies, window, nil},
	"group":     {Expr, Multiplies | IgnoresTry, group, nil},
	"distinct":  {Bare, Selects, distinct, nil},
	"sort":      {Order, Selects | IgnoresTry, sort, nil},
	"scan":      {State, IgnoresTry, scan, nil},
	"then":      {Source, Multiplies, nil, then},
	"timeout":   {Duration, Selects, nil, timeout},
	"pace":      {Duration, Selects, pace, nil},
	"log":       {Log, Selects, log, nil},
	"logf":      {Logf, Selects, log, nil},
	"collect":   {Bare, reducer, collect, nil},
	"count":     {Bare, reducer, count, nil},
	"join":      {OptionalText, reducer, join, nil},
	"sum":       {OptionalExpr, reducer, sum, nil},
	"avg":       {OptionalExpr, reducer, average, nil},
	"min":       {OptionalExpr, reducer, extreme(-1), nil},
	"max":       {OptionalExpr, reducer, extreme(+1), nil},
	"fold":      {State, reducer, fold, nil},
}

// Literals are the arguments of a stage that are known before it runs.
type Literals struct {
	Count      int
	Text       string
	Duration   time.Duration
	Pattern    *builtin.Pattern
	Start      value.Value
	Level      slog.Level
	Descending bool
	// Parallel is 0 if the stage takes one value at a time.
	Parallel  int
	Unordered bool
}

// A Budget counts the memory that a run holds.
type Budget interface {
	// Hold adds size, which may be negative, and fails past the limit.
	Hold(size int) error
}

// Args are what one run of a stage is given.
type Args struct {
	*Literals
	// Eval computes the stage's expression. It is nil if there is none.
	Eval func(ctx context.Context, it, state value.Value) (value.Value, error)
	// Open opens the stream of "then".
	Open func() Stream
	// Tolerate, if set, takes the failure of a value in place of the stream.
	Tolerate func(context.Context, error) error
	Budget   Budget

	held int
}

// eval gives the stage's expression for v, or else v itself, decoded.
func (a *Args) eval(ctx context.Context, v, state value.Value) (value.Value, error) {
	v, err := value.Decode(v)
	if err != nil || a.Eval == nil {
		return v, err
	}
	return a.Eval(ctx, v, state)
}

// hold counts memory that the stage keeps, until it is closed at the latest.
func (a *Args) hold(size int) error {
	a.held += size
	return a.Budget.Hold(size)
}

func (a *Args) release() { _ = a.hold(-a.held) } // giving back cannot fail

// Open runs the stage over in, which it then owns.
func (d *Definition) Open(ctx context.Context, args *Args, in Stream) Stream {
	if d.wrap != nil {
		return d.wrap(args, in)
	}
	m := d.start(args)
	if step := m.step; args.Tolerate != nil && !d.Is(IgnoresTry) {
		m.step = func(ctx context.Context, v value.Value, out []value.Value) ([]value.Value, error) {
			more, err := step(ctx, v, out)
			if err != nil && ctx.Err() == nil {
				return out, args.Tolerate(ctx, err)
			}
			return more, err
		}
	}
	if args.Parallel > 1 {
		return m.inParallel(ctx, in, args.Parallel, !args.Unordered)
	}
	return m.over(in, args.release)
}
