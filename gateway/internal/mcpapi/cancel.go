package mcpapi

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/bus"
)

// A cancellation can overtake its request, so the last few are kept for a while.
const (
	cancelsKept = 4096
	cancelLife  = time.Minute
)

// A switchboard takes the cancellations of older clients, which come as requests
// of their own, to the replica that has the call.
type switchboard struct {
	bus *bus.Conn

	mu   sync.Mutex
	open map[*openRequest]struct{}
	// cancelled holds when each request was cancelled, by key.
	cancelled *simplelru.LRU[string, time.Time]
}

type openRequest struct {
	key    string
	cancel func()
}

func newSwitchboard(core *door.Core) (*switchboard, error) {
	s := &switchboard{bus: connection.Bus(core.Conn), open: map[*openRequest]struct{}{}}
	s.cancelled, _ = simplelru.NewLRU[string, time.Time](cancelsKept, nil) // the size is positive
	subscription, err := s.bus.NATS.Subscribe(s.bus.Namespace.Abandon(), func(m *nats.Msg) { s.cancelHere(string(m.Data)) })
	if err == nil {
		core.OnClose(func() { _ = subscription.Unsubscribe() })
	}
	return s, err
}

// sessionKey begins the keys of a session's requests. No other caller has it.
func sessionKey(caller *door.Caller, session string) string {
	return fmt.Sprintf("%x/", sha256.Sum256(fmt.Appendf(nil, "%q%s", caller.Owner, session)))
}

func requestKey(session string, id jsonrpc.ID) string {
	return fmt.Sprintf("%s%x", session, sha256.Sum256(fmt.Appendf(nil, "%#v", id.Raw())))
}

// register calls cancel at once for a request that has been cancelled already.
func (s *switchboard) register(key string, cancel func()) (remove func()) {
	request := &openRequest{key, cancel}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[request] = struct{}{}
	if at, found := s.cancelled.Peek(key); found && time.Since(at) < cancelLife {
		cancel()
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, request)
	}
}

// cancel cancels one request or all of a session's, on every replica.
func (s *switchboard) cancel(key string) {
	s.cancelHere(key)
	_ = s.bus.NATS.Publish(s.bus.Namespace.Abandon(), []byte(key)) // without a broker, calls fail anyway
}

func (s *switchboard) cancelHere(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	isSession := strings.HasSuffix(key, "/")
	if !isSession {
		s.cancelled.Add(key, time.Now())
	}
	for request := range s.open {
		if request.key == key || isSession && strings.HasPrefix(request.key, key) {
			request.cancel()
		}
	}
}
