//go:build unix

package faults

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

// bucket returns a peer whose bucket b has the file a, and that bucket's stream.
func bucket(t *testing.T) (*transport.Conn, jetstream.JetStream, jetstream.Stream) {
	ctx, c := check.Context(t), process.StartCluster(t, 1, "")
	conn, js := connect(t, c.URL(), transport.Config{}), c.JetStream()
	check.OK(t, conn.Objects().Put(ctx, "b", "a", strings.NewReader("first")))
	check.OK(t, conn.Objects().Put(ctx, "b", "a", strings.NewReader("kept")))
	stream, err := js.Stream(ctx, "OBJ_am_workspace_b")
	check.OK(t, err)
	return conn, js, stream
}

func isAsItWas(t *testing.T, conn *transport.Conn, stream jetstream.Stream) {
	t.Helper()
	info, err := stream.Info(t.Context())
	check.OK(t, err)
	check.Equal(t, info.State.Msgs, 2) // one chunk, and the file's description
	var content strings.Builder
	check.OK(t, conn.Objects().Get(t.Context(), "b", "a", &content))
	check.Equal(t, content.String(), "kept")
}

func TestAFullBucketKeepsTheOldFile(t *testing.T) {
	t.Parallel()
	conn, js, stream := bucket(t)
	cfg := stream.CachedInfo().Config
	cfg.MaxBytes = 100 << 10
	_, err := js.UpdateStream(t.Context(), cfg)
	check.OK(t, err)
	err = conn.Objects().Put(t.Context(), "b", "a", bytes.NewReader(make([]byte, 120<<10)))
	isAsItWas(t, conn, stream)
	check.Fails(t, err, mesh.ResourceExhausted, "no room")
}

// An endless reader calls itself at each read.
type endless func()

func (e endless) Read(data []byte) (int, error) {
	e()
	return len(data), nil
}

func TestACancelledUploadLeavesNothing(t *testing.T) {
	t.Parallel()
	conn, _, stream := bucket(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := conn.Objects().Put(ctx, "b", "a", io.MultiReader(bytes.NewReader(make([]byte, 1<<20)), endless(cancel)))
	check.Fails(t, err, mesh.Canceled)
	isAsItWas(t, conn, stream)
}

func TestACutListOfFilesIsAnError(t *testing.T) {
	t.Parallel()
	conn, js, stream := bucket(t)
	ctx, listed := check.Context(t), make(chan error)
	_, err := js.Publish(ctx, "$O.am_workspace_b.M.last", []byte("the client never gets past this"))
	check.OK(t, err)
	go func() {
		_, err := conn.Objects().List(ctx, "b")
		listed <- err
	}()
	check.Eventually(t, "the list is under way", func() (delivered bool) {
		for consumer := range stream.ListConsumers(ctx).Info() {
			delivered = consumer.Delivered.Consumer == 2
		}
		return delivered
	})
	check.OK(t, conn.Close())
	check.Fails(t, check.Receive(t, listed), mesh.Unavailable)
}
