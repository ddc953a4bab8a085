package transport

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/link"
	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/mesh"
)

// longestStoredPath is above any path that fits a subject. A file from before
// [limit.ObjectPath] can still be read and removed.
const longestStoredPath = 4096

var errLongPath = mesh.Errorf(mesh.InvalidArgument, "the path is over the limit of %d bytes", limit.ObjectPath)

// An ObjectStore keeps files in buckets, on the disks that hold the durable calls.
// It is the store behind the workspaces of package agent, and checks no grant. It
// is safe for concurrent use, and a read sees every write that has returned.
//
// The bucket B is the JetStream object store NAMESPACE_workspace_B. Its name is
// 1 to 128 of A-Z a-z 0-9 _ -, and its first file creates it.
type ObjectStore struct{ bus *bus.Conn }

// Objects returns the files of the mesh.
func (c *Conn) Objects() *ObjectStore { return &ObjectStore{c.bus} }

// Get copies a file to w, and fails unless that was all of it. A file that is not
// there is NOT_FOUND.
func (s *ObjectStore) Get(ctx context.Context, bucket, path string, w io.Writer) error {
	return s.use(ctx, bucket, path, false, func(t *transfer, objects objectBucket) error {
		return objects.download(t, path, io.MultiWriter(t, w))
	})
}

// Put makes a file of what r holds. If r fails or the store is full, the file stays as it was.
// Its path is at most 2,048 bytes.
func (s *ObjectStore) Put(ctx context.Context, bucket, path string, r io.Reader) error {
	if len(path) > limit.ObjectPath {
		return errLongPath
	}
	return s.use(ctx, bucket, path, true, func(t *transfer, objects objectBucket) error {
		return objects.upload(t, path, io.TeeReader(r, t))
	})
}

// Delete removes a file, if it is there.
func (s *ObjectStore) Delete(ctx context.Context, bucket, path string) error {
	return unlessNotFound(s.use(ctx, bucket, path, false, func(t *transfer, objects objectBucket) error {
		return objects.remove(t, path)
	}))
}

// List returns the paths of a bucket's files, sorted.
func (s *ObjectStore) List(ctx context.Context, bucket string) (paths []string, _ error) {
	err := s.use(ctx, bucket, "", false, func(t *transfer, objects objectBucket) error {
		var err error
		paths, err = objects.list(t)
		return err
	})
	if err != nil {
		return nil, unlessNotFound(err)
	}
	slices.Sort(paths)
	return paths, nil
}

func unlessNotFound(err error) error {
	if mesh.CodeOf(err) == mesh.NotFound {
		return nil
	}
	return err
}

// use runs work on a bucket, and gives its error a code.
func (s *ObjectStore) use(ctx context.Context, bucket, path string, create bool, work func(*transfer, objectBucket) error) error {
	if err := naming.Check("bucket", bucket); err != nil {
		return mesh.Errorf(mesh.InvalidArgument, "%w", err)
	}
	if len(path) > longestStoredPath {
		return errLongPath
	}
	t, end := newTransfer(ctx, link.StallLeases*s.bus.Lease)
	defer end()
	objects, err := s.open(t, bucket, create)
	if err == nil {
		err = work(t, objects)
	}
	switch {
	case err == nil, errors.As(err, new(*mesh.Error)):
		return err
	case ctx.Err() != nil:
		return backstage.ContextError(ctx)
	case errors.Is(err, jetstream.ErrBucketNotFound), errors.Is(err, jetstream.ErrObjectNotFound):
		return mesh.Errorf(mesh.NotFound, "bucket %q has no file %.200q", bucket, path)
	case errors.Is(err, jetstream.ErrDigestMismatch):
		return mesh.Errorf(mesh.DataLoss, "the file %.200q of bucket %q is damaged, or was replaced while it was read", path, bucket)
	case jet.IsFull(err):
		return mesh.Errorf(mesh.ResourceExhausted, "bucket %q has no room for %.200q: %w", bucket, path, err)
	case errors.Is(err, jetstream.ErrNameRequired):
		return mesh.Errorf(mesh.InvalidArgument, "a file needs a path")
	case t.Err() != nil:
		return mesh.Errorf(mesh.Unavailable, "the store of bucket %q made no progress for %v", bucket, t.patience)
	}
	return mesh.Errorf(mesh.Unavailable, "bucket %q: %w", bucket, err)
}

func (s *ObjectStore) open(ctx context.Context, bucket string, create bool) (objects objectBucket, err error) {
	js := s.bus.JetStream(s.bus.JobDomain)
	name := string(s.bus.Namespace) + "_workspace_" + bucket
	objects = objectBucket{js: js, name: name}
	objects.legacy, err = js.Conn().JetStream(nats.Domain(js.Options().Domain))
	if err != nil {
		return objects, err
	}
	objects.ObjectStore, err = js.ObjectStore(ctx, name)
	if !create || !errors.Is(err, jetstream.ErrBucketNotFound) {
		return objects, err
	}
	// The stream of an object store, made so that it gets the mesh's replicas.
	if err := js.EnsureStream(ctx, jetstream.StreamConfig{
		Name: "OBJ_" + name, Description: "actionmesh workspace", Subjects: []string{"$O." + name + ".C.>", "$O." + name + ".M.>"},
		Storage: jetstream.FileStorage, Discard: jetstream.DiscardNew, AllowRollup: true,
	}, 0); err != nil {
		return objects, err
	}
	objects.ObjectStore, err = js.ObjectStore(ctx, name)
	return objects, err
}

// A transfer is a context that ends when no bytes have moved for some time.
type transfer struct {
	context.Context
	patience time.Duration
	stall    *time.Timer
}

func newTransfer(ctx context.Context, patience time.Duration) (_ *transfer, end func()) {
	ctx, cancel := context.WithCancel(ctx)
	t := &transfer{ctx, patience, time.AfterFunc(patience, cancel)}
	return t, func() {
		t.stall.Stop()
		cancel()
	}
}

// Deadline is always a little ahead. The client of the object store gives a whole
// file five seconds if there is none, and sees a cancellation only at a deadline.
func (*transfer) Deadline() (time.Time, bool) { return time.Now().Add(time.Second), true }

// Write notes progress.
func (t *transfer) Write(data []byte) (int, error) {
	t.stall.Reset(t.patience)
	return len(data), nil
}
