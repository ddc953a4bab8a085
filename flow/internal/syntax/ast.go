// Package syntax turns the text of Flow into a tree.
package syntax

import (
	"log/slog"
	"time"

	"github.com/actionmesh/actionmesh/flow/internal/stage"
	"github.com/actionmesh/actionmesh/flow/internal/value"
)

// A File is the declarations of one source.
type File struct {
	Flows   []*Flow
	Structs []*Struct
}

// A Name is an identifier. Its Text is empty where it is left out.
type Name struct {
	Pos
	Text string
}

// A Ref is names joined by dots.
type Ref []Name

// A Type is a type as written. "T[]" is "list[T]".
type Type struct {
	Name
	Quoted bool
	Params []*Type
}

type Flow struct {
	Name
	Description string
	Ports       []*Port
	Headers     []*Header
	Body        []*Stmt
}

type Port struct {
	Name
	Type                     *Type // nil after a syntax error
	Output, Stream, Required bool
	Description              string
}

type Header struct {
	Name
	Alias       Name
	Default     Expr
	Description string
}

type Struct struct {
	Name
	Description string
	Fields      []*Field
}

// A Field is a field of a struct. Limits that are not given are nil.
type Field struct {
	Name
	Type           *Type
	Required       bool
	Unique, Range  *Pos
	Low, High      value.Value
	Matching       *Name
	OneOf, Default Expr
	Description    string
}

// An Expr is an expression, or a source of values.
type Expr interface{ At() Pos }

// The expressions, with [Name].
type (
	Literal struct {
		Pos
		Value value.Value
	}
	It struct{ Pos }
	// A Lookup is "x.key" or "x[key]".
	Lookup struct {
		Pos
		X, Key Expr
	}
	// An Apply is a function, zip or interleave with its arguments.
	Apply struct {
		Name
		Args []Expr
	}
	Binary struct {
		Pos
		Operator    string
		Left, Right Expr
	}
	Not struct {
		Pos
		X Expr
	}
	Cast struct {
		Pos
		X    Expr
		Type *Type
	}
	List struct {
		Pos
		Items []Item
	}
	Record struct {
		Pos
		Type  *Type // of "Type{...}"
		Items []Item
	}
	Status struct {
		Pos
		Subject Ref
	}
	// A Race is "wait first of" as a value.
	Race struct {
		Pos
		Wait *Wait
	}
	// A Pipeline has at least one stage.
	Pipeline struct {
		Pos
		Source Expr
		Stages []*Stage
	}
)

// An Item is one entry of a list or record.
type Item struct {
	Key    Name
	Value  Expr
	Spread bool
}

// A Stage is one stage of a pipeline.
type Stage struct {
	Name
	stage.Literals
	Definition *stage.Definition
	// Arg is the stage's expression, or the source of "then".
	Arg Expr
	// First and State are "L as a" of scan and fold.
	First Expr
	State Name
	Try   bool
	Into  Ref
}

// A Stmt is a statement, with the parts that many forms share.
type Stmt struct {
	Pos
	// Text is the source of the statement, up to its block.
	Text  string
	Bound Name
	Try   bool
	After []Name
	// Form is nil after a syntax error.
	Form Form
}

// A Form is what is particular to one kind of statement.
type Form interface{ isForm() }

type form struct{}

func (form) isForm() {}

// A WaitMode says how many subjects a wait has, and how many must end.
type WaitMode int

// The modes of a wait.
const (
	WaitOne WaitMode = iota
	WaitFirst
	WaitAll
	Drain
)

// The forms of statements.
type (
	Pipe struct {
		form
		Source  Expr
		Targets []Ref
	}
	Call struct {
		form
		Action        Name
		Remote        bool
		Args, Headers []Item
		Forward       []string
		Via           Name
		Timeout       *time.Duration
		ID            Expr
	}
	Block struct {
		form
		Body []*Stmt
	}
	Wait struct {
		form
		Mode              WaitMode
		Subjects, Targets []Ref
		Timeout           *time.Duration
	}
	// A Loop is "for" if it has a Source, and else "repeat".
	Loop struct {
		form
		Names         []Name
		Source, First Expr
		Parallel, Max int
		Body          []*Stmt
	}
	If struct {
		form
		Condition  Expr
		Then, Else []*Stmt
	}
	Node struct {
		form
		ID  Expr
		Map Name
	}
	NodeMap struct {
		form
		Name Name
		Body []*Stmt
	}
	Let struct {
		form
		Names  []Name
		Source Expr
	}
	Advance struct {
		form
		Name Name
	}
	Carry struct {
		form
		Name   Name
		Source Expr
	}
	// A Stop is "until" or "while".
	Stop struct {
		form
		While     bool
		Condition Expr
	}
	Skip struct {
		form
		Sources []Expr
	}
	SkipCount struct {
		form
		Count  int
		Target Ref
	}
	Log struct {
		form
		Level   slog.Level
		Message Expr
	}
	Cancel struct {
		form
		Name Name
	}
	// A Fail is "abort" if it has a Target.
	Fail struct {
		form
		Target   Ref
		Operands []Expr
	}
)
