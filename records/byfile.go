package records

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"golang.org/x/sync/errgroup"

	"github.com/actionmesh/actionmesh/internal/invoke"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records/internal/store"
)

// parallelFiles is how many files are with a file tool at once.
const parallelFiles = 4

// A batch is the records of one input file at a file tool. It holds only where
// they are, and reads each when it is needed.
type batch struct {
	*step
	file string
	// all are the file's records, and given those that the tool gets.
	all, given []store.Span
	// wanted is the position in given of the record that a retry selects.
	wanted  int
	outcome *store.Outcome
	mapping *mapping
}

func (s *step) fileJobs(yield func(*job, error) bool) {
	b := &batch{step: s}
	flush := func() bool { return len(b.all) == 0 || yield(&job{bytes: 64 * len(b.all), work: b.work}, nil) }
	for line, err := range s.input.Lines() {
		if err != nil {
			yield(nil, err)
			return
		}
		if file := gjson.GetBytes(line.Text, "file").Str; file != b.file {
			if !flush() {
				return
			}
			b = &batch{step: s, file: file, wanted: -1}
		}
		b.all = append(b.all, line.Span)
	}
	flush()
}

func (b *batch) work(ctx context.Context) (emit func() error, _ error) {
	key, err := b.admitAll(ctx)
	if err != nil || len(b.given) == 0 {
		return func() error { return b.emit(ctx, false) }, err
	}
	if b.outcome, err = b.journal.Find(key); err == nil && b.outcome != nil {
		if err = b.readMapping(); err == nil && !b.retriesAny() {
			return func() error { return b.emit(ctx, true) }, nil
		}
	}
	if err == nil {
		b.outcome, err = b.call(ctx, key, b.callTool)
	}
	if err == nil {
		err = b.readMapping()
	}
	return func() error { return b.emit(ctx, false) }, err
}

// admitAll finds the records that the tool gets, and returns the call's key.
func (b *batch) admitAll(ctx context.Context) (string, error) {
	digest := sha256.New()
	err := b.each(ctx, b.all, func(i int, record *arrival) error {
		if item, note := b.admit(record.namespaces()); note.Status == Success {
			if b.run.retry != nil && b.run.retry.Record == record.SourceGUID {
				b.wanted = len(b.given)
			}
			b.given = append(b.given, b.all[i])
			fmt.Fprintln(digest, record.parents(), item)
		}
		return nil
	})
	return newID("file", b.schema.Name, string(digest.Sum(nil))), err
}

func (b *batch) each(ctx context.Context, spans []store.Span, visit func(int, *arrival) error) error {
	for i, span := range spans {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		record, err := b.input.At(span)
		if err != nil {
			return folderError{err}
		}
		if err := visit(i, record); err != nil {
			return err
		}
	}
	return nil
}

func (b *batch) retriesAny() bool {
	for position := range b.given {
		guid := ""
		if position == b.wanted {
			guid = b.run.retry.Record
		}
		if b.retries(b.mapping.noteOf(position), guid) {
			return true
		}
	}
	return false
}

// callTool writes the tool's outputs to a file of their own.
func (b *batch) callTool(ctx context.Context, outcome *store.Outcome) error {
	outcome.Rows = b.Name + "." + outcome.Key + ".jsonl"
	var called error
	err := store.Write(b.run.folder.work(outcome.Rows), func(w *store.Writer) error {
		keep := func(output []byte) error {
			if !json.Valid(output) {
				return mesh.Errorf(mesh.Internal, "%s returned a row that is not JSON", b.schema.Name)
			}
			if err := w.Put(json.RawMessage(output)); err != nil {
				return folderError{err}
			}
			return nil
		}
		if b.fileTool {
			called = b.streamItems(ctx, keep)
		} else {
			called = b.sendList(ctx, keep)
		}
		return called
	})
	if err != nil && called == nil {
		return folderError{err}
	}
	return err
}

func (b *batch) items(ctx context.Context, visit func(item string) error) error {
	return b.each(ctx, b.given, func(_ int, record *arrival) error {
		item, _ := b.admit(record.namespaces())
		return visit(item.String())
	})
}

