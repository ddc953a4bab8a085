package python

import (
	"bufio"
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/child"
)

//go:embed actionmesh_host/*.py
var hostFiles embed.FS

// hostSource is a line of JSON with the source of each module of the host.
var hostSource = sync.OnceValue(func() []byte {
	modules := map[string]string{}
	entries, _ := hostFiles.ReadDir("actionmesh_host") // embedded files can always be read
	for _, entry := range entries {
		source, _ := hostFiles.ReadFile("actionmesh_host/" + entry.Name())
		modules[strings.TrimSuffix(entry.Name(), ".py")] = string(source)
	}
	line, _ := json.Marshal(modules) // strings always encode
	return append(line, '\n')
})

// bootstrap takes the working folder off the import path, and installs the host,
// which comes on standard input.
const bootstrap = `import sys; sys.path[:] = filter(None, sys.path); import json; files = json.loads(sys.stdin.buffer.readline()); ` +
	`host = sys.modules["actionmesh_host"] = type(sys)("actionmesh_host"); exec(files["__init__"], vars(host)); host.install(files); `

// The kinds of messages, which serve.py describes.
const (
	askSources                        = 'C'
	askScan, askSelect, askImport     = 'S', 'T', 'P'
	askRecord, askItem, askFile       = 'R', 'I', 'F'
	gotValue, gotRow, gotLog, gotFail = 'V', 'O', 'L', 'X'
)

// aside marks a line of standard error that is not from the running call.
const aside = "\x1e"

// framingBytes is room for what a message has besides its JSON.
const framingBytes = 32

var (
	errEnded    = errors.New("the Python interpreter ended")
	errTooLarge = mesh.Errorf(mesh.OutOfRange, "the tool's result is over the limit of %d MiB for one value", limit.Value>>20)
	// errStray does not quote the message, which may be another caller's.
	errStray = mesh.Errorf(mesh.Internal, "the Python interpreter sent what is no answer to this call, and was ended")
)

// An interpreter is one Python process that runs the host.
type interpreter struct {
	cmd      *exec.Cmd
	requests *bufio.Writer
	answers  *bufio.Scanner
	process  *child.Process
	stderr   *child.Stderr
	exited   chan struct{}
	selected *Function
	// calls counts the exchanges, and label names the latest in its messages.
	calls int
	label []byte
	// spent says that the interpreter cannot take another call.
	spent bool
}

// launch starts an interpreter, and gives it the files of folder.
func launch(ctx context.Context, program string, folder Folder, log *slog.Logger) (*interpreter, error) {
	in := &interpreter{
		cmd:    exec.Command(program, "-c", bootstrap+"from actionmesh_host.serve import main; main()"),
		stderr: &child.Stderr{Aside: aside, Line: func(line string) { log.Debug(line, "channel", "python") }},
		exited: make(chan struct{}),
	}
	if err := in.start(); err != nil {
		return nil, mesh.Errorf(mesh.FailedPrecondition, "cannot start Python: %w", err)
	}
	_, err := in.exchange(ctx, log, func() error {
		_, _ = in.requests.Write(hostSource()) // exchange flushes, and sees the error
		return nil
	}, nil)
	if err != nil {
		in.close()
		return nil, fmt.Errorf("%s did not start as Python 3.9 or later: %w", program, err)
	}
	in.sendJSON(askSources, folder)
	return in, nil
}

func (in *interpreter) start() error {
	in.cmd.Stderr = in.stderr
	process, err := child.Start(in.cmd)
	if err != nil {
		return err
	}
	in.process, in.requests, in.answers = process, bufio.NewWriter(process.Stdin), bufio.NewScanner(process.Stdout)
	in.answers.Buffer(make([]byte, 16<<10), limit.Value+framingBytes)
	in.answers.Split(wholeLines)
	go func() {
		defer close(in.exited)
		process.Wait()
	}()
	return nil
}

// wholeLines drops the message that an interpreter was writing when it ended.
func wholeLines(data []byte, _ bool) (int, []byte, error) { return bufio.ScanLines(data, false) }

// stop ends the process, which first prints its traceback if it is in a call.
func (in *interpreter) stop() {
	in.process.Terminate()
	select {
	case <-in.exited:
	case <-time.After(child.ExitTime):
	}
	in.close()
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
	in.process.Kill()
	<-in.exited
	_ = in.process.Stdout.Close() // it is only read
}

// send buffers a message. A failure shows when exchange flushes.
func (in *interpreter) send(kind byte, body []byte) {
	_ = in.requests.WriteByte(kind)
	_, _ = in.requests.Write(in.label)
	_, _ = in.requests.Write(child.OneLine(body))
	_ = in.requests.WriteByte('\n')
}

func (in *interpreter) sendJSON(kind byte, value any) {
	body, _ := json.Marshal(value) // it has only strings and bytes
	in.send(kind, body)
}

func (in *interpreter) choose(f *Function) {
	if in.selected != f {
		in.selected = f
		in.sendJSON(askSelect, []string{f.Path, f.Name})
	}
}

// exchange sends what ask writes, hands each row of the answer to row, and
// returns the answer's value, which is valid until the next exchange.
func (in *interpreter) exchange(ctx context.Context, log *slog.Logger, ask func() error, row func([]byte) error) ([]byte, error) {
	in.stderr.Tail()
	in.calls++
	in.label = append(strconv.AppendInt(in.label[:0], int64(in.calls), 10), ' ')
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
	for in.answers.Scan() {
		message := in.answers.Bytes()
		if len(message) == 0 || !bytes.HasPrefix(message[1:], in.label) {
			return nil, errStray
		}
		switch kind, body := message[0], message[1+len(in.label):]; {
		case len(body) > limit.Value:
			return nil, errTooLarge
		case kind == gotLog:
			var line string
			if json.Unmarshal(body, &line) != nil {
				return nil, errStray
			}
			telemetry.RelayLog(context.Background(), log, slog.LevelInfo, line, "channel", "print")
		case kind == gotRow && row != nil:
			if err := row(body); err != nil {
				return nil, err
			}
		case kind == gotFail:
			in.spent = false
			return nil, failure(body)
		case kind == gotValue:
			in.spent = false
			return body, nil
		default:
			return nil, errStray
		}
	}
	in.stop()
	if errors.Is(in.answers.Err(), bufio.ErrTooLong) {
		return nil, errTooLarge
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
