package deploy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.Cleanup(process.Clean)) }

// shipped returns the path of a file of the project.
func shipped(path string) string { return filepath.Join(check.Root(), path) }

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check.OK(t, err)
	return string(data)
}

// write returns the path of a new file.
func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// startBroker returns the URL of a broker with a configuration file and variables.
func startBroker(t *testing.T, config string, env ...string) string {
	t.Helper()
	p := process.Command(t, "broker", "--listen", "127.0.0.1:0", "--store", t.TempDir(), "--config", config)
	p.Env = append(p.Env, env...)
	return p.Begin().Await(`ready at (\S+)\n`)
}

// A user is the flags with which commands join a mesh.
type user []string

func (u user) with(flags ...string) user { return slices.Concat(u, flags) }

// serves starts a worker or discovery.
func (u user) serves(t *testing.T, args ...string) *process.Process {
	t.Helper()
	p := process.Start(t, slices.Concat(args, u)...)
	p.Await("is ready")
	return p
}

// does runs a command that must succeed, and returns its output.
func (u user) does(t *testing.T, args ...string) string {
	t.Helper()
	stdout, stderr, code := process.Run(t, nil, slices.Concat(args, u)...)
	check.True(t, code == 0 && !strings.Contains(stderr, "Violation"), "%v ended with %d:\n%s%s", args, code, stdout, stderr)
	return strings.TrimSpace(stdout)
}

// cannot runs a command that must fail, and returns all that it printed.
func (u user) cannot(t *testing.T, args ...string) string {
	t.Helper()
	stdout, stderr, code := process.Run(t, nil, slices.Concat(args, u)...)
	check.True(t, code == 1, "%v ended with %d:\n%s%s", args, code, stdout, stderr)
	return stdout + stderr
}

// callsLive makes a unary call, and one that streams through both mailboxes.
func (u user) callsLive(t *testing.T) {
	t.Helper()
	check.Equal(t, u.does(t, "call", "upper", "text=hello"), "HELLO")
	text := strings.Repeat("0123456789", 300_000)
	check.True(t, u.does(t, "call", "echo", "input=@"+write(t, "in.bin", text)) == text, "the echo differs")
}

func (u user) callsPython(t *testing.T) {
	t.Helper()
	check.Equal(t, u.does(t, "call", "reverse", "text=a b"), "b\na")
}

// callsDurably submits a call, and reads its result.
func (u user) callsDurably(t *testing.T) (id string) {
	t.Helper()
	id = u.does(t, "submit", "upper", "text=kept")
	check.Equal(t, u.does(t, "attach", id), "KEPT")
	return id
}

// output runs another program, which must succeed.
func output(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	p := process.Other(t, check.Program(t, program), args...)
	p.Env = append(p.Env, env...)
	check.True(t, p.Begin().Exit() == 0, "%s %v:\n%s%s", program, args, p.Out, p.Err)
	return p.Out.String()
}
