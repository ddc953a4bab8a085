package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/worker"
	"github.com/actionmesh/actionmesh/worker/tools"
)

// serveGzip starts a worker at the hub, and waits until the leaf knows of it.
func serveGzip(t *testing.T, hub *meshtest.Mesh) {
	check.Program(t, "gzip")
	manifest, err := os.ReadFile("../tools/gzip.yml")
	folder := t.TempDir()
	check.OK(t, err)
	check.OK(t, os.WriteFile(filepath.Join(folder, "gzip.yml"), manifest, 0o600))
	set, err := tools.Load(t.Context(), tools.Config{Dirs: []string{folder}})
	check.OK(t, err)
	t.Cleanup(func() { _ = set.Close() })
	hub.AddWorker(worker.Config{Slots: 4}, set.Bindings()...)
	for catalog, err := range hub.Remote().Discovery().Watch(check.Context(t)) {
		if check.OK(t, err); len(catalog.Workers) > 0 {
			return
		}
	}
}

func gunzip(t *testing.T, compressed []byte) []byte {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	check.OK(t, err)
	data, err := io.ReadAll(reader)
	check.OK(t, err)
	return data
}

func TestAFileGoesThroughALeafWithProgress(t *testing.T) {
	t.Parallel()
	hub, film := meshtest.Start(t, meshtest.Config{Topology: meshtest.Leaf}), make([]byte, 32<<20)
	serveGzip(t, hub)
	_, _ = rand.NewChaCha8([32]byte{}).Read(film)
	var compressed bytes.Buffer
	source, unsent := io.NewSectionReader(bytes.NewReader(film), 0, int64(len(film))), make(chan struct{})
	// The end of the file waits for the first progress, which must come meanwhile.
	held := io.MultiReader(source, waiter(unsent))
	check.OK(t, compress(check.Context(t), hub.Remote(), &compressed, held, func(int) {
		if compressed.Len() == 0 {
			close(unsent)
		}
	}))
	check.True(t, bytes.Equal(gunzip(t, compressed.Bytes()), film), "the file has changed")
}

// A waiter is an empty reader that ends once it is closed.
type waiter chan struct{}

func (w waiter) Read([]byte) (int, error) {
	<-w
	return 0, io.EOF
}

func TestCallsAreSubmittedAtALeafAndFetchedLater(t *testing.T) {
	t.Parallel()
	ctx, hub, ids := check.Context(t), meshtest.Start(t, meshtest.Config{Topology: meshtest.Leaf}), make([]string, 500)
	for i := range ids {
		var err error
		ids[i], err = submit(ctx, hub.Remote().Dispatcher(), fmt.Sprint("clip-", i), strings.NewReader(fmt.Sprint("clip ", i)))
		check.OK(t, err)
	}
	serveGzip(t, hub)
	for i, id := range ids {
		compressed, err := fetch(ctx, hub.Dispatcher(), id)
		check.OK(t, err)
		check.Equal(t, string(gunzip(t, compressed)), fmt.Sprint("clip ", i))
	}
}
