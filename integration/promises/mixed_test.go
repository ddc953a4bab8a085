package promises

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

// A mix is a mesh whose callers are of one release, and whose broker, workers and
// discovery are of the other.
type mix struct {
	callers, servers release
	witness          *process.Process
}

func TestReleasesMix(t *testing.T) {
	t.Parallel()
	released, current := releases(t)
	for name, m := range map[string]mix{
		"old callers and new workers": {callers: released, servers: current},
		"new callers and old workers": {callers: current, servers: released},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, url := m.servers.startBroker(t, t.TempDir())
			m.callers.url, m.servers.url = url, url
			m.servers.serve(t, "worker", "--samples")
			m.witness = m.servers.startWitness(t)
			t.Run("listing without discovery", m.listing)
			m.servers.serve(t, "discovery")
			t.Run("listing", m.listing)
			t.Run("unary", m.unary)
			t.Run("streams", m.streams)
			t.Run("errors", m.errors)
			t.Run("logs and progress", m.logs)
			t.Run("timeout", m.timeout)
			t.Run("a full worker", m.fullWorker)
			t.Run("durable calls", m.durable)
			t.Run("cancelling a durable call", m.cancelDurable)
			t.Run("gateway", m.gateway)
		})
	}
}

// randomFile returns the path and the content of a new file.
func randomFile(t *testing.T, size int) (string, []byte) {
	path, data := filepath.Join(t.TempDir(), "random"), make([]byte, size)
	_, _ = rand.Read(data) // it never fails
	check.OK(t, os.WriteFile(path, data, 0o600))
	return path, data
}

func digestOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (m mix) listing(t *testing.T) {
	check.Contains(t, m.callers.run(t, "list"), "Turns text into upper case.", "report")
	check.Contains(t, m.callers.run(t, "describe", "tick"), "How many ticks to send.")
	check.Contains(t, m.callers.run(t, "workers"), "wordcount", "hold")
}

func (m mix) unary(t *testing.T) {
	check.Equal(t, m.callers.run(t, "call", "upper", "text=héllo"), "HÉLLO")

	// One value that is larger than a message of the broker, and than a window.
	path, text := filepath.Join(t.TempDir(), "text"), strings.Repeat("large ", 1<<20)
	check.OK(t, os.WriteFile(path, []byte(text), 0o600))
	check.True(t, m.callers.run(t, "call", "upper", "text=@"+path) == strings.ToUpper(text), "the large value has changed")
}

func (m mix) streams(t *testing.T) {
	path, data := randomFile(t, 24<<20)
	echo := m.callers.start(t, "call", "echo", "input=@"+path, "-o", "output=-")
	succeeds(t, echo)
	check.Equal(t, digestOf([]byte(echo.Out.String())), digestOf(data))

	// More values than a port buffers.
	ticks := strings.Fields(m.callers.run(t, "call", "tick", "count=10000", "every=0s"))
	check.Equal(t, len(ticks), 10000)
	for i, tick := range ticks {
		check.Equal(t, tick, fmt.Sprint(i+1))
	}
}

func (m mix) errors(t *testing.T) {
	fails(t, m.callers.start(t, "call", "fail", "input=Mars"), "OUT_OF_RANGE: Mars is too far")
	fails(t, m.callers.start(t, "call", "tick", `--input={"count":"many"}`), "INVALID_ARGUMENT", "count")
	fails(t, m.callers.start(t, "call", "uper"), "NOT_FOUND", "upper")
}

func (m mix) logs(t *testing.T) {
	call := m.callers.start(t, "call", "report", "input=maps", "-H", "tenant=acme")
	check.Equal(t, succeeds(t, call), "maps of acme")
	check.Contains(t, call.Err.String(), "looking for maps", "report: 25% the first shelf")
}

func (m mix) timeout(t *testing.T) {
	fails(t, m.callers.start(t, "call", "sleep", "duration=1h", "--timeout=300ms"), "DEADLINE_EXCEEDED")
}

// fullWorker has callers of both releases wait for the witness's only slot, which
// a cancellation frees.
func (m mix) fullWorker(t *testing.T) {
	holder := m.callers.start(t, "call", "hold", "input=live", "--timeout=1h")
	m.witness.Await("holding live, deadline true")
	var waiters []*process.Process
	for i, r := range []release{m.callers, m.servers, m.callers} {
		waiters = append(waiters, r.start(t, "call", "report", fmt.Sprint("input=", i), "-H", "tenant=acme"))
	}
	check.Eventually(t, "the calls are listed as waiting", func() bool {
		listed := decode[struct{ Live []any }](t, m.callers.run(t, "calls", "--state=waiting", "--json"))
		return len(listed.Live) == len(waiters)
	})
	holder.Signal(os.Interrupt)
	fails(t, holder, "CANCELLED")
	m.witness.Await("released live")
	for i, waiter := range waiters {
		check.Equal(t, succeeds(t, waiter), fmt.Sprint(i, " of acme"))
	}
}

