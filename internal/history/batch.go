package history

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"sync"
	"time"
)

const (
	// batchRecords and batchText keep a batch within the smallest max_payload.
	batchRecords, batchText = 128, 40 << 10
	// batchBytes bounds a batch's JSON, in which a character of text can take six bytes.
	batchBytes = 1 << 20
)

// A batch is one stored message.
type batch struct {
	Format  int     `json:"format"`
	Records []entry `json:"records,omitempty"`
	// Tallies are by action.
	Tallies map[string]*Tally `json:"tallies,omitempty"`
}

// An entry is a record with its age when the batch was sent, so that no peer's clock matters.
type entry struct {
	Record
	Age time.Duration `json:"age"`
}

// compressor is the process's. Each takes a megabyte, and a pool would lose it between batches.
var compressor struct {
	sync.Mutex
	*gzip.Writer
}

func encode(records []Record, tallies map[string]*Tally, now time.Time) []byte {
	b := batch{Format: Format, Tallies: tallies}
	for _, r := range records {
		b.Records = append(b.Records, entry{r, now.Sub(r.Ended)})
	}
	var data bytes.Buffer
	compressor.Lock()
	defer compressor.Unlock()
	if compressor.Writer == nil {
		compressor.Writer, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // fails only for a level that does not exist
	}
	compressor.Reset(&data)
	_ = json.NewEncoder(compressor.Writer).Encode(b) // all of its types can be encoded, and a buffer takes everything
	_ = compressor.Close()
	return data.Bytes()
}

// decode returns an empty batch for a message that is malformed, or of a later format.
func decode(data []byte, stored time.Time) (b batch) {
	text, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil || json.NewDecoder(io.LimitReader(text, batchBytes)).Decode(&b) != nil || b.Format != Format {
		return batch{}
	}
	for i := range b.Records {
		b.Records[i].Ended = stored.Add(-max(b.Records[i].Age, 0))
	}
	return b
}

// firstBatch returns as many of records as one batch holds.
func firstBatch(records []Record) []Record {
	text := 0
	for i := range records {
		r := &records[i]
		text += len(r.ID) + len(r.Action) + len(r.Parent) + len(r.Caller) + len(r.Owner) + len(r.Tenant) + len(r.Worker) + len(r.Version) + len(r.Message)
		for _, move := range r.Moves {
			text += len(move.From) + 32
		}
		if i == batchRecords || i > 0 && text > batchText {
			return records[:i]
		}
	}
	return records
}
