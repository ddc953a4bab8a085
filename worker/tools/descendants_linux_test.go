package tools_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools"
)

// newFIFO returns a named pipe, which a process holds open to show that it lives.
func newFIFO(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "pipe")
	check.OK(t, syscall.Mkfifo(path, 0o600))
	return path
}

// awaitHolder waits for a process to open the pipe. The channel says when none holds it.
func awaitHolder(t *testing.T, path string) <-chan error {
	held, err := os.Open(path)
	check.OK(t, err)
	t.Cleanup(func() { _ = held.Close() })
	ended := make(chan error, 1)
	go func() {
		_, err := io.ReadAll(held)
		ended <- err
	}()
	return ended
}

func shellTool(script string) files {
	return files{"script.sh": script, "tool.yml": `{command: [sh, script.sh], env: {PIPE: "{{pipe}}"}, inputs: {pipe: {}}, stdout: {type: text}}`}
}

func TestCancelEndsDescendantsThatLeftTheGroup(t *testing.T) {
	check.Program(t, "setsid")
	const hold = `sh -c 'trap "" TERM; exec sleep 90 3>"$0"' "$PIPE"`
	for name, script := range map[string]string{
		"group":                   "timeout 90 " + hold + "; echo",
		"session":                 "setsid " + hold + "; echo",
		"session and parent":      "(setsid " + hold + " &); sleep 90",
		"session and environment": "env -i setsid " + hold + "; echo",
		"parent and environment":  "(env -i timeout 90 " + hold + " &); sleep 90",
	} {
		t.Run(name, func(t *testing.T) {
			registry, ctx, pipe := serve(t, shellTool(script)), check.Context(t), newFIFO(t)
			action, err := start(ctx, registry, "tool", []string{"pipe=" + pipe})
			check.OK(t, err)
			ended := awaitHolder(t, pipe)
			bystander := exec.Command("sleep", "90")
			check.OK(t, bystander.Start())
			action.Cancel()
			check.Fails(t, action.Wait(ctx), mesh.Canceled)
			check.OK(t, check.Receive(t, ended))
			check.OK(t, bystander.Process.Signal(syscall.SIGUSR1))
			check.Contains(t, fmt.Sprint(bystander.Wait()), "user defined signal 1")
		})
	}
}

func TestACommandEndsWithWhatItLeftBehind(t *testing.T) {
	check.Program(t, "setsid")
	registry, ctx := serve(t, shellTool(`exec 3>"$PIPE"; setsid sleep 90 2>/dev/null & echo done`)), check.Context(t)
	for range 20 { // the child is at another point of its start each time
		pipe := newFIFO(t)
		action, err := start(ctx, registry, "tool", []string{"pipe=" + pipe})
		check.OK(t, err)
		ended := awaitHolder(t, pipe)
		got, err := finish(ctx, action)
		check.OK(t, err)
		check.Equal(t, got, "done")
		check.OK(t, check.Receive(t, ended))
	}
}

func TestAProcessThatCannotBeFoundDoesNotHoldTheCall(t *testing.T) {
	check.Program(t, "setsid")
	registry := serve(t, shellTool(`env -i setsid sh -c 'echo $$ >"$0"; exec sleep 90' "$PIPE" & cat "$PIPE"`))
	pid, err := strconv.Atoi(result(t, registry, "tool", "pipe="+newFIFO(t)))
	check.OK(t, err)
	check.OK(t, syscall.Kill(pid, syscall.SIGKILL))
}

func TestATimeoutEndsAChildInItsOwnSession(t *testing.T) {
	check.Program(t, "python3")
	if testing.Short() {
		t.Skip("waits for a timeout")
	}
	t.Parallel()
	_, registry := load(t, tools.Config{Dirs: []string{files{"s.py": scripted}.writeTo(t, t.TempDir())}, Timeout: 3 * time.Second})
	ctx, pipe := check.Context(t), newFIFO(t)
	action, err := start(ctx, registry, "run", []string{code(fmt.Sprintf(`
def leave(): os.setsid(); signal.signal(signal.SIGTERM, signal.SIG_IGN); held = open(%q, "w"); time.sleep(90)
child = multiprocessing.get_context("fork").Process(target=leave); child.start(); child.join()`, pipe))})
	check.OK(t, err)
	ended := awaitHolder(t, pipe)
	check.Fails(t, action.Wait(ctx), mesh.DeadlineExceeded, "ran for over 3s")
	check.OK(t, check.Receive(t, ended))
}
