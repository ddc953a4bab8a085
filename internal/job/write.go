package job

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/mesh"
)

// ErrReplaced says that somebody else has written to a journal.
var ErrReplaced = mesh.Errorf(mesh.Aborted, "the call has been cancelled, or taken over by another worker")

// A writer appends entries to a journal: a subject whose records are numbered.
type writer struct {
	store   *Store
	subject string
	at      Position
	token   string
	// creates says that the streams may be missing.
	creates bool
	// alone says that nobody else knows the journal. Its records are then stored
	// without a comparison, for which the broker would hold each block in memory
	// for ten seconds, and a repeat is left for readers to skip.
	alone bool
	// of is the label's Of.
	of string
	// replaces says that each record deletes those before it.
	replaces bool
}

func (s *Store) writer(subject string, at Position) writer {
	return writer{store: s, subject: subject, at: at, token: rand.Text()[:12]}
}

// recordBytes leaves room for labels, and for the base64 of the JetStream API.
func (s *Store) recordBytes() int { return min(int(s.bus.NATS.MaxPayload())*2/3-4<<10, 512<<10) }

// write stores one entry. Its last part carries after, and others before.
func (w *writer) write(ctx context.Context, need need, body []byte, before, after Summary) error {
	release, err := w.store.claimRoom(ctx, need, len(body))
	if err != nil {
		return err
	}
	defer release()
	for part, size := 0, w.store.recordBytes(); ; part++ {
		l := label{Number: w.at.Number, Part: part, More: len(body) > size, Writer: w.token, Call: after, Of: w.of}
		if l.More {
			l.Call = before
		}
		l.Format = l.Call.format()
		if l.Call.State == Waiting && l.Call.Resumable {
			l.Call.State, l.Adrift = Running, true
		}
		if err := w.writeRecord(ctx, l, body[:min(len(body), size)]); err != nil || !l.More {
			return err
		}
		body = body[size:]
	}
}

func (w *writer) writeRecord(ctx context.Context, l label, body []byte) error {
	text, _ := json.Marshal(l) // all of its types can be encoded
	msg := &nats.Msg{Subject: w.subject, Header: nats.Header{labelHeader: {string(text)}}, Data: body}
	if !w.alone {
		msg.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(w.at.After, 10))
	}
	if w.replaces {
		msg.Header.Set(jetstream.MsgRollup, jetstream.MsgRollupSubject)
	}
	sequence, err := w.store.publish(ctx, msg, w.creates)
	if jet.IsConflict(err) {
		// An earlier try may have been stored, and its answer lost.
		sequence, err = w.findOwnRecord(ctx)
	}
	if err == nil {
		w.at = Position{sequence, l.Number + 1}
	}
	return err
}

// findOwnRecord returns the sequence of the next record, if this writer wrote it.
func (w *writer) findOwnRecord(ctx context.Context) (uint64, error) {
	next, err := w.store.get(ctx, getRequest{Next: w.subject, From: w.at.After + 1})
	if err == errAbsent || err == nil && next.Writer != w.token {
		return 0, ErrReplaced
	}
	return next.sequence, err
}

func (s *Store) publish(ctx context.Context, msg *nats.Msg, creates bool) (sequence uint64, _ error) {
	began := time.Now()
	err := s.retry(ctx, func(ctx context.Context) error {
		ack, err := s.js.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
		if err == nil {
			sequence = ack.Sequence
		} else if creates && jet.IsMissing(err) {
			return errors.Join(s.createStreams(ctx, time.Since(began)), err)
		}
		return err
	})
	return sequence, err
}
