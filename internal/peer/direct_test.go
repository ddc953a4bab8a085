package peer

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/direct"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/natstest"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
	"github.com/actionmesh/actionmesh/mesh"
)

// A flow is a stream of numbered values from a worker that listens to its caller.
type flow struct {
	t              *testing.T
	caller, worker *end
	read           int
}

func numbered(n int) []byte { return bytes.Repeat(fmt.Appendf(nil, "%8d", n), 20<<10) }

func startFlow(t *testing.T) *flow {
	caller, worker := linked(t, natstest.Start(t), bus.Config{Direct: ":0", Lease: time.Minute})
	caller.Do(func(time.Duration) { caller.listener.Close(); caller.listener = nil })
	go func() {
		for n := 0; worker.port.Put(t.Context(), mesh.TypeBytes, nil, numbered(n)) == nil; n++ {
		}
	}()
	return &flow{t: t, caller: caller, worker: worker}
}

// readUntil checks each value, until the caller's path is as wanted, and some more.
func (f *flow) readUntil(wanted func(isDirect bool, failure error) bool) {
	f.t.Helper()
	ctx := check.Context(f.t)
	for more := 40; more > 0; f.read++ {
		got, err := f.caller.port.Next(ctx)
		check.OK(f.t, err)
		check.True(f.t, bytes.Equal(got.Data, numbered(f.read)), "value %d is wrong", f.read)
		if more < 40 || wanted(f.caller.PathTo(f.worker.bus.ID)) {
			more--
		}
	}
}

func isDirect(direct bool, _ error) bool { return direct }

// invite has the caller dial the worker at another address.
func (f *flow) invite(address string, edit func(*direct.Invitation)) {
	var invitation direct.Invitation
	f.worker.Do(func(time.Duration) {
		for _, r := range f.worker.remotes {
			r.token, r.invitedAt = new(direct.NewToken()), time.Hour // and so is not invited again
			invitation = f.worker.listener.Invite("", *r.token)
		}
	})
	invitation.Address = address
	edit(&invitation)
	f.caller.Do(func(time.Duration) {
		for _, r := range f.caller.remotes {
			r.dialling = true
			f.caller.routines.Go(func() { r.dial(f.caller.mailbox.ctx, invitation) })
		}
	})
}

func (f *flow) address() (address string) {
	f.worker.Do(func(time.Duration) { address = f.worker.DirectAddress() })
	return address
}

func TestABusyLinkGoesDirectAndComesBackAfterACut(t *testing.T) {
	t.Parallel()
	f := startFlow(t)
	f.readUntil(isDirect)
	f.worker.Do(func(time.Duration) {
		for _, r := range f.worker.remotes {
			r.closeSockets()
		}
	})
	f.readUntil(func(direct bool, _ error) bool { return !direct })
	f.readUntil(isDirect)
}

func TestASocketThatFallsSilentLosesNothing(t *testing.T) {
	t.Parallel()
	f := startFlow(t)
	between, err := proxy.Start(f.address(), 0)
	check.OK(t, err)
	defer between.Close()
	f.invite(between.Addr(), func(*direct.Invitation) {})
	f.readUntil(isDirect)
	between.Freeze()
	f.readUntil(func(bool, error) bool {
		direct, failure := f.worker.PathTo(f.caller.bus.ID)
		return !direct && failure != nil
	})
}

func TestALinkCarriesOnIfItsSocketCannotBeHad(t *testing.T) {
	for cause, edit := range map[string]func(*direct.Invitation){
		"refused":           func(i *direct.Invitation) { i.Address = proxy.FreeAddress() },
		"not the peer":      func(i *direct.Invitation) { i.Fingerprint = make([]byte, 32) },
		"no handshake with": func(i *direct.Invitation) { i.Token = make([]byte, 32) },
	} {
		f := startFlow(t)
		f.invite(f.address(), edit)
		f.readUntil(func(_ bool, failure error) bool { return failure != nil })
		direct, failure := f.caller.PathTo(f.worker.bus.ID)
		check.True(t, !direct, "the link is direct")
		check.Contains(t, failure.Error(), cause)
	}
}

func TestStrangersGetNothingAndShutNobodyOut(t *testing.T) {
	t.Parallel()
	f := startFlow(t)
	for range 300 {
		idle, err := net.Dial("tcp", f.address())
		check.OK(t, err)
		defer idle.Close()
	}
	f.readUntil(isDirect)
	stranger, err := tls.Dial("tcp", f.address(), &tls.Config{InsecureSkipVerify: true})
	check.OK(t, err)
	defer stranger.Close()
	_, err = stranger.Write(make([]byte, 64))
	check.OK(t, err)
	got, _ := io.ReadAll(stranger)
	check.Equal(t, len(got), 0)
	f.readUntil(isDirect)
}
