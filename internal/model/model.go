// Package model names the parts of chat actions and embeddings actions, on which the
// workers that serve models and the gateway that offers them agree.
package model

// The tags of the two kinds of action.
const (
	ChatTag       = "chat"
	EmbeddingsTag = "embeddings"
)

// The inputs.
const (
	Messages = "messages"
	Input    = "input"
	// Options is the rest of the request.
	Options = "options"
)

// The outputs.
const (
	Text = "text"
	// Deltas has all of an answer besides its text, such as tool calls and reasoning.
	Deltas       = "deltas"
	Embeddings   = "embeddings"
	Usage        = "usage"
	FinishReason = "finish_reason"
)

// After is an attribute of a value of Text or Deltas: how many values of the other
// stream were written before it. Ports have no order among them, and this restores it.
// A value has it only where the answer turns from one stream to the other.
const After = "after"

// Logprobs is the one member of a value of Deltas that belongs to the choice, and not
// to its message.
const Logprobs = "logprobs"

// The details of an error that carry the members of a model server's own error.
const (
	CodeDetail  = "openai_code"
	ParamDetail = "openai_param"
)
