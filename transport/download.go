package transport

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The client's own reads trust whichever replica answers, and one may lag. These
// ask the stream's leader what there is, and then read until they have that.

// chunkPatience is how long a read waits for a chunk before it checks that there still is one.
const chunkPatience = time.Second

// lookUp returns the description of a file.
func (b objectBucket) lookUp(ctx context.Context, path string) (*jetstream.ObjectInfo, error) {
	if path == "" {
		return nil, jetstream.ErrNameRequired
	}
	stored, err := b.last(ctx, b.descriptionOf(path))
	if err != nil {
		return nil, err
	}
	file := new(jetstream.ObjectInfo)
	if json.Unmarshal(stored.Data, file) != nil {
		return nil, jetstream.ErrBadObjectMeta
	}
	if file.Deleted {
		return nil, jetstream.ErrObjectNotFound
	}
	return file, nil
}

// last returns the leader's last message on a subject.
func (b objectBucket) last(ctx context.Context, subject string) (*nats.RawStreamMsg, error) {
	stored, err := b.legacy.GetLastMsg(b.stream(), subject, nats.Context(ctx))
	if errors.Is(err, nats.ErrMsgNotFound) || errors.Is(err, nats.ErrStreamNotFound) {
		return nil, jetstream.ErrObjectNotFound
	}
	return stored, err
}

// subscribe reads a subject from its start, on any replica.
func (b objectBucket) subscribe(ctx context.Context, subject string) (*nats.Subscription, error) {
	return b.legacy.SubscribeSync(subject, nats.OrderedConsumer(), nats.BindStream(b.stream()), nats.Context(ctx))
}

func (b objectBucket) download(ctx context.Context, path string, w io.Writer) error {
	file, err := b.lookUp(ctx, path)
	if err != nil {
		return err
	}
	if file.Opts != nil && file.Opts.Link != nil {
		return b.followLink(ctx, path, w)
	}
	if file.Size == 0 {
		return nil
	}
	chunks, err := b.subscribe(ctx, b.chunksOf(file))
	if err != nil {
		return err
	}
	defer chunks.Unsubscribe() //nolint:errcheck // the broker drops a consumer that nobody reads
	digest := sha256.New()
	for range file.Chunks {
		chunk, err := b.nextChunk(ctx, chunks, file)
		if err != nil {
			return err
		}
		digest.Write(chunk.Data)
		if _, err := w.Write(chunk.Data); err != nil {
			return err
		}
	}
	if jetstream.GetObjectDigestValue(digest) != file.Digest {
		return jetstream.ErrDigestMismatch
	}
	return nil
}

func (b objectBucket) nextChunk(ctx context.Context, chunks *nats.Subscription, file *jetstream.ObjectInfo) (*nats.Msg, error) {
	for {
		chunk, err := chunks.NextMsg(chunkPatience)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if !errors.Is(err, nats.ErrTimeout) {
			return chunk, err
		}
		subject := b.chunksOf(file)
		info, err := b.legacy.StreamInfo(b.stream(), &nats.StreamInfoRequest{SubjectsFilter: subject}, nats.Context(ctx))
		if err == nil && info.State.Subjects[subject] < uint64(file.Chunks) {
			return nil, jetstream.ErrDigestMismatch
		}
	}
}

// followLink leaves a link, which only other programs make, to the client.
func (b objectBucket) followLink(ctx context.Context, path string, w io.Writer) error {
	target, err := b.Get(ctx, path)
	if err != nil {
		return err
	}
	defer target.Close()
	_, err = io.Copy(w, target)
	return err
}

func (b objectBucket) list(ctx context.Context) ([]string, error) {
	all := "$O." + b.name + ".M.>"
	newest, err := b.last(ctx, all)
	if err != nil {
		return nil, err
	}
	descriptions, err := b.subscribe(ctx, all)
	if err != nil {
		return nil, err
	}
	defer descriptions.Unsubscribe() //nolint:errcheck // the broker drops a consumer that nobody reads
	paths := map[string]bool{}
	for {
		description, err := descriptions.NextMsgWithContext(ctx)
		if err != nil {
			return nil, err
		}
		position, err := description.Metadata()
		if err != nil {
			return nil, err
		}
		var file jetstream.ObjectInfo
		if json.Unmarshal(description.Data, &file) != nil {
			continue
		}
		if file.Deleted {
			delete(paths, file.Name)
		} else {
			paths[file.Name] = true
		}
		if position.Sequence.Stream >= newest.Sequence && position.NumPending == 0 {
			return slices.Collect(maps.Keys(paths)), nil
		}
	}
}