func (m mix) durable(t *testing.T) {
	path, data := randomFile(t, 2<<20)
	id := m.callers.run(t, "submit", "sha256", "data=@"+path, "--key=digest")
	check.Equal(t, m.callers.run(t, "attach", id), digestOf(data))
	check.Equal(t, m.servers.run(t, "submit", "sha256", "data=@"+path, "--key=digest"), id)

	id = m.callers.run(t, "submit", "tick", "count=4", "every=0s")
	released, current := m.callers, m.servers
	if released.binary == process.Binary(t) {
		released, current = current, released
	}
	check.Equal(t, current.run(t, "attach", id, "--from", released.cursorAfter(t, id, "2")), "3\n4")

	id = m.callers.run(t, "submit", "report", "input=maps")
	check.Contains(t, m.callers.run(t, "attach", id, "--events"), "looking for maps", "the first shelf")

	id = m.callers.run(t, "submit", "fail", "input=Mars")
	fails(t, m.callers.start(t, "attach", id), "OUT_OF_RANGE: Mars is too far")
}

func (m mix) cancelDurable(t *testing.T) {
	id := m.servers.run(t, "submit", "hold", "input=stored")
	m.witness.Await("holding stored")
	check.Equal(t, m.callers.stateOf(t, id), "running")
	reader := m.callers.start(t, "attach", id)
	m.callers.run(t, "cancel", id)
	m.witness.Await("released stored")
	fails(t, reader, "CANCELLED")
	check.Equal(t, m.servers.stateOf(t, id), "cancelled")
}

