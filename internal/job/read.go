package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	pageRecords, pageBytes = 512, 2 << 20
	// entryBytes is more than an entry holds: a value, and a record's worth.
	entryBytes = limit.Value + 4<<20
)

var errAbsent = errors.New("no such record")

type getRequest struct {
	Last  string `json:"last_by_subj,omitempty"`
	Next  string `json:"next_by_subj,omitempty"`
	From  uint64 `json:"seq,omitempty"`
	Batch int    `json:"batch,omitempty"`
	Bytes int    `json:"max_bytes,omitempty"`

	// lenient lets a page hold messages that this release cannot read.
	lenient bool
}

func (r getRequest) subject() string { return cmp.Or(r.Last, r.Next) }

// get asks the stream's leader for one record. The client library would ask any
// replica, which may be behind.
func (s *Store) get(ctx context.Context, request getRequest) (r record, err error) {
	text, _ := json.Marshal(request) // all of its types can be encoded
	var answer struct {
		Error   *jetstream.APIError
		Message struct {
			Subject    string
			Seq        uint64
			Hdrs, Data []byte
			Time       time.Time
		}
	}
	err = s.retry(ctx, func(ctx context.Context) error {
		reply, err := s.bus.NATS.RequestWithContext(ctx, s.js.API("STREAM.MSG.GET."+s.journals), text)
		answer.Error = nil
		if err == nil {
			err = json.Unmarshal(reply.Data, &answer)
		}
		if answer.Error != nil {
			return answer.Error
		}
		return err
	})
	if jet.IsMissing(err) {
		return r, errAbsent
	} else if err != nil {
		return r, err
	}
	header, _ := nats.DecodeHeadersMsg(answer.Message.Hdrs) // readRecord refuses one with no label
	r, err = readRecord(header, answer.Message.Seq, answer.Message.Time, answer.Message.Data)
	r.subject = answer.Message.Subject
	return r, err
}

// page asks any replica for the next records of a journal.
func (s *Store) page(ctx context.Context, request getRequest) (records []record, err error) {
	direct := true
	err = s.retry(ctx, func(ctx context.Context) error {
		messages, err := s.js.GetBatch(ctx, s.journals, jet.BatchRequest{Subject: request.Next, From: request.From, Count: request.Batch, Bytes: request.Bytes})
		if jet.IsNoResponders(err) {
			direct = false
			return nil
		}
		records = nil
		for _, m := range messages {
			r, err := readRecord(m.Header, m.Sequence, m.Time, m.Data)
			if err != nil && !request.lenient {
				return err
			}
			r.subject, r.pending = m.Subject, m.Pending
			records = append(records, r)
		}
		return err
	})
	if direct {
		return records, err
	}
	// There is no stream, or it allows no direct reads.
	next, err := s.get(ctx, getRequest{Next: request.Next, From: request.From})
	if err == errAbsent {
		return nil, nil
	}
	return []record{next}, err
}

// An entry is what one write stored.
type entry struct {
	at   Position
	call Summary
	body []byte
	// writer wrote it, and its last record has the sequence.
	writer   string
	sequence uint64
}

// A reader returns the entries of a journal in order. It skips one that its writer
// left unfinished, and fails if any record is missing.
type reader struct {
	store   *Store
	subject string
	at      Position
	ahead   []record
	// repeats says that a record may be stored more than once.
	repeats bool
	// single says that only one entry is wanted, so that little is read ahead.
	single bool
	// until, if not 0, is the number of the record at which next returns io.EOF.
	until uint64
	// wait is called when the journal has nothing more for now. If it is nil, the
	// journal is complete.
	wait func(context.Context) error
	// tail is nil unless the journal may be growing.
	tail *tail
}

func (r *reader) next(ctx context.Context) (e entry, _ error) {
	for {
		at := r.at
		if r.until != 0 && at.Number >= r.until {
			return e, io.EOF
		}
		next, err := r.nextRecord(ctx)
		switch {
		case err != nil:
			return e, err
		case next.Part == 0:
			e = entry{at: at, body: next.body}
		case e.body == nil || len(e.body) > entryBytes:
			return e, r.lost("an entry is malformed")
		default:
			e.body = append(e.body, next.body...)
		}
		e.call, e.writer, e.sequence = next.Call, next.Writer, next.sequence
		if !next.More {
			return e, nil
		}
	}
}

func (r *reader) nextRecord(ctx context.Context) (next record, err error) {
	batch := pageRecords
	if r.single {
		batch = 1
	}
	for err == nil {
		switch {
		case len(r.ahead) > 0 && r.ahead[0].Number == r.at.Number:
			next, r.ahead[0], r.ahead = r.ahead[0], record{}, r.ahead[1:]
			r.at = next.next()
			return next, nil
		case len(r.ahead) > 0 && r.ahead[0].Number < r.at.Number && r.repeats:
			r.at.After, r.ahead = r.ahead[0].sequence, r.ahead[1:]
			continue
		case len(r.ahead) > 0 && batch == 1:
			return next, r.lost(fmt.Sprintf("record %d is missing", r.at.Number))
		case len(r.ahead) > 0:
			batch = 1 // it may only have been lost on its way here
		}
		r.ahead, err = r.store.page(ctx, getRequest{Next: r.subject, From: r.at.After + 1, Batch: batch, Bytes: pageBytes})
		if len(r.ahead) > 0 && r.tail != nil {
			r.tail.pace(ctx, r.ahead)
		}
		if len(r.ahead) > 0 || err != nil {
			continue
		}
		if r.wait != nil {
			err = r.wait(ctx)
		} else if next, err = r.last(ctx); err == nil && next.Number < r.at.Number {
			err = r.lost("its end is missing")
		} else if err == nil {
			wait.Sleep(ctx, jet.RetryDelay/10) // a replica is behind
		}
	}
	return next, err
}

// last returns the journal's last record, unless the journal has lost some that the
// reader has had.
func (r *reader) last(ctx context.Context) (record, error) {
	last, err := r.store.getSeen(ctx, getRequest{Last: r.subject}, r.at.After)
	if err == errAbsent || err == nil && (last.sequence < r.at.After || (last.sequence == r.at.After) != (last.Number+1 == r.at.Number)) {
		return last, r.lost("records that were there are gone")
	}
	return last, err
}

func (r *reader) lost(detail string) error {
	return mesh.Errorf(mesh.DataLoss, "the stored call has lost data, which has expired, was not on disk, or is newer than a backup that was restored: on %s, %s", r.subject, detail)
}
