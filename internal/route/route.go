// Package route stores the routes of a mesh: for each action, how its unpinned calls
// are split between versions. All of them are one JSON message in a stream of its
// own, which exists only once a route has been set.
//
// Only workers whose actions have versions read it. They tell callers, so a caller
// needs no right to the stream, and one that meets no route pays nothing.
package route

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/mesh"
)

// Format is the version of what is stored.
const Format = 1

// Changed is the body of a survey that also has workers read the routes again.
const Changed = "routes"

const (
	streamBytes = 1 << 20
	// tableBytes fits the smallest max_payload, in base64.
	tableBytes = limit.MinPayload * 2 / 3
)

// A Table is every route of a mesh.
type Table struct {
	Format int                    `json:"format"`
	Routes map[string]steer.Route `json:"routes"` // by action
	// Revision is when it was stored, in nanoseconds since the Unix epoch, or 0.
	Revision int64 `json:"-"`

	sequence uint64
}

// A Store is safe for concurrent use.
type Store struct {
	bus             *bus.Conn
	js              *jet.Client
	stream, subject string
}

// Open asks nothing of the broker.
func Open(conn *bus.Conn) *Store {
	return &Store{
		bus: conn, js: conn.JetStream(conn.JobDomain),
		stream: string(conn.Namespace) + "_routes_" + conn.JobHome, subject: conn.Namespace.Routes(conn.JobHome),
	}
}

// Read returns the routes as the stream's leader has them.
func (s *Store) Read(ctx context.Context) (table Table, _ error) {
	err := s.js.Retry(ctx, []string{s.stream}, func(ctx context.Context) error {
		stream, err := s.js.Stream(ctx, s.stream)
		if err != nil {
			return err
		}
		last, err := stream.GetLastMsgForSubject(ctx, s.subject)
		if err != nil {
			return err
		}
		table = Table{Revision: last.Time.UnixNano(), sequence: last.Sequence}
		return table.decode(last.Data)
	})
	if jet.IsMissing(err) {
		return Table{}, nil
	}
	return table, s.explain(err)
}

func (t *Table) decode(data []byte) error {
	err := json.Unmarshal(data, t)
	switch {
	case t.Format > Format:
		return mesh.Errorf(mesh.FailedPrecondition, "the routes are stored in format %d, and this program reads up to %d; upgrade it", t.Format, Format)
	case err != nil:
		return mesh.Errorf(mesh.DataLoss, "the stored routes are malformed: %w", err)
	}
	return nil
}

// Set stores the route of an action, or with nil removes it, and tells the workers.
func (s *Store) Set(ctx context.Context, action string, route steer.Route) error {
	for {
		table, err := s.Read(ctx)
		if err != nil || route == nil && table.Routes[action] == nil {
			return err
		}
		err = s.write(ctx, table.with(action, route))
		if err == nil {
			_ = s.bus.NATS.Publish(s.bus.Namespace.Survey(), []byte(Changed)) // workers also poll
			_ = s.bus.NATS.FlushTimeout(jet.RequestTimeout)
		}
		if !jet.IsConflict(err) {
			return s.explain(err)
		}
	}
}

func (t Table) with(action string, route steer.Route) Table {
	if t.Routes == nil {
		t.Routes = map[string]steer.Route{}
	}
	t.Format, t.Routes[action] = Format, route
	if route == nil {
		delete(t.Routes, action)
	}
	return t
}

func (s *Store) write(ctx context.Context, table Table) error {
	data, _ := json.Marshal(table) // all of its types can be encoded
	if len(data) > tableBytes {
		return mesh.Errorf(mesh.ResourceExhausted, "the routes of the mesh would be over the limit of %d bytes", tableBytes)
	}
	began := time.Now()
	return s.js.Retry(ctx, []string{s.stream, s.subject}, func(ctx context.Context) error {
		if table.sequence == 0 {
			cfg := jetstream.StreamConfig{
				Name: s.stream, Description: "actionmesh routes", Subjects: []string{s.subject},
				Storage: jetstream.FileStorage, MaxMsgsPerSubject: 1, MaxBytes: streamBytes,
			}
			if err := s.js.EnsureStream(ctx, cfg, time.Since(began)); err != nil {
				return err
			}
		}
		_, err := s.js.Publish(ctx, s.subject, data, jetstream.WithExpectLastSequencePerSubject(table.sequence), jetstream.WithRetryAttempts(0))
		return err
	})
}

func (s *Store) explain(err error) error {
	switch {
	case err == nil, errors.As(err, new(*mesh.Error)):
		return err
	case jet.IsDenied(err):
		return mesh.Errorf(mesh.PermissionDenied, "the broker does not let peer %s use the stream %s: %w", s.bus.ID, s.stream, err)
	case jet.IsPermanent(err):
		return mesh.Errorf(mesh.FailedPrecondition, "the broker refuses the stream %s: %s", s.stream, jet.Description(err))
	}
	return mesh.Errorf(mesh.Unavailable, "the stream %s does not answer: %v", s.stream, err)
}
