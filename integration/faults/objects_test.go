//go:build unix

package faults

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/limit"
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

func TestAReadSeesTheLastWriteOnThreeReplicas(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it waits for elections")
	}
	ctx, c := check.Context(t), process.StartCluster(t, 3, "")
	store, js := connect(t, c.URL(), transport.Config{}).Objects(), c.JetStream()
	// This allows direct gets, as the buckets of the first release do.
	_, err := js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: "am_workspace_b", Replicas: 3})
	check.OK(t, err)
	for round := range 100 {
		path, text := fmt.Sprint(round), strings.Repeat(fmt.Sprint(round), 50000)
		check.OK(t, store.Put(ctx, "b", path, strings.NewReader(text)))
		if round%2 == 0 {
			var content strings.Builder
			check.OK(t, store.Get(ctx, "b", path, &content))
			check.True(t, content.String() == text, "round %d read other content", round)
		}
		check.OK(t, store.Delete(ctx, "b", path))
		check.Fails(t, store.Get(ctx, "b", path, io.Discard), mesh.NotFound)
		if round%5 == 0 {
			check.OK(t, store.Put(ctx, "b", "last", strings.NewReader("")))
			paths, err := store.List(ctx, "b")
			check.OK(t, err)
			check.Equal(t, paths, []string{"last"})
		}
	}
}

func TestABucketThatAllowsDirectGetsIsNotReadByThem(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 1, `no_auth_user: u
authorization {users: [{user: u, permissions: {publish: {deny: "$JS.API.DIRECT.>"}}}]}`)
	_, err := c.JetStream().CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: "am_workspace_b"})
	check.OK(t, err)
	store := connect(t, c.URL(), transport.Config{}).Objects()
	check.OK(t, store.Put(ctx, "b", "a", strings.NewReader("text")))
	check.OK(t, store.Get(ctx, "b", "a", io.Discard))
	paths, err := store.List(ctx, "b")
	check.OK(t, err)
	check.Equal(t, paths, []string{"a"})
	check.OK(t, store.Delete(ctx, "b", "a"))
}

func TestALongPathFailsOnlyItsOwnRequest(t *testing.T) {
	t.Parallel()
	conn, js, stream := bucket(t)
	ctx, store := check.Context(t), conn.Objects()
	for size, lookup := range map[int]mesh.Code{limit.ObjectPath + 1: mesh.NotFound, 3100: mesh.NotFound, 1 << 20: mesh.InvalidArgument} {
		path := strings.Repeat("a", size)
		check.Fails(t, store.Put(ctx, "b", path, strings.NewReader("x")), mesh.InvalidArgument, "over the limit of 2048 bytes")
		check.Fails(t, store.Get(ctx, "b", path, io.Discard), lookup)
	}
	isAsItWas(t, conn, stream)
	check.OK(t, store.Put(ctx, strings.Repeat("b", limit.Name), strings.Repeat("a", limit.ObjectPath), strings.NewReader("x")))

	earlier, err := js.ObjectStore(ctx, "am_workspace_b")
	check.OK(t, err)
	path := strings.Repeat("a", 2900)
	_, err = earlier.PutString(ctx, path, "stored before the limit")
	check.OK(t, err)
	check.OK(t, store.Get(ctx, "b", path, io.Discard))
	check.OK(t, store.Delete(ctx, "b", path))
	isAsItWas(t, conn, stream)
}

func TestAFileWithoutItsChunksIsDataLoss(t *testing.T) {
	t.Parallel()
	conn, _, stream := bucket(t)
	check.OK(t, stream.Purge(t.Context(), jetstream.WithPurgeSubject("$O.am_workspace_b.C.>")))
	check.Fails(t, conn.Objects().Get(check.Context(t), "b", "a", io.Discard), mesh.DataLoss)
}
