package a2aapi

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

// These give a handler the ids that the client has sent. It gets that of the message
// only if it declares the header.
const contextHeader, messageHeader = "x-a2a-context-id", "x-a2a-message-id"

func (x *exchange) SendMessage(_ context.Context, request *a2a.SendMessageRequest) (a2a.SendMessageResult, error) {
	ctx := x.request.Context()
	t, err := x.receive(ctx, request, allArtifacts)
	if err == nil && (request.Config == nil || !request.Config.ReturnImmediately) {
		if err = t.follow(ctx, true, func(a2a.Event) error { return nil }); err != nil { // the client has yet to learn the id
			err = mesh.Errorf(mesh.CodeOf(err), "waiting for task %s: %s", t.ID, mesh.ErrorOf(err).Message)
		}
	}
	if err != nil {
		return nil, protocolError(err)
	}
	if reply := t.reply(); reply != nil {
		return reply, nil
	}
	return t.Task, nil
}

func (x *exchange) SendStreamingMessage(sdk context.Context, request *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	return x.stream(sdk, true, func(ctx context.Context) (*task, error) { return x.receive(ctx, request, firstArtifacts) })
}

func (x *exchange) SubscribeToTask(sdk context.Context, request *a2a.SubscribeToTaskRequest) iter.Seq2[a2a.Event, error] {
	return x.stream(sdk, false, func(ctx context.Context) (*task, error) {
		status, err := x.status(ctx, request.ID)
		if err != nil {
			return nil, err
		} else if status.State.Final() {
			return nil, refuse(a2a.ErrUnsupportedOperation, "task %s has finished; get it instead", status.ID)
		}
		return x.load(ctx, status, firstArtifacts)
	})
}

// stream yields the task that first returns, and then its updates.
func (x *exchange) stream(sdk context.Context, pauses bool, first func(context.Context) (*task, error)) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		ctx, cancel := x.within(sdk)
		defer cancel()
		heard := true
		emit := func(event a2a.Event) error {
			if heard = yield(event, nil); !heard {
				return context.Canceled
			}
			return nil
		}
		t, err := first(ctx)
		if err == nil {
			err = emit(t.Task)
		}
		if err == nil {
			t.Artifacts, t.gathering = nil, noArtifacts
			t.tally.Reset()
			err = t.follow(ctx, pauses, emit)
		}
		if err != nil && heard {
			yield(nil, protocolError(err))
		}
	}
}

// receive starts the task that a message asks for, or answers the one that it names.
func (x *exchange) receive(ctx context.Context, request *a2a.SendMessageRequest, g gathering) (*task, error) {
	message := request.Message
	switch {
	case message == nil || message.ID == "" || message.Role != a2a.MessageRoleUser:
		return nil, refuse(a2a.ErrInvalidParams, "the request needs a message with a messageId and the role %s", a2a.MessageRoleUser)
	case len(message.ContextID) > limit.Name:
		return nil, refuse(a2a.ErrInvalidParams, "the contextId is over the limit of %d bytes", limit.Name)
	case request.Config != nil && request.Config.PushConfig != nil:
		return nil, a2a.NewError(a2a.ErrPushNotificationNotSupported, "")
	case message.TaskID == "":
		return x.submit(ctx, message, g)
	}
	status, err := x.status(ctx, message.TaskID)
	if err != nil {
		return nil, err
	}
	// The request to answer may lie beyond the artifacts that fit in one answer.
	t, err := x.load(ctx, status, noArtifacts)
	if err == nil {
		err = t.answer(ctx, message)
	}
	if err != nil {
		return nil, err
	}
	return x.load(ctx, status, g)
}

func (x *exchange) submit(ctx context.Context, message *a2a.Message, g gathering) (*task, error) {
	tool, err := x.skill(ctx, message)
	if err = x.caller.Refused(ctx, "", err); mesh.CodeOf(err) == mesh.NotFound {
		return nil, refuse(a2a.ErrInvalidParams, "%s", mesh.ErrorOf(err).Message)
	} else if err != nil {
		return nil, err
	}
	tool, inputs, err := x.caller.Accept(tool, x.request.Header.Get(door.VersionHeader), func(variant *door.Entry) (door.Inputs, error) {
		return x.inputsOf(variant, message)
	})
	if err != nil {
		return nil, err
	}
	sent := x.request.Header.Clone()
	sent.Set(messageHeader, message.ID)
	headers := door.Headers(tool.Schema, sent)
	delete(headers, contextHeader)
	if message.ContextID != "" {
		headers[contextHeader] = message.ContextID
	}
	a, err := x.caller.Prepare(ctx, tool, inputs, headers)
	if err != nil {
		return nil, err
	}
	if asks(tool.Schema) && len(inputs[answersPort]) == 0 {
		ctx = job.WithLate(ctx, answersPort)
	}
	key := sent.Get("Idempotency-Key")
	id, err := x.caller.SubmitWith(ctx, a, dispatcher.SubmitOptions{Key: key, Group: message.ContextID})
	if err != nil {
		return nil, err
	}
	if key != "" { // the task may be an old one
		status, err := x.caller.Status(ctx, id)
		if err != nil {
			return nil, err
		}
		return x.load(ctx, status, g)
	}
	t := x.newTask(dispatcher.Status{ID: id, Action: a.Name(), Group: message.ContextID, Updated: time.Now()})
	t.gathering = g
	return t, nil
}

// skill returns the tool that a message names. Where there is only one, it need not.
func (x *exchange) skill(ctx context.Context, message *a2a.Message) (*door.Entry, error) {
	name, _ := message.Metadata["skill"].(string)
	if name != "" && x.agent == "" {
		return x.caller.Tool(ctx, name)
	}
	tools, err := x.tools(ctx)
	switch at := slices.IndexFunc(tools, func(e *door.Entry) bool { return e.ToolName() == name }); {
	case err != nil:
		return nil, err
	case at >= 0:
		return tools[at], nil
	case name != "":
		return nil, door.NoTool(name, tools)
	case len(tools) == 1 && message.Metadata["skill"] == nil:
		return tools[0], nil
	}
	return nil, refuse(a2a.ErrInvalidParams, "the message must name one of the card's %d skills in metadata.skill", len(tools))
}
