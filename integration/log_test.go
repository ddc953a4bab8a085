package integration

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestAChildsLogAndProgressRiseToTheCaller(t *testing.T) {
	apart(t, func(t *testing.T, serve serve) {
		ex := serve(wait.Bind(func(ctx context.Context, _ none) (none, error) {
			mesh.Logger(ctx).Debug("too fine")
			mesh.Logger(ctx).WithGroup("disk").Warn("nearly full", "free", 3)
			mesh.ReportProgress(ctx, mesh.Progress{Done: 1, Total: 2, Message: "half"})
			return none{}, nil
		}), parent.Bind(func(ctx context.Context, _ none) (none, error) {
			mesh.Logger(ctx).Info("starting", "channel", "audit")
			return wait.Invoke(ctx, nil, none{})
		}))
		var text bytes.Buffer
		var reports []mesh.Progress
		_, err := parent.Invoke(check.Context(t), ex, none{}, mesh.WithID("root"), mesh.WithLog(slog.NewTextHandler(&text, nil)),
			mesh.WithProgress(func(p mesh.Progress) { reports = append(reports, p) }))
		check.OK(t, err)
		lines := strings.Split(strings.TrimSpace(text.String()), "\n")
		check.Equal(t, len(lines), 2)
		check.Contains(t, lines[0], "level=INFO msg=starting action=parent call_id=root channel=audit", "log_test.go")
		check.Contains(t, lines[1], `level=WARN msg="nearly full" action=wait`, "disk.free=3")
		check.Equal(t, reports, []mesh.Progress{{Done: 1, Total: 2, Message: "half", Action: "wait"}})
	})
}

func TestALogThatNobodyReadsNeverBlocksACall(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		ctx := check.Context(t)
		ex := serve(wait.Bind(func(ctx context.Context, _ none) (none, error) {
			for range 2000 {
				mesh.Logger(ctx).Info(strings.Repeat("x", 10000))
			}
			return none{}, nil
		}))
		a := mesh.NewAction(wait.Schema())
		logs := a.Logs()
		check.OK(t, a.Call(ctx, ex))
		check.OK(t, a.Wait(ctx))
		records, err := drain(logs.All(ctx))
		check.OK(t, err)
		check.True(t, len(records) > 100 && len(records) < 2000, "%d records were kept", len(records))
		check.Contains(t, string(records[len(records)-1].Data), "records were dropped")
	})
}

// This test is not parallel: it replaces the process logger.
func TestAnUnclaimedLogReachesTheProcessLogger(t *testing.T) {
	binding := wait.Bind(func(ctx context.Context, _ none) (none, error) {
		mesh.Logger(ctx).Info("for the operator")
		return none{}, nil
	})
	defer slog.SetDefault(slog.Default())
	for _, ex := range []mesh.Executor{mesh.NewRegistry(binding), meshtest.New(t, binding)} {
		lines := make(lineWriter, 16)
		slog.SetDefault(slog.New(slog.NewTextHandler(lines, nil)))
		_, err := wait.Invoke(check.Context(t), ex, none{})
		check.OK(t, err)
		check.Contains(t, check.Receive(t, lines), `msg="for the operator" action=wait call_id=`)
	}
}

type lineWriter chan string

func (w lineWriter) Write(line []byte) (int, error) {
	w <- string(line)
	return len(line), nil
}

func TestALogCarriesAValueOfAnyType(t *testing.T) {
	onBoth(t, func(t *testing.T, serve serve) {
		ctx, a := check.Context(t), mesh.NewAction(wait.Schema())
		logs := a.Logs()
		check.OK(t, a.Call(ctx, serve(mesh.Bind(wait.Schema(), func(_ context.Context, a *mesh.Action) error {
			return a.LogChunk(slog.LevelWarn, mesh.Chunk{Type: "image/png", Data: []byte{0x89, 0}})
		}))))
		records, err := drain(logs.All(ctx))
		check.OK(t, err)
		check.Equal(t, []string{records[0].Type, string(records[0].Data), records[0].Attributes["level"]}, []string{"image/png", "\x89\x00", "warning"})
	})
}
