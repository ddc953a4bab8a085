package plan

import "time"

// A Review is what a human step asks about each record.
type Review struct {
	Instructions string
	// Timeout is how long each record waits. Zero is no bound.
	Timeout time.Duration
	// NeedsComment says that a rejection must give its reason.
	NeedsComment bool
}

func (l *loader) review(d *draft, step mapping) {
	keys := l.mapping(step["hitl"], "hitl")
	l.refuseUnknown(keys, "instructions", "timeout", "require_comment_on_reject", "port")
	d.ImplAt = l.placeOf(d.node)
	d.Review = &Review{
		Instructions: l.text(keys["instructions"]),
		Timeout:      time.Duration(l.limit(keys, "timeout")) * time.Second,
		NeedsComment: l.flag(keys["require_comment_on_reject"], true),
	}
}
