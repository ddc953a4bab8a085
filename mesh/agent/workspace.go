package agent

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actionmesh/actionmesh/mesh"
)

// A Store keeps the files of workspaces. transport.Conn.Objects returns one on
// the JetStream object store. It must be safe for concurrent use.
type Store interface {
	// Get copies a file to w. A file that is not there is NOT_FOUND.
	Get(ctx context.Context, bucket, path string, w io.Writer) error
	// Put makes or replaces a file, wholly or not at all.
	Put(ctx context.Context, bucket, path string, r io.Reader) error
	// Delete removes a file, if it is there.
	Delete(ctx context.Context, bucket, path string) error
	// List returns the paths of a bucket's files, sorted.
	List(ctx context.Context, bucket string) ([]string, error)
}

// A WorkspaceConfig is an agent's opt-in to files.
type WorkspaceConfig struct {
	Store Store
	// Keys may sign grants, for any bucket of the store.
	Keys []ed25519.PublicKey
	// Deny are the patterns of files that no grant opens. See [Access].
	Deny []string
	// MaxFiles is how many files one call can read, write or remove, 25 by default.
	MaxFiles int
	// MaxBytes is how much one call can read and write, 100 MiB by default.
	MaxBytes int64
	// AnswerTimeout is how long [Workspace.Ask] waits, a minute by default.
	AnswerTimeout time.Duration
}

func (c WorkspaceConfig) completed() (*WorkspaceConfig, error) {
	malformed := func(key ed25519.PublicKey) bool { return len(key) != ed25519.PublicKeySize }
	switch {
	case c.Store == nil || len(c.Keys) == 0 || slices.ContainsFunc(c.Keys, malformed):
		return nil, mesh.Errorf(mesh.InvalidArgument, "a workspace needs a store, and the Ed25519 keys that sign its grants")
	case c.MaxFiles < 0 || c.MaxBytes < 0 || c.AnswerTimeout < 0:
		return nil, mesh.Errorf(mesh.InvalidArgument, "the limits of a workspace cannot be negative")
	}
	c.Keys, c.Deny = slices.Clone(c.Keys), slices.Clone(c.Deny)
	c.MaxFiles, c.MaxBytes, c.AnswerTimeout = cmp.Or(c.MaxFiles, 25), cmp.Or(c.MaxBytes, 100<<20), cmp.Or(c.AnswerTimeout, time.Minute)
	return &c, checkPatterns(c.Deny)
}

// A Workspace is the files that one call may use: those that one of its unexpired
// grants names and none of its grants denies. Any other is PERMISSION_DENIED, and
// a use past the limits of the call RESOURCE_EXHAUSTED. It is safe for concurrent use.
type Workspace struct {
	agent  string
	config *WorkspaceConfig // nil without the opt-in
	asker  atomic.Pointer[asker]
	moved  atomic.Int64

	mu      sync.Mutex
	grants  []Grant // all of one bucket
	touched map[string]bool
}

// A right picks the patterns for one kind of use.
type right struct {
	verb     string
	patterns func(Access) []string
}

var (
	reading = right{"read", func(a Access) []string { return a.Read }}
	writing = right{"write", func(a Access) []string { return a.Write }}
)

func newWorkspace(agent string, config *WorkspaceConfig, signedGrant string) (*Workspace, error) {
	w := &Workspace{agent: agent, config: config, touched: map[string]bool{}}
	if config == nil || signedGrant == "" {
		return w, nil
	}
	return w, w.add(signedGrant)
}

func (w *Workspace) add(signedGrant string) error {
	grant, err := verifyGrant(signedGrant, w.agent, w.config.Keys)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.grants) > 0 && w.grants[0].Bucket != grant.Bucket {
		return mesh.Errorf(mesh.PermissionDenied, "the call works in the bucket %q, and cannot take a grant for %q", w.grants[0].Bucket, grant.Bucket)
	}
	w.grants = append(w.grants, grant)
	return nil
}

// ReadFile returns the content of a file. One that is not there is NOT_FOUND.
func (w *Workspace) ReadFile(ctx context.Context, path string) ([]byte, error) {
	bucket, err := w.open(reading, path)
	if err != nil {
		return nil, err
	}
	content := meteredBuffer{workspace: w}
	if err := w.config.Store.Get(ctx, bucket, path, &content); err != nil {
		return nil, err
	}
	return content.data, nil
}

