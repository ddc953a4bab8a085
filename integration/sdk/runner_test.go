package sdk

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/invoke"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
)

// A runner does one step of the table, and returns what it saw. Both are JSON.
type runner func(t *testing.T, step []byte) (seen []byte)

// processRunner starts an SDK's runner program.
func processRunner(t *testing.T, p *process.Process) runner {
	steps, err := p.StdinPipe()
	check.OK(t, err)
	answers, stdout, err := os.Pipe()
	check.OK(t, err)
	p.Stdout = stdout
	p.Begin()
	check.OK(t, stdout.Close())
	t.Cleanup(func() { _ = answers.Close() })
	lines := bufio.NewReader(answers)
	return func(t *testing.T, step []byte) []byte {
		t.Helper()
		check.OK(t, answers.SetReadDeadline(time.Now().Add(check.Patience)))
		_, err := fmt.Fprintf(steps, "%s\n", step)
		check.True(t, err == nil, "the runner has ended: %s", p.Err)
		seen, err := lines.ReadBytes('\n')
		check.True(t, err == nil, "no answer to %.200s: %s", step, p.Err)
		return seen
	}
}

type step struct {
	Do, Action, Port, Key string
	Inputs                map[string]json.RawMessage
	Value                 json.RawMessage
	Headers               map[string]string
	Timeout               float64
	Take                  int
	Log, Resume           bool
}

// A goRunner does the steps with the Go library.
type goRunner struct {
	*site
	ctx  context.Context
	seen map[string]any
	// The started call, and the outputs that a step has read.
	started *mesh.Action
	read    []string
	// The stored call.
	id     string
	cursor dispatcher.Cursor
}

func (s *site) runner(t *testing.T) runner {
	r := &goRunner{site: s, ctx: t.Context()}
	return func(t *testing.T, encoded []byte) []byte {
		var next step
		check.OK(t, json.Unmarshal(encoded, &next))
		r.seen = map[string]any{"values": []any{}}
		if e := mesh.ErrorOf(r.do(check.Context(t), next)); e != nil {
			r.seen["error"] = map[string]any{"code": e.Code.String(), "message": e.Message, "details": e.Details, "not_started": e.NotStarted}
		}
		seen, err := json.Marshal(r.seen)
		check.OK(t, err)
		return seen
	}
}

func (r *goRunner) do(ctx context.Context, s step) error {
	switch s.Do {
	case "call":
		return r.call(ctx, s)
	case "stream":
		return r.stream(ctx, s)
	case "start":
		return r.start(r.ctx, s)
	case "put":
		return r.started.Input(s.Port).Put(ctx, mesh.Chunk{Data: s.Value})
	case "abort":
		r.started.Input(s.Port).Abort(mesh.Errorf(mesh.DataLoss, "the input was cut"))
		return nil
	case "read":
		return r.take(ctx, s)
	case "cancel":
		r.started.Cancel()
		return nil
	case "result":
		r.endInputs(ctx, r.started, s)
		return r.gather(nil)
	case "submit":
		return r.submit(ctx, s)
	case "attach":
		return r.attach(ctx, s)
	case "status":
		status, err := r.Status(ctx, r.id)
		r.seen["state"] = status.State
		return err
	case "revoke":
		_, err := r.Cancel(ctx, r.id)
		return err
	case "describe":
		return r.describe(ctx, s)
	case "list":
		return r.list(ctx, s)
	}
	return fmt.Errorf("there is no step %q", s.Do)
}

// prepare returns the step's action, with its inputs on their way.
func (r *goRunner) prepare(ctx context.Context, s step) (*mesh.Action, error) {
	schema, err := r.Schema(ctx, s.Action)
	if err != nil {
		return nil, err
	}
	a := mesh.NewAction(schema)
	for name, value := range s.Headers {
		a.SetHeader(name, value)
	}
	for name, member := range s.Inputs {
		i := slices.IndexFunc(schema.Inputs, func(port mesh.Port) bool { return port.Name == name })
		if i < 0 {
			return nil, schema.Accepts([]string{name}, nil)
		}
		chunks, err := chunksOf(schema.Inputs[i], member)
		if err != nil {
			return nil, err
		}
		invoke.Feed(ctx, a.Input(name), chunks)
	}
	return a, nil
}

// endInputs ends those that the step does not give.
func (r *goRunner) endInputs(ctx context.Context, a *mesh.Action, s step) {
	for _, port := range a.Schema().Inputs {
		if s.Inputs[port.Name] == nil {
			_ = a.Input(port.Name).Finalize(ctx) // it may have ended
		}
	}
}

func (r *goRunner) start(ctx context.Context, s step) (err error) {
	r.read = nil
	r.started, err = r.prepare(ctx, s)
	if err != nil {
		return err
	}
	if s.Log {
		r.started.Logs()
	}
	if s.Do != "start" {
		r.endInputs(ctx, r.started, s)
	}
	return r.started.Call(ctx, r.Dispatcher)
}

