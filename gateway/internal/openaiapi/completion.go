package openaiapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
)

// counter returns what counts the pieces of a gathered answer against the gateway's limit.
// It waits for room in the budget.
func counter(r *http.Request, caller *door.Caller, core *door.Core) func(size int) error {
	tally := caller.NewTally(r.Context())
	var total int64
	return func(size int) error {
		total += int64(size)
		if total > core.Limits.Result {
			return door.ResultTooLarge(core.Limits.Result)
		}
		return tally.Add(size)
	}
}

// A completion gathers an answer that is not streamed.
type completion struct {
	count             func(size int) error
	message, logprobs sum
}

func (c *completion) text(piece []byte) error {
	if err := c.count(len(piece)); err != nil {
		return err
	}
	c.message.member("content").addText(piece)
	return nil
}

func (c *completion) delta(members, logprobs json.RawMessage) error {
	return cmp.Or(c.message.add(members, 0, c.count), c.logprobs.add(logprobs, 0, c.count))
}

// pieces returns the completion as JSON.
func (c *completion) pieces(head heading, ans *answer) [][]byte {
	c.message.member("role").literal = []byte(`"assistant"`)
	if content := c.message.member("content"); !ans.callsTools {
		content.addText(nil) // it is null only beside tool calls
	}
	for _, call := range c.message.member("tool_calls").items {
		call.remove("index") // only the pieces of a stream have it
	}
	if !ans.callsTools {
		c.message.remove("tool_calls")
	}
	out := bytes.NewBuffer(head.open())
	out.WriteString(`{"index":0,"message":`)
	c.message.write(out)
	out.WriteString(`,"logprobs":`)
	c.logprobs.write(out)
	fmt.Fprintf(out, `,"finish_reason":%s}]`, ans.finishReason())
	if ans.usage != nil {
		fmt.Fprintf(out, `,"usage":%s`, ans.usage)
	}
	return [][]byte{out.Bytes(), []byte("}")}
}
