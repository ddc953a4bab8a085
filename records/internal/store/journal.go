package store

import (
	"cmp"
	"encoding/json"
	"os"

	"github.com/tidwall/gjson"
)

// An Outcome is how one call of a tool ended.
type Outcome struct {
	// Key identifies the tool and its input.
	Key string `json:"key"`
	// Result is what a record tool returned, and Rows the name of the file that
	// holds what a file tool did.
	Result json.RawMessage `json:"result,omitempty"`
	Rows   string          `json:"rows,omitempty"`
	Error  string          `json:"error,omitempty"`
	// Exhausted says that Error outlasted every attempt.
	Exhausted bool `json:"exhausted,omitempty"`
}

// A Journal is the outcomes of one action's calls, in the order in which they
// ended. It is safe for concurrent use.
type Journal struct {
	file    File[Outcome]
	earlier Index
}

// OpenJournal opens or makes the journal at path, and drops a torn last line.
func OpenJournal(path string) (*Journal, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	j := &Journal{file: File[Outcome]{file}}
	if err := j.load(); err != nil {
		_ = file.Close()
		return nil, err
	}
	return j, nil
}

func (j *Journal) load() error {
	var end int64
	for line, err := range j.file.Lines() {
		if err != nil {
			return err
		}
		if gjson.ValidBytes(line.Text) { // a power cut can leave anything
			j.earlier.Add(gjson.GetBytes(line.Text, "key").Str, line.Span)
		}
		end = line.Offset + int64(line.Size)
	}
	j.earlier.Sort()
	return os.Truncate(j.file.Name(), end)
}

// Find returns the last outcome that an earlier run had for key, or nil.
func (j *Journal) Find(key string) (last *Outcome, _ error) {
	for span := range j.earlier.Find(key) {
		outcome, err := j.file.At(span)
		if err != nil {
			return nil, err
		}
		if outcome.Key == key {
			last = outcome
		}
	}
	return last, nil
}

// Add writes an outcome at once, so that it outlives the process.
func (j *Journal) Add(outcome *Outcome) error {
	line, err := encode(outcome)
	if err == nil {
		_, err = j.file.Write(line)
	}
	return err
}

// Close writes the journal through to the disk.
func (j *Journal) Close() error { return cmp.Or(j.file.Sync(), j.file.Close()) }