func (r *goRunner) call(ctx context.Context, s step) error {
	if s.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(s.Timeout*float64(time.Second)))
		defer cancel()
	}
	if err := r.start(ctx, s); err != nil {
		return err
	}
	if s.Log {
		return r.gather(r.started.Logs())
	}
	return r.gather(nil)
}

// gather waits for the started call, and sees its log and its unread outputs.
func (r *goRunner) gather(log *mesh.Node) error {
	values := map[string]*[]any{}
	for _, port := range r.started.Schema().Outputs {
		values[port.Name] = &[]any{}
	}
	err := invoke.Read(r.started, invoke.Sink{Log: log, Record: r.seeRecord, Value: func(output string, chunk mesh.Chunk) error {
		*values[output] = append(*values[output], valueOf(chunk))
		return nil
	}})
	outputs := map[string]any{}
	for _, port := range r.started.Schema().Outputs {
		switch got := *values[port.Name]; {
		case slices.Contains(r.read, port.Name):
		case !port.Unary:
			outputs[port.Name] = got
		case len(got) > 0:
			outputs[port.Name] = got[0]
		}
	}
	r.seen["outputs"] = outputs
	return err
}

// see adds value to a list of what was seen, and returns the list's length.
func (r *goRunner) see(key string, value any) int {
	list, _ := r.seen[key].([]any)
	r.seen[key] = append(list, value)
	return len(list) + 1
}

func (r *goRunner) seeRecord(record mesh.Chunk) error {
	attributes := record.Attributes
	if attributes["channel"] == "progress" {
		r.see("progress", []any{json.Number(attributes["done"]), json.Number(attributes["total"]), string(record.Data)})
	} else {
		r.see("logs", []any{attributes["level"], string(record.Data)})
	}
	return nil
}

func (r *goRunner) stream(ctx context.Context, s step) error {
	if err := r.start(ctx, s); err != nil {
		return err
	}
	defer r.started.Cancel()
	for _, port := range r.started.Schema().Outputs {
		if port.Name != s.Port {
			r.started.Output(port.Name).Discard()
		}
	}
	if err := r.take(ctx, s); err != nil || s.Take > 0 {
		return err
	}
	return r.started.Wait(ctx)
}

func (r *goRunner) take(ctx context.Context, s step) error {
	r.read = append(r.read, s.Port)
	for chunk, err := range r.started.Output(s.Port).All(ctx) {
		if err != nil || r.see("values", valueOf(chunk)) == s.Take {
			return err
		}
	}
	return nil
}

func (r *goRunner) submit(ctx context.Context, s step) error {
	a, err := r.prepare(ctx, s)
	if err != nil {
		return err
	}
	r.endInputs(ctx, a, s)
	previous := r.id
	r.id, err = r.Submit(ctx, a, dispatcher.SubmitOptions{Key: s.Key})
	r.seen["same"] = r.id == previous
	return err
}

func (r *goRunner) attach(ctx context.Context, s step) error {
	if !s.Resume {
		r.cursor = dispatcher.Cursor{}
	}
	for event, err := range r.Attach(ctx, r.id, r.cursor) {
		r.cursor = event.Cursor
		if err != nil || event.Kind == dispatcher.EventValue && r.see("values", valueOf(event.Chunk)) == s.Take {
			return err
		}
	}
	return nil
}

func (r *goRunner) describe(ctx context.Context, s step) error {
	schema, err := r.Schema(ctx, s.Action)
	if err != nil {
		return err
	}
	r.seen["description"] = schema.Description
	for side, ports := range map[string][]mesh.Port{"inputs": schema.Inputs, "outputs": schema.Outputs} {
		described := map[string]any{}
		for _, port := range ports {
			described[port.Name] = []any{port.Type, port.Unary, port.Required}
		}
		r.seen[side] = described
	}
	return nil
}

func (r *goRunner) list(ctx context.Context, s step) error {
	catalog, err := discovery.Get(ctx, r.conn)
	if err != nil {
		return err
	}
	r.seen["listed"] = slices.ContainsFunc(catalog.Document().Actions, func(d mesh.Description) bool { return d.Schema.Name == s.Action })
	return nil
}

// encodedBytes is how the table writes bytes.
type encodedBytes struct {
	Base64 []byte `json:"base64"`
}

func chunksOf(port mesh.Port, member json.RawMessage) ([]mesh.Chunk, error) {
	if port.Type != mesh.TypeBytes {
		return portjson.Chunks(port, member)
	}
	var values []encodedBytes
	err := json.Unmarshal(member, &values)
	chunks := make([]mesh.Chunk, len(values))
	for i, value := range values {
		chunks[i].Data = value.Base64
	}
	return chunks, err
}

func valueOf(chunk mesh.Chunk) any {
	switch chunk.Type {
	case mesh.TypeBytes:
		return encodedBytes{append([]byte{}, chunk.Data...)}
	case mesh.TypeText:
		return string(chunk.Data)
	}
	return json.RawMessage(chunk.Data)
}