// streamItems calls a file tool. A failure to read the items cancels the call.
func (b *batch) streamItems(ctx context.Context, keep func([]byte) error) error {
	action := mesh.NewAction(b.schema)
	group, running := errgroup.WithContext(ctx)
	if err := action.Call(running, b.ex); err != nil {
		return errors.Join(err, group.Wait())
	}
	keepOutputs := func(output string, chunk mesh.Chunk) error {
		if output != portOutputs {
			return nil
		}
		return keep(chunk.Data)
	}
	group.Go(func() error { return b.writeItems(running, action.Input(portItems)) })
	group.Go(func() error { return invoke.Read(action, invoke.Sink{Value: keepOutputs}) })
	return group.Wait()
}

// writeItems returns only a failure to read the items. If the input refuses one,
// the call's status says why.
func (b *batch) writeItems(ctx context.Context, input *mesh.Node) error {
	var refused error
	err := b.items(ctx, func(item string) error {
		refused = input.Put(ctx, mesh.Chunk{Data: []byte(item)})
		return refused
	})
	if err == nil {
		_ = input.Finalize(ctx)
	} else if err != refused {
		return err
	}
	return nil
}

// sendList gives the file as one value to a tool that does not say that it
// takes files, as a Python function need not.
func (b *batch) sendList(ctx context.Context, keep func([]byte) error) error {
	var list []byte
	err := b.items(ctx, func(item string) error {
		list = append(append(list, ','), item...)
		if len(list) >= limit.Value {
			return mesh.Errorf(mesh.OutOfRange, "the file is over the limit of %d MiB for one value; declare %s as a file tool", limit.Value>>20, b.schema.Name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	result, err := b.callWithValue(ctx, "["+string(list[1:])+"]")
	outputs := gjson.ParseBytes(result).Array()
	for i := 0; err == nil && i < len(outputs); i++ {
		err = keep([]byte(outputs[i].Raw))
	}
	return err
}

// outputs visits what the tool returned.
func (b *batch) outputs(visit func(output gjson.Result) error) error {
	file, err := store.Open[json.RawMessage](b.run.folder.work(b.outcome.Rows))
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Each(func(output *json.RawMessage, _ store.Span) error { return visit(gjson.ParseBytes(*output)) })
}

func (b *batch) readMapping() error {
	b.mapping = newMapping(len(b.given))
	if b.outcome.Error != "" {
		b.mapping.fileFailure = callFailure(b.outcome)
		return nil
	}
	defer b.mapping.finish()
	return b.outputs(func(output gjson.Result) error {
		b.mapping.add(output, b.Schema.Check)
		return nil
	})
}

// emit writes the notes in the order of the input, and the rows in the tool's
// order, with each skipped record before the first row of a later one.
func (b *batch) emit(ctx context.Context, reused bool) error {
	skipped, err := b.settleAll(ctx)
	if err != nil {
		return err
	}
	putSkipped := func(count int) error {
		due := skipped[:count]
		skipped = skipped[count:]
		return b.each(ctx, due, func(_ int, record *arrival) error {
			return b.put(record.child(b.Name, b.contentWith(record.namespaces(), "null"), 0, 1))
		})
	}
	if b.mapping != nil && b.mapping.fileFailure.Status == "" {
		err = b.eachRow(ctx, func(row *Envelope, parent store.Span) error {
			before, _ := slices.BinarySearchFunc(skipped, parent, store.Span.Compare)
			if err := putSkipped(before); err != nil {
				return err
			}
			return b.put(row)
		})
	}
	if err != nil {
		return err
	}
	b.advance(len(b.all), reused)
	return putSkipped(len(skipped))
}

func (b *batch) settleAll(ctx context.Context) (skipped []store.Span, _ error) {
	position := 0
	err := b.each(ctx, b.all, func(i int, record *arrival) error {
		_, note := b.admit(record.namespaces())
		switch note.Status {
		case Skipped:
			skipped = append(skipped, b.all[i])
		case Success:
			if mapped := b.mapping.noteOf(position); mapped.Reason != "" {
				note = mapped
			}
			position++
		}
		return b.settle(note.about(record))
	})
	return skipped, err
}
