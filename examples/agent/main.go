// Command agent serves the agent "scribe" at NATS_URL. It keeps notes under the
// grants that the public key in GRANT_KEY has signed.
package main

import (
	"context"
	"crypto/ed25519"
	"log"
	"os"
	"os/signal"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
	"github.com/actionmesh/actionmesh/mesh/auth"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

type Config struct{ Folder string }

type NoteIn struct {
	Name string `json:"name"`
	Text string `json:"text"`
	agent.Asking
}

var Note = mesh.Define[NoteIn, string]("note", mesh.WithDescription("Saves a note, and returns its path."))

func note(ctx context.Context, call *agent.Call[Config, struct{}], in NoteIn) (string, error) {
	path := call.Config.Folder + "/" + in.Name
	if err := call.Workspace.Ask(ctx, "to save the note", agent.Access{Write: []string{path}}); err != nil {
		return "", err
	}
	return path, call.Workspace.WriteFile(ctx, path, []byte(in.Text))
}

func start(ctx context.Context, conn *transport.Conn, grantKey string) (*worker.Worker, error) {
	key, err := auth.ParseKey(grantKey)
	if err != nil {
		return nil, err
	}
	scribe, err := agent.New(agent.Spec[Config, struct{}]{
		Name: "scribe", Version: "1.0.0", Description: "Keeps notes.", Config: Config{Folder: "notes"},
		Workspace: &agent.WorkspaceConfig{Store: conn.Objects(), Keys: []ed25519.PublicKey{key}},
		ToolsUsed: []string{"workspace"},
	})
	if err != nil {
		return nil, err
	}
	return worker.Start(ctx, conn, mesh.NewRegistry(agent.Tool(scribe, Note, note)), worker.Config{})
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	conn, err := transport.Connect(ctx, os.Getenv("NATS_URL"), transport.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	if _, err := start(ctx, conn, os.Getenv("GRANT_KEY")); err != nil {
		log.Fatal(err)
	}
	log.Print("the worker serves scribe")
	<-ctx.Done()
}
