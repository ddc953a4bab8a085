package sched

import (
	"slices"
	"time"

	"github.com/actionmesh/actionmesh/internal/steer"
)

// maxBuiltins bounds the built-in calls that run at once.
const maxBuiltins = 1024

// A Kind says how a call shares the slots.
type Kind uint8

const (
	// Live and Durable calls of one priority share the slots evenly, while both wait.
	Live Kind = iota
	Durable
	// Builtin calls take no slot, so that a full worker still answers them.
	Builtin
	kinds
)

// A Request says what a call is, and so which permits it may take.
type Request struct {
	Action string
	Kind   Kind
	steer.Share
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
	request Request
	id      string // of the call, once it runs
	// slot is what the permit counts as, if it owns one.
	slot             slot
	lender, borrower *Permit
	// parked is the slot that it has given up while its call waits. blocks says that
	// no call of its action may start meanwhile.
	parked slot
	blocks bool
	// paidUntil is up to when its tenant has been charged for the slot.
	began, paidUntil time.Duration
}

// A slot says which counts a slot is in. The zero slot is none.
type slot struct{ owned, durable, urgent bool }

// Borrowed reports whether p is the last in a chain of lenders.
func (p *Permit) Borrowed() bool { return p.lender != nil && p.borrower == nil }

// permits accounts for a worker's slots. It knows nothing of who waits for them.
type permits struct {
	// reserved of the size slots are only for urgent calls.
	size, reserved int
	// used counts the slots that are owned. It can pass size for a moment, when a
	// parked call goes on just before the one that it waited for ends.
	used, durable, urgent int
	builtins              int
	// A draining worker gives out no more slots, and a paused one none for now.
	draining, paused bool
	// lastKind took the last slot. The other kind wins a tie.
	lastKind Kind
	// running holds the permits that can lend, by the id of their call. Callers
	// choose ids, so several calls may have the same.
	running map[string][]*Permit
	// capped counts the permits of each action that has a cap.
	capped map[string]int
	// blockers counts the permits that block each action. An action that has ever been
	// blocked keeps its entry, and is scheduled as one with a cap.
	blockers map[string]int
}

func (s *permits) hasSlot(priority int) bool {
	if s.draining || s.paused || s.used >= s.size {
		return false
	}
	return priority == steer.Urgent || s.used-s.urgent < s.size-s.reserved
}

// classOf returns the class in which the call of r competes.
func (s *permits) classOf(r *Request) class {
	c := class{priority: r.Level(), kind: r.Kind}
	if r.Kind == Builtin {
		c.priority = steer.Default
	} else if _, blocks := s.blockers[r.Action]; blocks || r.Cap > 0 && r.Cap < s.size {
		c.action = r.Action
	}
	return c
}

// atCap reports whether the action of r may have no further permit.
func (s *permits) atCap(r *Request) bool {
	return r.Cap > 0 && r.Cap < s.size && s.capped[r.Action] >= r.Cap || s.blockers[r.Action] > 0
}

// recurses reports whether an ancestor of r is a running call of the same action.
// The cap must not keep r out then, since that call waits for it.
func (s *permits) recurses(r *Request) bool {
	for _, id := range r.Ancestors {
		if slices.ContainsFunc(s.running[id], func(p *Permit) bool { return p.request.Action == r.Action }) {
			return true
		}
	}
	return false
}

func (s *permits) available(r *Request) bool {
	if r.Kind == Builtin {
		return s.builtins < maxBuiltins
	}
	if s.atCap(r) {
		// A limit in a policy lets the descendants of its calls through, of any action.
		return (s.blockers[r.Action] > 0 || s.recurses(r)) && s.lender(r.Ancestors) != nil
	}
	return s.hasSlot(r.Level()) || s.lender(r.Ancestors) != nil
}

// lender returns the nearest ancestor that has a slot to lend, or nil.
func (s *permits) lender(ancestors []string) *Permit {
	for _, id := range slices.Backward(ancestors) {
		for _, p := range s.running[id] {
			if p.borrower == nil && !p.parked.owned {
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
func (s *permits) take(r *Request) *Permit {
	if !s.available(r) {
		return nil
	}
	p := &Permit{request: *r}
	switch {
	case r.Kind == Builtin:
		s.builtins++
	case s.hasSlot(r.Level()) && !s.atCap(r):
		p.slot = slot{owned: true, durable: r.Kind == Durable, urgent: r.Level() == steer.Urgent}
		s.count(p.slot, 1)
		s.lastKind = r.Kind
	default:
		p.lender = s.lender(r.Ancestors)
		p.lender.borrower = p
	}
	if r.Cap > 0 {
		s.capped[r.Action]++
	}
	return p
}

func (s *permits) count(slot slot, by int) {
	if slot.owned {
		s.used += by
	}
	if slot.durable {
		s.durable += by
	}
	if slot.urgent {
		s.urgent += by
	}
}

func (s *permits) run(p *Permit, id string) {
	if p.request.Kind != Builtin {
		p.id = id
		s.running[id] = append(s.running[id], p)
	}
}

func (s *permits) park(p *Permit, blocks bool) {
	s.count(p.slot, -1)
	p.parked, p.slot, p.blocks = p.slot, slot{}, blocks
	if blocks {
		s.blockers[p.request.Action]++
	}
}

func (s *permits) unpark(p *Permit) {
	if p.blocks {
		s.blockers[p.request.Action]--
	}
	p.slot, p.parked, p.blocks = p.parked, slot{}, false
	s.count(p.slot, 1)
}

func (s *permits) free(p *Permit) {
	if p.parked.owned {
		s.unpark(p)
	}
	s.stopLending(p)
	if action := p.request.Action; p.request.Cap > 0 && s.capped[action] == 1 {
		delete(s.capped, action)
	} else if p.request.Cap > 0 {
		s.capped[action]--
	}
	if p.lender != nil {
		p.lender.borrower = p.borrower
	}
	switch {
	case p.borrower != nil: // the descendant that is using the slot takes p's place
		p.borrower.slot = p.slot
		p.borrower.lender = p.lender
	case p.request.Kind == Builtin:
		s.builtins--
	default:
		s.count(p.slot, -1)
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
