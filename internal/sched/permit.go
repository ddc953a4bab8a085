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
	// Cap is the most permits that its action may have, or 0 for any number.
	Cap int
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
	capped           bool // it counts in permits.capped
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
	// A draining worker gives out no more slots, and a paused one none for now.
	draining, paused bool
	// capped counts the permits of each action that has a cap.
	capped map[string]int
	// lastKind took the last slot. The other kind wins a tie.
	lastKind Kind
	// running holds the permits that can lend, by the id of their call. Callers
	// choose ids, so several calls may have the same.
	running map[string][]*Permit
}

func (s *permits) hasSlot() bool { return !s.draining && !s.paused && s.used < s.size }

// atCap reports whether the action of r has all the permits that it may have.
func (s *permits) atCap(r Request) bool { return r.Cap > 0 && s.capped[r.Action] >= r.Cap }

// recurses reports whether an ancestor of r is a running call of the same action.
// The cap must not keep r out then, since that call waits for it.
func (s *permits) recurses(r Request) bool {
	for _, id := range r.Ancestors {
		if slices.ContainsFunc(s.running[id], func(p *Permit) bool { return p.class.Action == r.Action }) {
			return true
		}
	}
	return false
}

func (s *permits) available(r Request) bool {
	if r.Kind == Builtin {
		return s.builtins < maxBuiltins
	}
	if s.atCap(r) {
		return s.recurses(r) && s.lender(r) != nil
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
	case s.hasSlot() && !s.atCap(r):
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
	if r.Cap > 0 {
		p.capped = true
		s.capped[r.Action]++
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
	if action := p.class.Action; p.capped && s.capped[action] == 1 {
		delete(s.capped, action)
	} else if p.capped {
		s.capped[action]--
	}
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
