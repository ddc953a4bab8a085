package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"
)

// An order asks for a stream of chunks.
type order struct {
	Size int `json:"size"`
	// Span is how long it lasts, unless it has a Count.
	Span  time.Duration `json:"span"`
	Count int           `json:"count"`
	// Every paces the chunks, and makes each carry the time at which it was sent.
	Every time.Duration `json:"every"`
}

// filler follows the first eight bytes of every chunk.
var filler = func() []byte {
	data, random := make([]byte, 256<<10), rand.New(rand.NewPCG(1, 1))
	for i := range data {
		data[i] = 'a' + byte(random.IntN(26))
	}
	return data
}()

// produce is the same work for every contender. send may not keep a chunk.
func (o order) produce(ctx context.Context, send func([]byte) error) (err error) {
	chunk, began := bytes.Clone(filler[:o.Size]), time.Now()
	for n := 0; err == nil && (n < o.Count || o.Count == 0 && (n%64 != 0 || time.Since(began) < o.Span)); n++ {
		stamp := int64(n)
		if o.Every > 0 {
			time.Sleep(time.Duration(n)*o.Every - time.Since(began))
			stamp, err = time.Now().UnixNano(), ctx.Err()
		}
		if binary.LittleEndian.PutUint64(chunk, uint64(stamp)); err == nil {
			err = send(chunk)
		}
	}
	return err
}

// A tally checks the chunks of an order as they arrive.
type tally struct {
	order
	chunks int
	delays []float64 // in milliseconds
}

func (t *tally) take(chunk []byte) error {
	if len(chunk) != t.Size || !bytes.Equal(chunk[8:], filler[8:t.Size]) {
		return fmt.Errorf("chunk %d has changed", t.chunks)
	}
	if stamp := int64(binary.LittleEndian.Uint64(chunk)); t.Every > 0 {
		t.delays = append(t.delays, time.Since(time.Unix(0, stamp)).Seconds()*1000)
	} else if stamp != int64(t.chunks) {
		return fmt.Errorf("chunk %d came as number %d", stamp, t.chunks)
	}
	t.chunks++
	return nil
}
