package a11

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	sessionStatusHeader = "x-a11-session-status"
	abortStatusHeader   = "x-a11-abort-status"
	// farewell is how long a session that ends waits for its client. A closing
	// gateway waits a little longer for the session.
	farewell = 1500 * time.Millisecond
)

var (
	// errSessionAborted must have just this text, for a client to end its calls.
	errSessionAborted = mesh.Errorf(mesh.Aborted, "Session has aborted its streams")
	errClientGone     = mesh.Errorf(mesh.Canceled, "the A11 client has gone")
	errHalfClosed     = mesh.Errorf(mesh.Unavailable, "the A11 client has closed its side, and cannot answer")
)

type session struct {
	core       *door.Core
	builtins   *builtins
	socket     *websocket.Conn
	identities *identities
	inbox      *inbox
	outbox     *outbox

	calls    map[string]*call
	finished chan *call
	running  sync.WaitGroup
	// The loop runs tasks, until it closes over.
	tasks chan func()
	over  chan struct{}
	// challenge asks the loop to end the session if the client has no identity.
	challenge wait.Signal
	// halfClosed says that the client has sent its last message.
	halfClosed bool
}

func newSession(core *door.Core, builtins *builtins, socket *websocket.Conn, caller *door.Caller, memory door.Memory) *session {
	return &session{
		core: core, builtins: builtins, socket: socket, identities: newIdentities(core, caller),
		inbox: newInbox(memory.Input), outbox: newOutbox(socket, core.Limits.Idle, memory),
		calls: map[string]*call{}, finished: make(chan *call, limit.A11Calls), challenge: wait.NewSignal(),
		tasks: make(chan func()), over: make(chan struct{}),
	}
}

func (s *session) serve(request context.Context) {
	// The socket outlives the calls, so that each can still send its status.
	link, cut := context.WithCancel(context.WithoutCancel(request))
	calls, endCalls := context.WithCancelCause(request)
	arrivals := make(chan arrival)
	var pumps sync.WaitGroup
	pumps.Go(func() { s.read(link, arrivals, s.over) })
	pumps.Go(func() {
		s.outbox.run(link)
		endCalls(errClientGone)
	})

	reason := s.loop(calls, arrivals)
	close(s.over)
	endCalls(reason)
	patience := farewell
	if reason == nil {
		patience = s.core.Limits.Idle // results may still be on their way
	}
	defer time.AfterFunc(patience, cut).Stop()
	defer context.AfterFunc(request, func() { time.AfterFunc(farewell, cut) })()
	if errors.Is(reason, errClientGone) {
		s.outbox.abandon()
	}
	s.running.Wait()
	s.outbox.close(trailers(reason))
	cut()
	_ = s.socket.CloseNow() // it is closed already, unless the client has stalled
	pumps.Wait()
}

// trailers returns the headers of a session's last message.
func trailers(reason error) map[string]string {
	headers := map[string]string{sessionStatusHeader: string(a11wire.EncodeStatus(reason))}
	if reason != nil {
		headers[abortStatusHeader] = string(a11wire.EncodeStatus(errSessionAborted))
	}
	return headers
}

// loop returns why the session ends, which is nil for a clean close.
func (s *session) loop(ctx context.Context, arrivals <-chan arrival) (err error) {
	idle := time.NewTimer(s.core.Limits.Idle)
	defer idle.Stop()
	defer time.AfterFunc(min(limit.Lease, s.core.Limits.Idle), func() { s.challenge.Wake() }).Stop()
	for err == nil && (!s.halfClosed || len(s.calls) > 0) {
		// With no flow control in the protocol, all that slows a client is an unread socket.
		listening, stalled := arrivals, (<-chan time.Time)(nil)
		congested := s.inbox.full() && !s.halfClosed
		s.outbox.setDeaf(congested)
		if congested {
			listening, stalled = nil, time.After(min(limit.A11Stall, s.core.Limits.Idle))
		}
		select {
		case next := <-listening:
			err = s.receive(ctx, next)
			s.inbox.account.Adjust(-next.reserved) // the inbox has counted what it keeps
			idle.Reset(s.core.Limits.Idle)
		case c := <-s.finished:
			s.forget(c)
			idle.Reset(s.core.Limits.Idle)
		case task := <-s.tasks:
			task()
		case <-s.inbox.relieved:
		case <-stalled:
			s.inbox.shed()
		case <-s.challenge:
			if !s.identities.known() {
				err = errStranger
			}
		case <-idle.C:
			if s.outbox.starved.Load() { // the client has sent what waits for memory
				idle.Reset(s.core.Limits.Idle)
			} else if len(s.calls) == 0 {
				return nil
			}
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return err
}

func (s *session) receive(ctx context.Context, next arrival) error {
	switch m := next.message; {
	case next.err != nil:
		return next.err
	case m.Terminal() && m.Headers[abortStatusHeader] != "":
		return errClientGone
	case s.halfClosed:
		return mesh.Errorf(mesh.FailedPrecondition, "a message follows the client's half-close")
	case m.Terminal() && next.overtakes:
		return mesh.Errorf(mesh.DataLoss, "the client closed its side in the middle of a message")
	case m.Terminal():
		s.halfClosed = true
		s.inbox.endAll()
		return nil
	}
	// Calls start last, so that the inputs in their own message count as given.
	var opened []*call
	defer func() {
		for _, c := range opened {
			s.start(c)
		}
	}()
	for i := range next.message.Actions {
		c, err := s.open(ctx, &next.message.Actions[i])
		if err != nil {
			return err
		} else if c != nil {
			opened = append(opened, c)
		}
	}
	return s.inbox.add(next.message.Fragments, next.overtakes)
}