func (m mix) gateway(t *testing.T) {
	address := proxy.FreeAddress()
	m.callers.serve(t, "gateway", "--http", address)
	ask := func(method, path, accept, body string, status int) string {
		t.Helper()
		request, err := http.NewRequestWithContext(check.Context(t), method, "http://"+address+path, strings.NewReader(body))
		check.OK(t, err)
		request.Close = true
		request.Header.Set("Accept", accept)
		response, err := http.DefaultClient.Do(request)
		check.OK(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		check.OK(t, err)
		check.True(t, response.StatusCode == status, "%s gave %s: %.500s", path, response.Status, answer)
		return string(answer)
	}
	check.Contains(t, ask("GET", "/actions", "", "", 200), `"wordcount"`, `"report"`)
	check.Contains(t, ask("POST", "/invoke/upper", "", `{"arguments":{"text":"hi"}}`, 200), `"result":{"result":"HI"}`)
	check.Contains(t, ask("POST", "/invoke/fail?arg.input=Mars", "", "", 400), `"code":"OUT_OF_RANGE"`, `"details":{"shelf":"9"}`)
	check.Contains(t, ask("POST", "/invoke/report?arg.input=maps", "text/event-stream", "", 200), `"kind":"log"`, `"kind":"progress"`, `"type":"result"`)

	data := bytes.Repeat([]byte("stream "), 1<<19)
	check.Contains(t, ask("POST", "/invoke/sha256?upload=data", "", string(data), 200), digestOf(data))

	id := decode[struct{ ID string }](t, ask("POST", "/submit/tick?arg.count=3&arg.every=0s", "", "", 202)).ID
	check.Contains(t, ask("GET", "/calls/"+id+"/result", "", "", 200), `"ticks":[1,2,3]`)
}

func TestAReleasedStoreOpens(t *testing.T) {
	t.Parallel()
	released, current := releases(t)
	store := t.TempDir()
	path, data := randomFile(t, 2<<20)

	broker, url := released.startBroker(t, store)
	released.url = url
	worker := released.serve(t, "worker", "--samples")
	finished := released.run(t, "submit", "tick", "count=4", "every=0s", "--key=four")
	cursor := released.cursorAfter(t, finished, "2")
	failed := released.run(t, "submit", "sleep", "duration=soon")
	fails(t, released.start(t, "attach", failed), "INVALID_ARGUMENT")
	stop(t, worker)
	worker = released.serve(t, "worker", "--samples", "--live-only") // it describes the actions, and leaves the calls waiting
	waiting := released.run(t, "submit", "sha256", "data=@"+path)
	unwanted := released.run(t, "submit", "upper", "text=unwanted")
	cancelled := released.run(t, "submit", "upper", "text=again")
	released.run(t, "cancel", cancelled)
	stop(t, worker)
	stop(t, broker)

	_, current.url = current.startBroker(t, store)
	states := map[string]string{}
	for _, call := range decode[struct{ Durable []struct{ ID, State string } }](t, current.run(t, "calls", "--json")).Durable {
		states[call.ID] = call.State
	}
	check.Equal(t, states, map[string]string{finished: "succeeded", failed: "failed", waiting: "waiting", unwanted: "waiting", cancelled: "cancelled"})
	check.Equal(t, current.run(t, "attach", finished), "1\n2\n3\n4")
	check.Equal(t, current.run(t, "attach", finished, "--from", cursor), "3\n4")
	fails(t, current.start(t, "attach", failed), "INVALID_ARGUMENT", `input "duration" is "soon"`)
	current.run(t, "cancel", unwanted)

	current.serve(t, "worker", "--samples")
	check.Equal(t, current.run(t, "attach", waiting), digestOf(data))
	check.Equal(t, current.stateOf(t, unwanted), "cancelled")
	check.Equal(t, current.run(t, "submit", "tick", "count=4", "every=0s", "--key=four"), finished)
	fails(t, current.start(t, "submit", "tick", "count=5", "every=0s", "--key=four"), "ALREADY_EXISTS")
	check.Equal(t, current.run(t, "attach", current.run(t, "resubmit", cancelled)), "AGAIN")
}

func TestAReleasedWorkerTakesNoCallThatItWouldMisread(t *testing.T) {
	t.Parallel()
	released, current := releases(t)
	_, url := current.startBroker(t, t.TempDir())
	released.url, current.url = url, url
	released.serve(t, "worker", "--samples")

	// It may ignore these, which only say who goes first.
	check.Equal(t, current.run(t, "call", "upper", "text=a", "--priority=1", "--tenant=acme", "--affinity=k"), "A")
	fails(t, current.start(t, "call", "upper", "text=a", "--action-version=v2"), `NOT_FOUND: no worker serves version "v2"`)

	// A gateway gives its callers tenants, and that must not hide their calls from it.
	address := proxy.FreeAddress()
	keys := filepath.Join(t.TempDir(), "keys")
	check.OK(t, os.WriteFile(keys, []byte("ann:secret"), 0o600))
	current.serve(t, "gateway", "--http", address, "--api-keys", keys)
	request, _ := http.NewRequest(http.MethodPost, "http://"+address+"/submit/upper?arg.text=b", nil)
	request.Close, request.Header = true, http.Header{"X-Api-Key": {"secret"}}
	response, err := http.DefaultClient.Do(request)
	check.OK(t, err)
	check.OK(t, response.Body.Close())
	check.Equal(t, current.run(t, "attach", response.Header.Get("Actionmesh-Call-Id")), "B")

	// A durable call with a priority waits for a worker that knows what that is.
	urgent := current.run(t, "submit", "upper", "text=c", "--priority=1")
	check.Equal(t, current.run(t, "attach", current.run(t, "submit", "upper", "text=d")), "D")
	check.Equal(t, released.stateOf(t, urgent), "waiting")
	// So does one in format 2, of which a released reader says just that.
	retried := current.run(t, "submit", "upper", "text=e", "--retries=1")
	check.Equal(t, current.run(t, "attach", current.run(t, "submit", "upper", "text=f")), "F")
	check.Equal(t, current.stateOf(t, retried), "waiting")
	fails(t, released.start(t, "status", retried), "format 2", "upgrade")
	current.serve(t, "worker", "--samples")
	check.Equal(t, released.run(t, "attach", urgent), "C")
	check.Equal(t, current.run(t, "attach", retried), "E")
}

func TestAReleasedStoreComesToKeepUnfinishedCalls(t *testing.T) {
	t.Parallel()
	released, current := releases(t)
	_, url := current.startBroker(t, t.TempDir())
	released.url, current.url = url, url
	released.run(t, "submit", "unserved", "--retention=2s")
	waiting := current.run(t, "submit", "upper", "text=patient")
	marker := current.run(t, "submit", "unserved")
	current.run(t, "cancel", marker)
	check.Eventually(t, "a later call that has ended is past the retention", func() bool { return current.start(t, "status", marker).Exit() == 1 })
	released.serve(t, "worker", "--samples")
	check.Equal(t, released.run(t, "attach", waiting), "PATIENT")
}

func TestAReleasedCallerOfAResumableAction(t *testing.T) {
	t.Parallel()
	released, _ := releases(t)
	m := meshtest.Start(t, meshtest.Config{Lease: time.Second})
	released.url = m.URL()
	count := mesh.Func("count", func(ctx context.Context, out mesh.Writer[int]) (none struct{}, _ error) {
		next := 1
		for _, err := range out.Delivered(ctx) {
			if next++; err != nil {
				return none, err
			}
		}
		if err := out.Put(ctx, next); err != nil || next == 2 {
			return none, err
		}
		<-ctx.Done()
		return none, ctx.Err()
	}, mesh.Resumable())
	closeUnder := func(args func() []string) *process.Process {
		first := m.AddWorker(worker.Config{}, count)
		reader := released.start(t, args()...)
		reader.Await("1\n")
		check.OK(t, first.Close())
		return reader
	}
	fails(t, closeUnder(func() []string { return []string{"call", "count"} }), "UNAVAILABLE", "was closed")

	// A durable call moves all the same, and no released reader can tell.
	var id string
	early := closeUnder(func() []string {
		id = released.run(t, "submit", "count")
		return []string{"attach", id}
	})
	late := released.start(t, "attach", id)
	late.Await("1\n")
	m.AddWorker(worker.Config{}, count)
	check.Equal(t, []string{succeeds(t, early), succeeds(t, late)}, []string{"1\n2", "1\n2"})
}
