package jet

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A BatchRequest asks for up to Count messages on a subject, from a sequence on.
type BatchRequest struct {
	Subject string `json:"next_by_subj"`
	From    uint64 `json:"seq,omitempty"`
	Count   int    `json:"batch,omitempty"`
	Bytes   int    `json:"max_bytes,omitempty"`
}

// A Stored is a message of a stream.
type Stored struct {
	Subject  string
	Header   nats.Header
	Data     []byte
	Sequence uint64
	Time     time.Time
	// Pending counts the later messages that the request selects.
	Pending int
}

// GetBatch asks any replica of a stream, which may be behind. If the stream is missing,
// or allows no direct reads, [IsNoResponders] holds for the error.
func (c *Client) GetBatch(ctx context.Context, stream string, request BatchRequest) (messages []Stored, _ error) {
	text, _ := json.Marshal(request) // all of its types can be encoded
	nc := c.Conn()
	answers := make(chan *nats.Msg, request.Count+2) // with the message that ends a batch
	sub, err := nc.ChanSubscribe(nc.NewInbox(), answers)
	if err != nil {
		return nil, err
	}
	defer sub.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	if err := nc.PublishRequest(c.API("DIRECT.GET."+stream), sub.Subject, text); err != nil {
		return nil, err
	}
	for {
		msg, err := nextAnswer(ctx, answers)
		if err != nil || msg.Header.Get("Status") != "" {
			return messages, err
		}
		// The broker writes these headers.
		m := Stored{Subject: msg.Header.Get(jetstream.SubjectHeader), Header: msg.Header, Data: msg.Data}
		m.Sequence, _ = strconv.ParseUint(msg.Header.Get(jetstream.SequenceHeader), 10, 64)
		m.Time, _ = time.Parse(time.RFC3339Nano, msg.Header.Get(jetstream.TimeStampHeaer))
		m.Pending, _ = strconv.Atoi(msg.Header.Get("Nats-Num-Pending"))
		messages = append(messages, m)
		if m.Pending == 0 || len(messages) >= request.Count {
			return messages, nil
		}
	}
}
