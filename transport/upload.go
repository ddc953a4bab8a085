package transport

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/limit"
)

const (
	// objectChunk fits the smallest max_payload that the mesh works with.
	objectChunk = limit.MinPayload - 1024
	// uploadWindow is how many chunks are on their way at once.
	uploadWindow = 128
	purgeTime    = 5 * time.Second
)

// An objectBucket is a JetStream object store.
type objectBucket struct {
	jetstream.ObjectStore
	js jetstream.JetStream
	// legacy is the client that can ask the leader, whatever the stream allows.
	legacy nats.JetStreamContext
	name   string
}

// upload stores a file, and describes it only once every chunk is stored. The
// client's Put does not wait, so on a full store it replaces the old file by a
// description of nothing.
func (b objectBucket) upload(ctx context.Context, path string, r io.Reader) error {
	old, err := b.lookUp(ctx, path)
	if err != nil && !errors.Is(err, jetstream.ErrObjectNotFound) {
		return err
	}
	file := &jetstream.ObjectInfo{
		ObjectMeta: jetstream.ObjectMeta{Name: path, Opts: &jetstream.ObjectMetaOptions{ChunkSize: objectChunk}},
		Bucket:     b.name, NUID: rand.Text(),
	}
	if err := b.writeChunks(ctx, file, r); err != nil {
		b.purge(ctx, file)
		return err
	}
	err = b.describe(ctx, file)
	// Without an answer, either file may be the one that is described.
	if errors.As(err, new(*jetstream.APIError)) {
		b.purge(ctx, file)
	} else if err == nil && old != nil {
		b.purge(ctx, old)
	}
	return err
}

// describe replaces the description of a file.
func (b objectBucket) describe(ctx context.Context, file *jetstream.ObjectInfo) error {
	description, _ := json.Marshal(file) // all of its types can be encoded
	_, err := b.js.PublishMsg(ctx, &nats.Msg{
		Subject: b.descriptionOf(file.Name),
		Header:  nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}, Data: description,
	})
	return err
}

// remove marks a file as deleted, and drops its chunks.
func (b objectBucket) remove(ctx context.Context, path string) error {
	file, err := b.lookUp(ctx, path)
	if err != nil {
		return err
	}
	stream, err := b.js.Stream(ctx, b.stream())
	if err != nil {
		return err
	}
	if len(path) > limit.ObjectPath { // a publish to its subject might close the connection
		err = stream.Purge(ctx, jetstream.WithPurgeSubject(b.descriptionOf(path)))
	} else {
		file.Deleted, file.Size, file.Chunks, file.Digest = true, 0, 0, ""
		err = b.describe(ctx, file)
	}
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject(b.chunksOf(file)))
}

func (b objectBucket) stream() string { return "OBJ_" + b.name }

func (b objectBucket) descriptionOf(path string) string {
	return "$O." + b.name + ".M." + base64.URLEncoding.EncodeToString([]byte(path))
}

func (b objectBucket) chunksOf(file *jetstream.ObjectInfo) string {
	return "$O." + b.name + ".C." + file.NUID
}

// writeChunks stores what r holds, and fills in the size and digest of file.
func (b objectBucket) writeChunks(ctx context.Context, file *jetstream.ObjectInfo, r io.Reader) error {
	defer b.js.CleanupPublisher()
	var sent []jetstream.PubAckFuture
	digest := sha256.New()
	for ended := false; !ended || len(sent) > 0; {
		if ended || len(sent) == uploadWindow {
			select {
			case <-sent[0].Ok():
			case err := <-sent[0].Err():
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
			sent = sent[1:]
			continue
		}
		chunk, err := io.ReadAll(io.LimitReader(r, objectChunk))
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if ended = len(chunk) < objectChunk; len(chunk) == 0 {
			continue
		}
		// A repeat would store the chunk out of order.
		stored, err := b.js.PublishAsync(b.chunksOf(file), chunk, jetstream.WithRetryAttempts(0))
		if err != nil {
			return err
		}
		sent = append(sent, stored)
		digest.Write(chunk)
		file.Chunks, file.Size = file.Chunks+1, file.Size+uint64(len(chunk))
	}
	file.Digest = jetstream.GetObjectDigestValue(digest)
	return nil
}

// purge deletes the chunks of a file, if it can.
func (b objectBucket) purge(ctx context.Context, file *jetstream.ObjectInfo) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), purgeTime)
	defer cancel()
	// An answered publish is behind every chunk in the stream's queue; a purge is not.
	_, _ = b.js.Publish(ctx, b.chunksOf(file), nil)
	if stream, err := b.js.Stream(ctx, b.stream()); err == nil {
		_ = stream.Purge(ctx, jetstream.WithPurgeSubject(b.chunksOf(file)))
	}
}
