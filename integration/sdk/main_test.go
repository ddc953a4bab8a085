package sdk

import (
	"log/slog"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/transport"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m, goleak.Cleanup(process.Clean))
}

// A language has an SDK, with the two programs that sdk/testdata/behaviours.json
// describes. Each function returns a process that has not started.
type language struct {
	name             string
	fixtures, runner func(t *testing.T, url string) *process.Process
	// stepwise serves the action "squares", and resuming some that are resumable.
	stepwise, resuming func(t *testing.T, url string) *process.Process
	carriers           []carrier
}

var languages = []language{
	{"python", pythonProgram("fixtures.py"), pythonProgram("runner.py"), pythonProgram("stepwise.py"), pythonProgram("resuming.py"), []carrier{bridge, webSocket}},
	{"typescript", nodeProgram("fixtures"), nodeProgram("runner"), nodeScript("stepwise.js"), nodeScript("resuming.js"), []carrier{webSocket}},
}

// A carrier is a way for an SDK to reach a mesh.
type carrier string

const (
	bridge    carrier = "bridge"
	webSocket carrier = "ws"
)

// A site is a whole mesh in one process, and this test's connection to it.
type site struct {
	*dispatcher.Dispatcher
	conn *transport.Conn
	urls map[carrier]string
}

// startSite starts a mesh whose peers have the given lease, or the default for 0.
func startSite(t *testing.T, lease time.Duration, flags ...string) *site {
	t.Helper()
	args := append([]string{"dev", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, flags...)
	if lease > 0 {
		args = append(args, "--lease", lease.String())
	}
	dev := process.Start(t, args...)
	s := &site{urls: map[carrier]string{bridge: dev.Await(`(nats://\S+\d)`), webSocket: dev.Await(`gateway is at (\S+)/;`)}}
	var err error
	s.conn, err = transport.Connect(check.Context(t), s.urls[bridge], transport.Config{Lease: lease})
	check.OK(t, err)
	t.Cleanup(func() { _ = s.conn.Close() })
	s.Dispatcher, err = dispatcher.New(s.conn, dispatcher.Config{})
	check.OK(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// serve starts a worker's process, and waits until calls can reach it.
func serve(p *process.Process) *process.Process {
	p.Begin().Await("is ready")
	return p
}

// onEachCarrier runs test for each way in which each language reaches a mesh.
func onEachCarrier(t *testing.T, test func(*testing.T, language, carrier)) {
	t.Parallel()
	for _, l := range languages {
		for _, c := range l.carriers {
			t.Run(l.name+" by "+string(c), func(t *testing.T) {
				t.Parallel()
				test(t, l, c)
			})
		}
	}
}
