package main

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
)

func TestMain(m *testing.M) { process.Clean(m.Run()) }

func TestANoteIsSavedUnderAGrantFromTheCommandLine(t *testing.T) {
	keyFile := filepath.Join(t.TempDir(), "key.pem")
	key, _, _ := process.Run(t, nil, "auth", "keygen", keyFile) // first, since it builds the binary
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{})
	conn := m.Connect()
	_, err := start(ctx, conn, strings.TrimSpace(key))
	check.OK(t, err)
	command := []string{"auth", "grant", "--key", keyFile, "--agent", "scribe", "--bucket", "office", "--write"}
	grant, _, _ := process.Run(t, nil, append(command, "notes/**", "--deny", "notes/secret")...)
	asking := func() agent.Asking {
		return agent.Answering(func(context.Context, agent.Request) (string, error) { return strings.TrimSpace(grant), nil })
	}

	path, err := Note.Invoke(ctx, m, NoteIn{"today", "Buy milk.", asking()})
	check.OK(t, err)
	var saved strings.Builder
	check.OK(t, conn.Objects().Get(ctx, "office", path, &saved))
	check.Equal(t, saved.String(), "Buy milk.")
	_, err = Note.Invoke(ctx, m, NoteIn{"secret", "?", asking()})
	check.Fails(t, err, mesh.PermissionDenied)

	_, complaint, code := process.Run(t, nil, append(command, "../up")...)
	check.Equal(t, code, 2)
	check.Contains(t, complaint, `"../up" is not a path`)
}
