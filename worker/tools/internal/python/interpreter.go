package python

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/child"
)

//go:embed host.py
var host string

// bootstrap takes the working folder off the import path, and runs the host,
// which comes on standard input.
const bootstrap = `import sys; sys.path[:] = filter(None, sys.path); exec(compile(sys.stdin.buffer.read(%d), "<actionmesh host>", "exec"))`

// dumpTime is how long an interpreter that is being ended has to say where it is.
const dumpTime = 250 * time.Millisecond

// The kinds of messages, which host.py describes.
const (
	askSource                         = 'C'
	askScan, askSelect, askImport     = 'S', 'T', 'P'
	askRecord, askItem, askFile       = 'R', 'I', 'F'
	gotValue, gotRow, gotLog, gotFail = 'V', 'O', 'L', 'X'
)

var errEnded = errors.New("the Python interpreter ended")

// An interpreter is one Python process that runs the host.
type interpreter struct {
	cmd      *exec.Cmd
	requests *bufio.Writer
	answers  *bufio.Scanner
	pipe     *os.File // under answers
	stderr   *child.Stderr
	exited   chan struct{}
	selected *Function
	// given holds the paths whose source it has.
	given map[string]bool
	// spent says that the interpreter cannot take another call.
	spent bool
}

func launch(ctx context.Context, program string, log *slog.Logger) (*interpreter, error) {
	in := &interpreter{
		cmd:    exec.Command(program, "-c", fmt.Sprintf(bootstrap, len(host))),
		stderr: &child.Stderr{Line: func(line string) { log.Debug(line, "channel", "python") }},
		exited: make(chan struct{}),
		given:  map[string]bool{},
	}
	if err := in.start(); err != nil {
		return nil, mesh.Errorf(mesh.FailedPrecondition, "cannot start Python: %w", err)
	}
	_, err := in.exchange(ctx, log, func() error {
		_, _ = in.requests.WriteString(host) // exchange flushes, and sees the error
		return nil
	}, nil)
	if err != nil {
		in.close()
		return nil, fmt.Errorf("%s did not start as Python 3.9 or later: %w", program, err)
	}
	return in, nil
}

func (in *interpreter) start() error {
	// Unlike StdoutPipe, this pipe can be read to its end after the exit.
	answers, childEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer childEnd.Close()
	in.cmd.Stdout, in.cmd.Stderr, in.cmd.WaitDelay = childEnd, in.stderr, dumpTime
	child.Isolate(in.cmd)
	requests, err := in.cmd.StdinPipe()
	if err == nil {
		err = in.cmd.Start()
	}
	if err != nil {
		return errors.Join(err, answers.Close())
	}
	in.pipe, in.requests, in.answers = answers, bufio.NewWriter(requests), bufio.NewScanner(answers)
	in.answers.Buffer(make([]byte, 16<<10), limit.Value+len("V\n"))
	go func() {
		defer close(in.exited)
		_ = in.cmd.Wait() // ProcessState tells
		child.Kill(in.cmd)
	}()
	return nil
}

// stop ends the process, which first prints its traceback if it is in a call.
func (in *interpreter) stop() {
	if !in.alive() {
		return
	}
	child.Terminate(in.cmd)
	select {
	case <-in.exited:
	case <-time.After(dumpTime):
		child.Kill(in.cmd)
		<-in.exited
	}
}

func (in *interpreter) alive() bool {
	select {
	case <-in.exited:
		return false
	default:
		return true
	}
}

func (in *interpreter) close() {
	if in.alive() {
		child.Kill(in.cmd)
		<-in.exited
	}
	_ = in.pipe.Close() // it is only read
}

// send buffers a message. A failure shows when exchange flushes.
func (in *interpreter) send(kind byte, body []byte) {
	_ = in.requests.WriteByte(kind)
	_, _ = in.requests.Write(child.OneLine(body))
	_ = in.requests.WriteByte('\n')
}

func (in *interpreter) sendStrings(kind byte, values ...string) {
	body, _ := json.Marshal(values) // strings always encode
	in.send(kind, body)
}

func (in *interpreter) give(path string, source []byte) {
	if !in.given[path] {
		in.given[path] = true
		in.sendStrings(askSource, path, base64.StdEncoding.EncodeToString(source))
	}
}

func (in *interpreter) choose(f *Function) {
	if in.selected != f {
		in.give(f.Path, f.source)
		in.selected = f
		in.sendStrings(askSelect, f.Path, f.Name)
	}
}

// exchange sends what ask writes, hands each row of the answer to row, and
// returns the answer's value, which is valid until the next exchange.
func (in *interpreter) exchange(ctx context.Context, log *slog.Logger, ask func() error, row func([]byte) error) ([]byte, error) {
	in.stderr.Tail()
	keep := context.AfterFunc(ctx, in.stop)
	value, err := in.converse(log, ask, row)
	if !keep() {
		in.spent = true
		in.stop()
		cause := mesh.ErrorOf(context.Cause(ctx))
		return nil, mesh.Errorf(cause.Code, "%s%s", cause.Message, in.stderr.Tail())
	}
	if err == errEnded {
		return nil, mesh.Errorf(mesh.Internal, "%v with %v%s", err, in.cmd.ProcessState, in.stderr.Tail())
	}
	return value, err
}

func (in *interpreter) converse(log *slog.Logger, ask func() error, row func([]byte) error) ([]byte, error) {
	in.spent = true // until the answer is whole
	if err := ask(); err != nil {
		return nil, err
	}
	_ = in.requests.Flush() // if the process has ended, so do its answers
	for in.answers.Scan() && len(in.answers.Bytes()) > 0 {
		switch kind, body := in.answers.Bytes()[0], in.answers.Bytes()[1:]; {
		case kind == gotLog:
			var line string
			_ = json.Unmarshal(body, &line) // the host wrote it
			telemetry.RelayLog(context.Background(), log, slog.LevelInfo, line, "channel", "print")
		case kind == gotRow && row != nil:
			if err := row(body); err != nil {
				return nil, err
			}
		case kind == gotFail:
			in.spent = false
			return nil, failure(body)
		default:
			in.spent = false
			return body, nil
		}
	}
	in.stop()
	if errors.Is(in.answers.Err(), bufio.ErrTooLong) {
		return nil, mesh.Errorf(mesh.OutOfRange, "the tool's result is over the limit of %d MiB for one value", limit.Value>>20)
	}
	return nil, errEnded
}

func failure(body []byte) error {
	var report struct{ Code, Message string }
	if err := json.Unmarshal(body, &report); err != nil {
		return mesh.Errorf(mesh.Internal, "the Python host's answer: %w", err)
	}
	code, _ := child.CodeNamed(report.Code)
	return mesh.Errorf(code, "%s", report.Message)
}
