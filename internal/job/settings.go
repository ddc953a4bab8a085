package job

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/mesh"
)

// retentionKey holds, in the metadata of the journals' stream, how long a call is kept
// after its end.
const retentionKey = "retention"

// settings are those of the store's streams.
type settings struct {
	// retention is 0 for a store that keeps its calls, or is not there.
	retention time.Duration
	// ages says that the broker deletes each record at that age, as in format 1.
	ages     bool
	maxBytes int64
	// replaces says that a record may delete those before it.
	replaces bool
	// replicated says that several servers have the store.
	replicated bool

	read time.Time
}

type settingsCache struct {
	latest  atomic.Pointer[settings]
	upgrade sync.Mutex
	denied  bool // the upgrade
}

func (s *Store) createStreams(ctx context.Context, waited time.Duration) error {
	s.ensured.Clear()
	s.settings.latest.Store(nil)
	journals := jetstream.StreamConfig{
		Name: s.journals, Description: "actionmesh durable calls", Subjects: []string{s.subjects + "log.*", s.subjects + "input.*.*"},
		AllowDirect: true, AllowRollup: true, MaxBytes: cmp.Or(s.bus.JobBytes, -1), Metadata: map[string]string{retentionKey: s.bus.Retention.String()},
	}
	queues := jetstream.StreamConfig{
		Name: s.queues, Description: "actionmesh durable calls that are unfinished", Subjects: []string{s.subjects + "queue.*.*"},
		Retention: jetstream.WorkQueuePolicy,
	}
	for _, cfg := range []jetstream.StreamConfig{journals, queues} {
		cfg.Storage, cfg.Discard, cfg.MaxConsumers = jetstream.FileStorage, jetstream.DiscardNew, 10000
		if err := s.js.EnsureStream(ctx, cfg, waited); err != nil {
			return err
		}
	}
	return nil
}

// streamInfo describes a stream, with its subjects that match a filter if that is not empty.
func (s *Store) streamInfo(ctx context.Context, stream, filter string) (info jetstream.StreamInfo, _ error) {
	request := map[string]string{"subjects_filter": filter}
	err := s.retry(ctx, func(ctx context.Context) error { return s.js.Request(ctx, "STREAM.INFO."+stream, request, &info) })
	return info, err
}

// readSettings returns the settings as of at most a lease ago.
func (s *Store) readSettings(ctx context.Context) (settings, error) {
	if known := s.settings.latest.Load(); known != nil && time.Since(known.read) < s.bus.Lease {
		return *known, nil
	}
	info, err := s.streamInfo(ctx, s.journals, "")
	if jet.IsMissing(err) {
		return settings{}, nil
	} else if err != nil && mesh.CodeOf(err) != mesh.PermissionDenied { // calls work without them
		return settings{}, err
	}
	cfg := info.Config
	read := settings{retention: cfg.MaxAge, ages: cfg.MaxAge > 0, maxBytes: cfg.MaxBytes, replaces: cfg.AllowRollup, replicated: cfg.Replicas > 1, read: time.Now()}
	if !read.ages {
		read.retention, _ = time.ParseDuration(cfg.Metadata[retentionKey]) // with none, calls are kept
	}
	s.settings.latest.Store(&read)
	return read, nil
}

// upgrade takes the maximum age off the streams of format 1, so that retention counts
// from a call's end. Where the broker denies that, the store works as it is.
func (s *Store) upgrade(ctx context.Context) (settings, error) {
	now, err := s.readSettings(ctx)
	if err != nil || !now.ages {
		return now, err
	}
	s.settings.upgrade.Lock()
	defer s.settings.upgrade.Unlock()
	if s.settings.denied {
		return now, nil
	}
	// The journals go last, since their settings say whether this is done.
	for _, stream := range []string{s.queues, s.journals} {
		err := s.retry(ctx, func(ctx context.Context) error { return s.removeMaxAge(ctx, stream) })
		if mesh.CodeOf(err) == mesh.PermissionDenied || jet.IsRefusal(err) {
			slog.Debug("actionmesh: the store keeps the settings of format 1", "stream", stream, "error", err)
			s.settings.denied = true
			return now, nil
		} else if err != nil {
			return now, err
		}
	}
	s.settings.latest.Store(nil)
	return s.readSettings(ctx)
}

// removeMaxAge works on the JSON, which keeps settings that the client library does not know.
func (s *Store) removeMaxAge(ctx context.Context, stream string) error {
	var raw json.RawMessage
	if err := s.js.Request(ctx, "STREAM.INFO."+stream, struct{}{}, &raw); err != nil {
		return err
	}
	var known jetstream.StreamInfo
	var all struct{ Config map[string]json.RawMessage }
	if err := cmp.Or(json.Unmarshal(raw, &known), json.Unmarshal(raw, &all)); err != nil || known.Config.MaxAge == 0 {
		return err
	}
	all.Config["max_age"] = json.RawMessage("0")
	if stream == s.journals {
		metadata := map[string]string{}
		maps.Copy(metadata, known.Config.Metadata)
		metadata[retentionKey] = known.Config.MaxAge.String()
		all.Config["metadata"], _ = json.Marshal(metadata) // strings can be encoded
		all.Config["allow_rollup_hdrs"] = json.RawMessage("true")
	}
	return s.js.Request(ctx, "STREAM.UPDATE."+stream, all.Config, nil)
}

// needUpgrade returns why something cannot be stored, if the store is still in format 1.
func (s *Store) needUpgrade(now settings, what string) error {
	if !now.ages {
		return nil
	}
	return mesh.Errorf(mesh.FailedPrecondition, "%s needs a store that keeps unfinished calls, and %s deletes each record after %v; "+
		"let a submitter update the streams %s and %s once", what, s.journals, now.retention, s.journals, s.queues)
}
