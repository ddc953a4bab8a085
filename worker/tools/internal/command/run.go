package command

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/internal/telemetry"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/child"
)

const pieceBytes = 256 << 10

var errTooLarge = mesh.Errorf(mesh.OutOfRange, "the command's output has a value over the limit of %d MiB", limit.Value>>20)

func (m *manifest) serve(ctx context.Context, a *mesh.Action) error {
	given, err := m.readValues(ctx, a)
	if err != nil {
		return err
	}
	arguments, err := given.arguments(m.Command[1:])
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stderr := &child.Stderr{Line: func(line string) { telemetry.RelayLog(ctx, a.Logger(), slog.LevelInfo, line, "channel", "stderr") }}
	cmd := exec.CommandContext(ctx, m.program, arguments...)
	cmd.Dir, cmd.Stderr = m.dir, stderr
	cmd.Env = slices.Concat(cmd.Environ(), m.headerVariables(given), given.variables(m.Env))
	if err := m.run(ctx, fail, cmd, a); err != nil {
		return mesh.Errorf(mesh.FailedPrecondition, "cannot start %s: %w", m.Command[0], err)
	}
	return cmp.Or(context.Cause(ctx), m.status(cmd.ProcessState, stderr.Tail()))
}

// run returns when the command, all that it started and its streams have ended.
// A stream's error goes to fail, which ends the command.
func (m *manifest) run(ctx context.Context, fail func(error), cmd *exec.Cmd, a *mesh.Action) error {
	process, err := child.Start(cmd)
	if err != nil {
		return err
	}
	stdin, stdout := process.Stdin, process.Stdout
	defer stdout.Close()
	defer context.AfterFunc(ctx, func() { _ = stdout.Close() })()
	running, exited := context.WithCancel(ctx)
	var streams sync.WaitGroup
	streams.Go(func() {
		// A failed input leaves the pipe open, so that it cannot pass for whole.
		if err := m.Stdin.feed(running, a, stdin); err == nil {
			_ = stdin.Close()
		} else if running.Err() == nil {
			fail(err)
		}
	})
	streams.Go(func() {
		if err := m.Stdout.deliver(ctx, stdout, a.Output(m.Stdout.Port)); err != nil {
			fail(err)
		}
	})
	process.Wait()
	exited()
	streams.Wait()
	return nil
}

func (m *manifest) status(state *os.ProcessState, stderr string) error {
	code := mesh.Unknown
	if name, mapped := m.ExitCodes[state.ExitCode()]; mapped {
		code, _ = child.CodeNamed(name)
	} else if state.Success() {
		code = mesh.OK
	}
	if code == mesh.OK {
		return nil
	}
	return &mesh.Error{
		Code: code, Message: fmt.Sprintf("%s ended with %v%s", m.Command[0], state, stderr),
		Details: map[string]string{"exit_code": strconv.Itoa(state.ExitCode())},
	}
}

// byLine says whether each value of the stream is a line.
func (s *stream) byLine() bool {
	kind := portjson.KindOf(s.Type)
	return !s.Unary && (kind == portjson.Text || kind == portjson.JSON)
}

func (s *stream) isJSON() bool { return portjson.KindOf(s.Type) == portjson.JSON }

// feed copies the port to the command, which is free to stop reading.
func (s *stream) feed(ctx context.Context, a *mesh.Action, stdin io.Writer) error {
	if s == nil {
		return nil
	}
	port, byLine, kind := a.Input(s.Port), s.byLine(), portjson.KindOf(s.Type)
	for chunk, err := range port.All(ctx) {
		data := chunk.Data
		if err == nil && kind == portjson.JSON {
			data, err = child.JSON(s.Port, chunk)
			data = child.OneLine(data)
		} else if err == nil && kind == portjson.Text {
			data, err = child.Text(s.Port, chunk)
		}
		if err != nil {
			return err
		}
		if byLine || kind == portjson.JSON {
			data = append(data[:len(data):len(data)], '\n')
		}
		if _, closed := stdin.Write(data); closed != nil {
			port.Discard()
			break
		}
	}
	return nil
}

func (s *stream) deliver(ctx context.Context, stdout io.Reader, port *mesh.Node) error {
	isJSON := s.isJSON()
	put := func(data []byte) error {
		if isJSON && len(bytes.TrimSpace(data)) == 0 {
			return nil
		}
		if isJSON && !json.Valid(data) {
			return mesh.Errorf(mesh.Internal, "the command's output is not JSON: %.200q", data)
		}
		if s.Unary {
			return port.Finalize(ctx, mesh.Chunk{Data: data})
		}
		return port.Put(ctx, mesh.Chunk{Data: data})
	}
	scanner := bufio.NewScanner(stdout)
	scanner.Buffer(make([]byte, pieceBytes), limit.Value+1)
	if !s.byLine() {
		scanner.Split(s.splitPieces)
	}
	for scanner.Scan() {
		if err := put(scanner.Bytes()); err != nil {
			return err
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return errTooLarge
	}
	return scanner.Err()
}

// splitPieces yields output as it comes, or all at once for a unary port.
func (s *stream) splitPieces(data []byte, atEnd bool) (int, []byte, error) {
	switch {
	case s.Unary && atEnd:
		return len(data), data, bufio.ErrFinalToken
	case s.Unary || len(data) == 0:
		return 0, nil, nil
	}
	return len(data), data, nil
}
