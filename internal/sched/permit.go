package sched

import "slices"

// maxBuiltins bounds the built-in calls that run at once.
const maxBuiltins = 1024

// A Kind says how a call shares the slots.
type Kind uint8

const (
	// Live and Durable calls share the slots evenly, while both wait.
	Live Kind = iota
	Durable
	// Builtin calls take no slot, so that a full worker still answers them.
	Builtin
	kinds
)

// A Class is the calls that wait in one queue.
type Class struct {
	Action string
	Kind   Kind
}

// A Request says what a call is, and so which permits it may take.
type Request struct {
	Class
	// Ancestors are the ids of the calls above it, whose slots it may borrow.
	Ancestors []string
}

// A Permit is the right to run one call.
//
// When no slot is free, a running call lends its own to a descendant, so that a
// pool cannot deadlock on itself. Lenders and borrowers form a chain, in which
// the first permit owns the slot.
type Permit struct {
	class            Class
	id               string // of the call, once it runs
	ownsSlot         bool
	durableSlot      bool // it counts in permits.durable
	lender, borrower *Permit
}

// Borrowed reports whether p is the last in a chain of lenders.
func (p *Permit) Borrowed() bool { return p.lender != nil && p.borrower == nil }

// permits accounts for a worker's slots. It knows nothing of who waits for them.
type permits struct {
	size, used int
	// durable counts the used slots that durable calls took.
	durable  int
	builtins int
	draining bool
	// lastKind took the last slot. The other kind wins a tie.
	lastKind Kind
	// running holds the permits that can lend, by the id of their call. Callers
	// choose ids, so several calls may have the same.
	running map[string][]*Permit
}

func (s *permits) hasSlot() bool { return !s.draining && s.used < s.size }

func (s *permits) available(r Request) bool {
	if r.Kind == Builtin {
		return s.builtins < maxBuiltins
	}
	return s.hasSlot() || s.lender(r) != nil
}

// lender returns the nearest ancestor that has not lent its slot, or nil.
func (s *permits) lender(r Request) *Permit {
	for _, id := range slices.Backward(r.Ancestors) {
		for _, p := range s.running[id] {
			if p.borrower == nil {
				return p
			}
		}
	}
	return nil
}

// preferred returns the kind that gets the next slot if both wait.
func (s *permits) preferred() Kind {
	live := s.used - s.durable
	if s.durable < live || s.durable == live && s.lastKind == Live {
		return Durable
	}
	return Live
}

// take returns a permit, or nil if none is available.
func (s *permits) take(r Request) *Permit {
	if !s.available(r) {
		return nil
	}
	p := &Permit{class: r.Class}
	switch {
	case r.Kind == Builtin:
		s.builtins++
	case s.hasSlot():
		p.ownsSlot = true
		s.used++
		s.lastKind = r.Kind
		if r.Kind == Durable {
			p.durableSlot = true
			s.durable++
		}
	default:
		p.lender = s.lender(r)
		p.lender.borrower = p
	}
	return p
}

func (s *permits) run(p *Permit, id string) {
	if p.class.Kind != Builtin {
		p.id = id
		s.running[id] = append(s.running[id], p)
	}
}

func (s *permits) free(p *Permit) {
	s.stopLending(p)
	if p.durableSlot {
		s.durable--
	}
	if p.lender != nil {
		p.lender.borrower = p.borrower
	}
	switch {
	case p.borrower != nil: // the descendant that is using the slot takes p's place
		p.borrower.ownsSlot = p.ownsSlot
		p.borrower.lender = p.lender
	case p.ownsSlot:
		s.used--
	case p.class.Kind == Builtin:
		s.builtins--
	}
}

func (s *permits) stopLending(p *Permit) {
	others := slices.DeleteFunc(s.running[p.id], func(other *Permit) bool { return other == p })
	if len(others) == 0 {
		delete(s.running, p.id)
	} else {
		s.running[p.id] = others
	}
}