// WriteFile makes or replaces a file. It stays even if the call then fails.
func (w *Workspace) WriteFile(ctx context.Context, path string, content []byte) error {
	bucket, err := w.open(writing, path)
	if err == nil {
		err = w.spend(len(content))
	}
	if err != nil {
		return err
	}
	return w.config.Store.Put(ctx, bucket, path, bytes.NewReader(content))
}

// Remove removes a file, if it is there.
func (w *Workspace) Remove(ctx context.Context, path string) error {
	bucket, err := w.open(writing, path)
	if err != nil {
		return err
	}
	return w.config.Store.Delete(ctx, bucket, path)
}

// List returns the paths of the files that can be read, sorted.
func (w *Workspace) List(ctx context.Context) ([]string, error) {
	reach, err := w.usable()
	if err != nil {
		return nil, err
	}
	paths, err := w.config.Store.List(ctx, reach.Bucket)
	return slices.DeleteFunc(paths, func(path string) bool { return !reach.allows(reading, path) }), err
}

// open checks one use of a file, and counts the file.
func (w *Workspace) open(use right, path string) (bucket string, _ error) {
	reach, err := w.usable()
	if err = cmp.Or(err, checkPath(path)); err != nil {
		return "", err
	}
	if !reach.allows(use, path) {
		return "", mesh.Errorf(mesh.PermissionDenied, "no grant lets agent %q %s %q in the bucket %q", w.agent, use.verb, path, reach.Bucket)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.touched[path] && len(w.touched) >= w.config.MaxFiles {
		return "", mesh.Errorf(mesh.ResourceExhausted, "%q is over the limit of %d files in one call", path, w.config.MaxFiles)
	}
	w.touched[path] = true
	return reach.Bucket, nil
}

func (g Grant) allows(use right, path string) bool {
	return matchesAny(use.patterns(g.Access), path) && !matchesAny(g.Deny, path)
}

func (w *Workspace) optedIn() error {
	if w.config == nil {
		return mesh.Errorf(mesh.FailedPrecondition, "agent %q has no workspace; give it a Spec.Workspace", w.agent)
	}
	return nil
}

// usable returns the call's reach, or why it has none.
func (w *Workspace) usable() (Grant, error) {
	if err := w.optedIn(); err != nil {
		return Grant{}, err
	}
	reach := w.reach()
	switch {
	case reach.Bucket == "":
		return reach, mesh.Errorf(mesh.PermissionDenied, "agent %q needs a grant in the header %s to use files", w.agent, GrantHeader)
	case reach.Expires.IsZero():
		return reach, mesh.Errorf(mesh.PermissionDenied, "the grant for the bucket %q has expired", reach.Bucket)
	}
	return reach, nil
}

// reach adds up the grants as they are now. If all have expired, Expires is zero.
func (w *Workspace) reach() Grant {
	w.mu.Lock()
	defer w.mu.Unlock()
	sum := Grant{Deny: slices.Clone(w.config.Deny)}
	for _, grant := range w.grants {
		if sum.Bucket, sum.Deny = grant.Bucket, append(sum.Deny, grant.Deny...); time.Now().Before(grant.Expires) {
			sum.Read, sum.Write, sum.Expires = append(sum.Read, grant.Read...), append(sum.Write, grant.Write...), grant.Expires
		}
	}
	return sum
}

func (w *Workspace) spend(size int) error {
	if w.moved.Add(int64(size)) > w.config.MaxBytes {
		w.moved.Add(-int64(size))
		return mesh.Errorf(mesh.ResourceExhausted, "the files are over the limit of %d bytes in one call", w.config.MaxBytes)
	}
	return nil
}

// A meteredBuffer stops a read as soon as it passes the call's limit.
type meteredBuffer struct {
	workspace *Workspace
	data      []byte
}

func (b *meteredBuffer) Write(data []byte) (int, error) {
	if err := b.workspace.spend(len(data)); err != nil {
		return 0, err
	}
	b.data = append(b.data, data...)
	return len(data), nil
}
