//go:build unix

package integration

import (
	"context"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
)

// onTerminal runs its arguments on a pseudo-terminal, and prints what they write.
const onTerminal = `
import os, pty, sys
pid, fd = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
try:
    while data := os.read(fd, 65536):
        os.write(1, data)
except OSError:
    pass
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
`

// screen returns the lines that a terminal shows after written.
func screen(written string) (lines []string) {
	for line := range strings.SplitSeq(written, "\n") {
		var shown []rune
		for pass := range strings.SplitSeq(line, "\r") {
			over := []rune(pass)
			shown = append(over, shown[min(len(over), len(shown)):]...)
		}
		lines = append(lines, strings.TrimSpace(string(shown)))
	}
	return lines
}

func TestTheProgressBarKeepsOutOfOtherText(t *testing.T) {
	t.Parallel()
	type in struct {
		Data mesh.Reader[[]byte] `json:"data"`
		Text mesh.Writer[string] `json:"text"`
	}
	// The handlers read nothing, so the bar is still there when they write.
	m := meshtest.New(t, mesh.Func("logs", func(ctx context.Context, _ in) (none, error) {
		mesh.Logger(ctx).Info("begun")
		return none{}, nil
	}), mesh.Func("reports", func(ctx context.Context, _ in) (none, error) {
		mesh.ReportProgress(ctx, mesh.Progress{Done: 1, Total: 2})
		return none{}, nil
	}), mesh.Func("writes", func(ctx context.Context, in in) (none, error) {
		return none{}, in.Text.Put(ctx, "no line end")
	}))
	large := fileWith(t, strings.Repeat("x", 32<<20))
	for action, want := range map[string]string{"logs": "msg=begun", "reports": "reports: 50%", "writes": "no line end"} {
		p := process.Other(t, check.Program(t, "python3"), "-c", onTerminal,
			process.Binary(t), "call", "-s", m.URL(), action, "data=@"+large, "-o", "text=-").Begin()
		check.Equal(t, p.Exit(), 0)
		check.Contains(t, p.Out.String(), "sending")
		shown := strings.Join(screen(p.Out.String()), "\n")
		check.True(t, strings.Contains(shown, want) && !strings.Contains(shown, "sending"), "%s leaves %q", action, shown)
	}
}
