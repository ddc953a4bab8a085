// Package remember stores the last schema of each action that a gateway has seen, so
// that it can take calls for a pool that has been scaled to zero. Each action has a
// subject, whose last message counts. An empty one says that it is forgotten.
package remember

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/mesh"
)

// Format is the version of what is stored.
const Format = 1

// streamBytes bounds what is remembered. The oldest goes first.
const streamBytes = 16 << 20

// An Action is what is remembered of one.
type Action struct {
	Format      int              `json:"format"`
	Description mesh.Description `json:"action"`
	// Steers says that one of its workers knew of steering.
	Steers bool `json:"steers"`
}

// A Store is used by one goroutine at a time.
type Store struct {
	js               *jet.Client
	stream, subjects string
	// read is the sequence of the last message that Changes has given.
	read uint64
	// created tells a stream that was made anew.
	created time.Time
}

// Open asks nothing of the broker.
func Open(conn *bus.Conn) *Store {
	return &Store{
		js:     conn.JetStream(conn.JobDomain),
		stream: string(conn.Namespace) + "_schemas_" + conn.JobHome, subjects: conn.Namespace.Schemas(conn.JobHome),
	}
}

// Changes returns what has been stored since it was last called, by action, with nil
// for those that are forgotten. What it returns beside an error counts too.
func (s *Store) Changes(ctx context.Context) (map[string]*Action, error) {
	changes := map[string]*Action{}
	err := s.retry(ctx, func(ctx context.Context) error {
		stream, err := s.js.Stream(ctx, s.stream)
		if err != nil {
			return err
		}
		info := stream.CachedInfo()
		if !info.Created.Equal(s.created) {
			s.created, s.read = info.Created, 0
		}
		for s.read < info.State.LastSeq {
			message, err := stream.GetMsg(ctx, s.read+1, jetstream.WithGetMsgSubject(s.subjects+"*"))
			if err != nil {
				return err
			}
			s.read = message.Sequence
			changes[strings.TrimPrefix(message.Subject, s.subjects)] = decode(message.Data)
		}
		return nil
	})
	if jet.IsMissing(err) {
		err = nil
	}
	return changes, err
}

// decode returns nil for an action that is forgotten, or that this release cannot read.
func decode(data []byte) *Action {
	action := new(Action)
	if json.Unmarshal(data, action) != nil || action.Format != Format || action.Description.Schema == nil {
		return nil
	}
	return action
}

// Put remembers an action.
func (s *Store) Put(ctx context.Context, description mesh.Description, steers bool) error {
	data, err := json.Marshal(Action{Format, description, steers})
	if err != nil {
		return err
	}
	if int64(len(data)) > s.js.Conn().MaxPayload() {
		return mesh.Errorf(mesh.OutOfRange, "the schema of %q is over the broker's max_payload", description.Schema.Name)
	}
	return s.publish(ctx, description.Schema.Name, data)
}

// Forget undoes Put.
func (s *Store) Forget(ctx context.Context, action string) error { return s.publish(ctx, action, nil) }

func (s *Store) publish(ctx context.Context, action string, data []byte) error {
	began := time.Now()
	return s.retry(ctx, func(ctx context.Context) error {
		if s.created.IsZero() {
			cfg := jetstream.StreamConfig{
				Name: s.stream, Description: "actionmesh schemas of pools that may be at zero", Subjects: []string{s.subjects + "*"},
				Storage: jetstream.FileStorage, MaxMsgsPerSubject: 1, MaxBytes: streamBytes,
			}
			if err := s.js.EnsureStream(ctx, cfg, time.Since(began)); err != nil {
				return err
			}
		}
		_, err := s.js.Publish(ctx, s.subjects+action, data, jetstream.WithRetryAttempts(0))
		if jet.IsMissing(err) {
			s.created = time.Time{}
		}
		return err
	})
}

func (s *Store) retry(ctx context.Context, request func(context.Context) error) error {
	return s.js.Retry(ctx, []string{s.stream, s.subjects}, request)
}
