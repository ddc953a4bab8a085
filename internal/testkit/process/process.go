// Package process lets tests run the actionmesh binary as real processes.
package process

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// A Process is a running command. It is killed when the test ends.
type Process struct {
	*exec.Cmd
	t        testing.TB
	Out, Err *Output
	exited   chan struct{}
}

// Command returns a process of the binary that has not started. It sees none of
// the variables that configure the binary, unless they are added to Env.
func Command(t testing.TB, args ...string) *Process {
	t.Helper()
	return Other(t, Binary(t), args...)
}

// Other is Command for any program.
func Other(t testing.TB, program string, args ...string) *Process {
	p := &Process{Cmd: exec.Command(program, args...), t: t, Out: newOutput(), Err: newOutput(), exited: make(chan struct{})}
	p.Stdout, p.Stderr, p.WaitDelay = p.Out, p.Err, time.Second
	p.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "NATS_") || strings.HasPrefix(pair, "TOOLS_PATH=") || strings.HasPrefix(pair, "OTEL_") || strings.HasPrefix(pair, "ACTIONMESH_")
	})
	return p
}

// Begin starts the process.
func (p *Process) Begin() *Process {
	p.t.Helper()
	check.OK(p.t, p.Start())
	go func() {
		defer close(p.exited)
		_ = p.Wait() // Exit reports it
	}()
	p.t.Cleanup(p.Kill)
	return p
}

// Start starts the binary.
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	return Command(t, args...).Begin()
}

// Run runs the binary to its end, with stdin unless that is nil.
func Run(t testing.TB, stdin io.Reader, args ...string) (stdout, stderr string, exitCode int) {
	t.Helper()
	p := Command(t, args...)
	p.Stdin = stdin
	exitCode = p.Begin().Exit()
	return p.Out.String(), p.Err.String(), exitCode
}

// Broker starts a broker on a free port, and returns it with its URL.
func Broker(t testing.TB, args ...string) (*Process, string) {
	t.Helper()
	p := Start(t, append([]string{"broker", "--listen", "127.0.0.1:0", "--store", t.TempDir()}, args...)...)
	return p, p.Await(`ready at (\S+)\n`)
}

// Worker starts a worker with the samples, and returns it with its id.
func Worker(t testing.TB, url string, args ...string) (*Process, string) {
	t.Helper()
	p := Start(t, append([]string{"worker", "--samples", "-s", url}, args...)...)
	return p, p.Await(`worker (\S+) is ready`)
}

// Await waits until standard output matches pattern, and returns the last group.
func (p *Process) Await(pattern string) string {
	p.t.Helper()
	group, ok := p.Prints(pattern)
	check.True(p.t, ok, "%v did not print %q; it printed:\n%.2000s\n%.2000s", p.Args[1:], pattern, p.Out, p.Err)
	return group
}

// Prints is Await for a process that may end first.
func (p *Process) Prints(pattern string) (group string, ok bool) {
	expression, timeout := regexp.MustCompile(pattern), time.After(check.Patience)
	for ended := false; ; {
		grown := p.Out.grown()
		if match := expression.FindStringSubmatch(p.Out.String()); match != nil {
			return match[len(match)-1], true
		}
		if ended {
			return "", false
		}
		select {
		case <-grown:
		case <-p.exited:
			ended = true
		case <-timeout:
			ended = true
		}
	}
}

// Exit waits for the process to end, and returns its exit code.
func (p *Process) Exit() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(check.Patience):
		p.t.Fatalf("%v has not ended; it printed:\n%.2000s\n%.2000s", p.Args[1:], p.Out, p.Err)
	}
	return p.ProcessState.ExitCode()
}

// Signal sends a signal to the process, if it still runs.
func (p *Process) Signal(signal os.Signal) {
	if err := p.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		check.OK(p.t, err)
	}
}

// Kill ends the process with no warning, and waits for that.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

var peakLine = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// PeakMiB returns the most memory that the running process has held so far. It
// skips the test where the system does not say.
func (p *Process) PeakMiB() int {
	p.t.Helper()
	select {
	case <-p.exited:
		p.t.Fatalf("%v has ended: %s", p.Args[1:], p.Err)
	default:
	}
	return PeakMiB(p.t, p.Process.Pid)
}

// PeakMiB is [Process.PeakMiB] for any process.
func PeakMiB(t testing.TB, pid int) int {
	t.Helper()
	if _, err := os.Stat("/proc/self/status"); err != nil {
		t.Skip("measuring memory needs /proc")
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := peakLine.FindSubmatch(status)
	check.True(t, err == nil && match != nil, "the process %d has ended", pid)
	kib, _ := strconv.Atoi(string(match[1]))
	return kib >> 10
}

// An Output gathers what a process writes.
type Output struct {
	mu     sync.Mutex
	text   bytes.Buffer
	signal chan struct{}
}

func newOutput() *Output { return &Output{signal: make(chan struct{})} }

func (o *Output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	close(o.signal)
	o.signal = make(chan struct{})
	return o.text.Write(data)
}

func (o *Output) grown() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.signal
}

// String returns what has been written so far.
func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
