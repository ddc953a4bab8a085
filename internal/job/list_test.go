package job

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/ledger"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// A listedStore is a store whose records the test writes itself.
type listedStore struct {
	*Store
	t *testing.T
}

func newListedStore(t *testing.T) listedStore {
	s := listedStore{newStore(t), t}
	check.OK(t, s.createStreams(check.Context(t), 0))
	return s
}

func (s listedStore) put(id string, call Summary) {
	text, err := json.Marshal(label{Format: 1, Call: call})
	check.OK(s.t, err)
	_, err = s.js.PublishMsg(s.t.Context(), &nats.Msg{Subject: s.logOf(id), Header: nats.Header{labelHeader: {string(text)}}})
	check.OK(s.t, err)
}

func (s listedStore) stream() jetstream.Stream {
	stream, err := s.js.Stream(s.t.Context(), s.journals)
	check.OK(s.t, err)
	return stream
}

func (s listedStore) lists(ctx context.Context, q ledger.Query, want string) {
	s.t.Helper()
	if q.Limit == 0 {
		q.Limit = 100
	}
	calls, err := s.List(ctx, q, s.Ledger().Page)
	check.OK(s.t, err)
	var ids []string
	for _, c := range calls {
		ids = append(ids, c.ID)
	}
	check.Equal(s.t, strings.Join(ids, " "), want)
}

var done = Summary{Action: "work", State: Succeeded}

func TestAListFiltersAndSkipsWhatIsNoCall(t *testing.T) {
	s, ctx := newListedStore(t), check.Context(t)
	s.lists(ctx, ledger.Query{}, "")
	s.put("a", Summary{Action: "work", State: Waiting, Owner: "ann", Waits: Position{1, 1}})
	s.put("b", Summary{Action: "work", State: Succeeded, Parent: "a", Waits: Position{1, 1}})
	s.put("beat", Summary{})
	s.lists(ctx, ledger.Query{}, "b a")
	s.lists(ctx, ledger.Query{NeedsSignal: true}, "a")
	s.lists(ctx, ledger.Query{Parent: "a"}, "b")
	s.put("a", Summary{Action: "work", State: Succeeded, Owner: "ann"})
	s.lists(ctx, ledger.Query{}, "a b")
	s.lists(ctx, ledger.Query{Owner: "ann", State: "waiting"}, "")
}

func TestAPageIsFullDespiteCallsThatAreGoneOrHidden(t *testing.T) {
	s, ctx := newListedStore(t), check.Context(t)
	for _, id := range []string{"a", "b", "c", "purged"} {
		s.put(id, done)
	}
	for n := range 200 {
		s.put(fmt.Sprint(n), Summary{Action: "secret", State: Succeeded})
	}
	s.lists(ctx, ledger.Query{Limit: 1}, "199")
	s.put("last", done)
	for _, id := range []string{"purged", "last"} {
		check.OK(t, s.stream().Purge(ctx, jetstream.WithPurgeSubject(s.logOf(id))))
	}
	asked := 0
	s.lists(WithVisible(ctx, func(action string) bool { asked++; return action != "secret" }), ledger.Query{Limit: 2}, "c b")
	check.True(t, asked <= fewestAsked+2, "%d records were read for a page of 2", asked)
}

func TestALedgerNoticesThatItsStreamWasReplaced(t *testing.T) {
	for _, ids := range []string{"z", "z y", "z y x"} { // it is shorter, as long, and longer
		s, ctx := newListedStore(t), check.Context(t)
		t.Cleanup(s.Ledger().Follow())
		s.put("a", done)
		s.put("b", done)
		s.lists(ctx, ledger.Query{}, "b a")
		check.OK(t, s.js.DeleteStream(ctx, s.journals))
		check.OK(t, s.createStreams(ctx, 0))
		for i := len(ids) - 1; i >= 0; i -= 2 {
			s.put(ids[i:i+1], Summary{Action: "other", State: Succeeded})
		}
		s.lists(ctx, ledger.Query{Action: "other"}, ids)
		check.OK(t, s.js.DeleteStream(ctx, s.journals))
		s.lists(ctx, ledger.Query{}, "")
	}
}

func TestALedgerDropsWhatEndedBeforeTheRetention(t *testing.T) {
	s, ctx := newListedStore(t), check.Context(t)
	s.put("ended", done)
	s.put("parent", Summary{Action: "work", State: Waiting})
	s.put("child", Summary{Action: "work", State: Succeeded, Parent: "parent"})
	cfg := s.stream().CachedInfo().Config
	for _, c := range []struct{ retention, want string }{{"1ns", "child parent"}, {"1h", "child parent ended"}} {
		cfg.Metadata = map[string]string{retentionKey: c.retention}
		_, err := s.js.UpdateStream(ctx, cfg)
		check.OK(t, err)
		s.lists(ctx, ledger.Query{}, c.want)
	}
}

func TestAbandonedListsLeaveNoConsumer(t *testing.T) {
	s, ctx := newListedStore(t), check.Context(t)
	for n := range 500 {
		s.put(fmt.Sprint(n), done)
	}
	var lists sync.WaitGroup
	for n := range 32 {
		lists.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, time.Duration(n)*100*time.Microsecond)
			defer cancel()
			_, _ = s.List(ctx, ledger.Query{Limit: 10}, s.Ledger().Page)
		})
	}
	lists.Wait()
	s.lists(ctx, ledger.Query{Limit: 2}, "499 498")
	check.Equal(t, s.stream().CachedInfo().State.Consumers, 0)
}
