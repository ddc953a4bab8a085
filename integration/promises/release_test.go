package promises

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

// A release runs the programs of one version against the broker at url.
type release struct{ binary, source, url string }

func releases(t *testing.T) (released, current release) {
	return release{binary: process.Released(t), source: process.ReleasedSource(t)}, release{binary: process.Binary(t), source: check.Root()}
}

func (r release) startBroker(t *testing.T, store string) (_ *process.Process, url string) {
	broker := process.Other(t, r.binary, "broker", "--listen", "127.0.0.1:0", "--store", store).Begin()
	return broker, broker.Await(`ready at (\S+)\n`)
}

func (r release) start(t *testing.T, args ...string) *process.Process {
	return process.Other(t, r.binary, append(args, "-s", r.url)...).Begin()
}

// serve starts a server, and waits until it is ready.
func (r release) serve(t *testing.T, args ...string) *process.Process {
	server := r.start(t, args...)
	server.Await("is ready")
	return server
}

// startWitness starts the worker in testdata/witness.
func (r release) startWitness(t *testing.T) *process.Process {
	program := process.Build(t, r.source, filepath.Join(check.Root(), "integration/promises/testdata/witness/main.go"))
	witness := process.Other(t, program, r.url).Begin()
	witness.Await("ready")
	return witness
}

// run returns the output of a command that must succeed, without its last newline.
func (r release) run(t *testing.T, args ...string) string {
	t.Helper()
	return succeeds(t, r.start(t, args...))
}

func succeeds(t *testing.T, p *process.Process) string {
	t.Helper()
	check.True(t, p.Exit() == 0, "%v failed: %s", p.Args, p.Err)
	return strings.TrimSuffix(p.Out.String(), "\n")
}

// fails checks that p fails, with every part in its message.
func fails(t *testing.T, p *process.Process, parts ...string) {
	t.Helper()
	check.True(t, p.Exit() == 1, "%v should exit with 1: %s%s", p.Args, p.Out, p.Err)
	check.Contains(t, p.Err.String(), parts...)
}

func stop(t *testing.T, server *process.Process) {
	t.Helper()
	server.Signal(syscall.SIGTERM)
	succeeds(t, server)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check.OK(t, json.Unmarshal([]byte(text), &value))
	return value
}

func (r release) stateOf(t *testing.T, id string) string {
	t.Helper()
	return decode[struct{ State string }](t, r.run(t, "status", id, "--json")).State
}

// cursorAfter returns the cursor of a durable call's event that has value.
func (r release) cursorAfter(t *testing.T, id, value string) string {
	t.Helper()
	for line := range strings.Lines(r.run(t, "attach", id, "--events")) {
		event := decode[struct {
			Cursor string
			Value  json.RawMessage
		}](t, line)
		if string(event.Value) == value {
			return event.Cursor
		}
	}
	t.Fatalf("call %s has no value %s", id, value)
	return ""
}
