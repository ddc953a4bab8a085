package door

import (
	"context"
	"fmt"
	"sync"
)

// shareRatio is how many requests a caller may have open for each place that is
// still free. A lone caller gets 7 places in 8, and the next as much of the rest.
const shareRatio = 7

// shares counts the open requests of each caller.
type shares struct {
	mu      sync.Mutex
	total   int
	byOwner map[string]int
}

// Stranger returns the caller under which clients that have yet to show a
// credential are counted together. It may call nothing.
func (c *Core) Stranger() *Caller { return &Caller{Owner: "stranger", core: c} }

// Admit counts a request that [Core.Admit] has let in against the caller's share,
// and gives it a [Memory], until release is called. The requests that a [Handler]
// gets have been admitted.
func (c *Caller) Admit(ctx context.Context) (_ context.Context, release func(), _ error) {
	if err := c.enter(); err != nil {
		return nil, nil, err
	}
	memory := Memory{c.core.inputs.Open(c.Owner), c.core.outputs.Open(c.Owner)}
	return context.WithValue(ctx, memoryKey{}, memory), sync.OnceFunc(func() {
		memory.Input.Close()
		memory.Output.Close()
		c.leave()
	}), nil
}

// AdmitCall is [Core.Admit] and [Caller.Admit] together, for one of the calls
// that share a connection.
func (c *Caller) AdmitCall(ctx context.Context) (_ context.Context, release func(), _ error) {
	ctx, leaveCore, err := c.core.Admit(ctx)
	if err != nil {
		return nil, nil, err
	}
	ctx, leaveShare, err := c.Admit(ctx)
	if err != nil {
		leaveCore()
		return nil, nil, err
	}
	return ctx, func() {
		leaveShare()
		leaveCore()
	}, nil
}

func (c *Caller) enter() error {
	s := &c.core.shares
	s.mu.Lock()
	defer s.mu.Unlock()
	open := s.byOwner[c.Owner]
	freeAfter := c.core.Limits.Requests - s.total - 1
	// With no credentials there is one caller, and nobody to leave room for.
	shared := c.maxOpen == 0 && c.core.Authenticates()
	switch {
	case c.maxOpen > 0 && open >= c.maxOpen:
		return tryLater(fmt.Sprintf("the caller has %d requests open, which is its max_open", open), false)
	case shared && open > 0 && open >= shareRatio*freeAfter:
		return tryLater(fmt.Sprintf("the caller has %d requests open, which is its share of the gateway", open), false)
	}
	s.byOwner[c.Owner]++
	s.total++
	return nil
}

func (c *Caller) leave() {
	s := &c.core.shares
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total--
	s.byOwner[c.Owner]--
	if s.byOwner[c.Owner] == 0 {
		delete(s.byOwner, c.Owner)
	}
}
