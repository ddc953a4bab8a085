// Package natsapi is the door for plain NATS requests. docs/reference/nats-request.md
// describes it.
package natsapi

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/stdheader"
)

const (
	serviceName   = "actionmesh"
	timeoutHeader = "Actionmesh-Timeout"
	// errorBytes is how much of an error's message is repeated in a header.
	errorBytes = 1024
)

type service struct {
	core *door.Core
	bus  *bus.Conn
}

// A request has header names in their canonical form, as NATS does not.
type request struct {
	subject string
	header  http.Header
	body    []byte
}

// A handler returns the JSON of the reply.
type handler func(context.Context, *door.Caller, request) ([]byte, error)

// Mount opens the door.
func Mount(ctx context.Context, core *door.Core) error {
	if core.DisableNATSRequests {
		return nil
	}
	s := &service{core, connection.Bus(core.Conn)}
	namespace := s.bus.Namespace
	registered, err := micro.AddService(s.bus.NATS, micro.Config{
		Name: serviceName, Version: door.Version(), Metadata: map[string]string{"namespace": string(namespace)},
		Description: `Calls tools. Send {"arguments":{...}} to ` + namespace.Invoke("TOOL") + "; " + namespace.Tools() + " lists them.",
	})
	if err != nil {
		return err
	}
	core.Go(func(context.Context) {
		<-core.Draining().Done() // other replicas take over
		_ = registered.Stop()
	})
	err = cmp.Or(
		registered.AddEndpoint("invoke", s.serve(s.invoke), micro.WithEndpointSubject(namespace.Invoke("*"))),
		registered.AddEndpoint("tools", s.serve(listTools), micro.WithEndpointSubject(namespace.Tools())))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, limit.Lease)
	defer cancel()
	return s.bus.NATS.FlushWithContext(ctx)
}

// serve runs each request beside the others. It replies by itself, since a
// micro.Request must not be used once its handler has returned.
func (s *service) serve(handle handler) micro.HandlerFunc {
	return func(received micro.Request) {
		to, r := received.Reply(), request{received.Subject(), http.Header{}, received.Data()}
		// A reply must not let a requester publish with the gateway's rights.
		if to == "" || strings.HasPrefix(to, "$") || strings.HasPrefix(to, string(s.bus.Namespace)+".") {
			return
		}
		for name, values := range received.Headers() {
			r.header[http.CanonicalHeaderKey(name)] = values
		}
		finish := s.core.Hold()
		ctx, release, err := s.core.Admit(door.WithTrace(context.Background(), r.header))
		if err != nil {
			s.refuse(to, err)
			finish()
			return
		}
		go func() {
			defer finish()
			defer release()
			if err := s.answer(ctx, to, r, handle); err != nil {
				s.refuse(to, err)
			}
		}()
	}
}

func (s *service) answer(ctx context.Context, to string, r request, handle handler) error {
	caller, err := s.core.Authenticate(ctx, door.Credential(r.header.Get))
	if err != nil {
		return err
	}
	if int64(len(r.body)) > s.core.Limits.Body {
		return door.TooLarge(s.core.Limits.Body)
	}
	ctx, release, err := caller.Admit(ctx)
	if err != nil {
		return err
	}
	defer release()
	if err := door.MemoryOf(ctx).Input.Keep(ctx, 2*int64(len(r.body)), 0); err != nil { // with its decoded values
		return door.NoRoom(err, false)
	}
	body, err := handle(ctx, caller, r)
	if err != nil {
		return err
	}
	if most := s.bus.NATS.MaxPayload(); int64(len(body)) > most {
		return door.ResultTooLarge(most)
	}
	return s.bus.NATS.Publish(to, body)
}

// refuse replies with an error, in the headers of a NATS service and as JSON.
func (s *service) refuse(to string, err error) {
	problem := door.ProblemOf(err)
	summary := strings.Join(strings.Fields(shorten(problem.Detail)), " ") // a header is one line
	reply := &nats.Msg{Subject: to, Header: nats.Header{
		micro.ErrorCodeHeader: {strconv.Itoa(problem.Status)}, micro.ErrorHeader: {problem.Code + ": " + summary},
	}}
	reply.Data, _ = json.Marshal(problem) // it holds only strings and numbers
	if int64(reply.Size()) > s.bus.NATS.MaxPayload() {
		problem.Detail, problem.Details = shorten(problem.Detail), nil
		reply.Data, _ = json.Marshal(problem)
	}
	_ = s.bus.NATS.PublishMsg(reply) // there is nobody else to tell
}

func shorten(text string) string {
	if len(text) <= errorBytes {
		return text
	}
	return strings.ToValidUTF8(text[:errorBytes], "") + "..."
}

func (s *service) invoke(ctx context.Context, caller *door.Caller, r request) ([]byte, error) {
	tool, err := caller.Tool(ctx, strings.TrimPrefix(r.subject, s.bus.Namespace.Invoke("")))
	if err != nil {
		return nil, caller.Refused(ctx, "", err)
	}
	tool, inputs, err := caller.Accept(tool, r.header.Get(door.VersionHeader), func(variant *door.Entry) (door.Inputs, error) {
		return variant.DecodeRequest(r.body)
	})
	if err != nil {
		return nil, err
	}
	// NATS does not say when a requester gives up, so every call has a deadline.
	headers, timeout := door.Headers(tool.Schema, r.header), r.header.Get(timeoutHeader)
	if _, given := headers[stdheader.Deadline]; !given || timeout != "" {
		if err := door.SetTimeout(headers, cmp.Or(timeout, limit.RequestTimeout.String())); err != nil {
			return nil, err
		}
	}
	a, err := caller.Prepare(ctx, tool, inputs, headers)
	if err != nil {
		return nil, err
	}
	door.DiscardUnmapped(a)
	result := caller.NewResult(ctx, tool.Schema)
	result.Shrink(s.bus.NATS.MaxPayload())
	if err := caller.Run(ctx, a, result.Add); err != nil {
		return nil, err
	}
	return slices.Concat(result.Answer(a.ID())...), nil
}

func listTools(ctx context.Context, caller *door.Caller, _ request) ([]byte, error) {
	type tool struct {
		Name         string          `json:"name"`
		Description  string          `json:"description,omitempty"`
		InputSchema  json.RawMessage `json:"input_schema"`
		OutputSchema json.RawMessage `json:"output_schema"`
	}
	entries, err := caller.Tools(ctx)
	if err != nil {
		return nil, err
	}
	tools := make([]tool, len(entries))
	for i, entry := range entries {
		tools[i] = tool{entry.ToolName(), entry.Schema.Description, entry.ToolSchema(), entry.OutputSchema()}
	}
	return json.Marshal(map[string][]tool{"tools": tools})
}
