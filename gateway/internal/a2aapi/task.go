package a2aapi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
)

const (
	// partCost is about what a part takes in an answer, beside its content.
	partCost = 48
	// answerCopies is how many times the SDK holds an answer while it writes it.
	answerCopies = 4
	// firstBytes bounds the artifacts in the first event of a stream. The Go SDK's
	// client reads no event over 10 MiB, and JSON can write one byte as six.
	firstBytes = 1 << 20
)

var (
	// errPause ends the reading of a log where the task needs an answer.
	errPause = errors.New("the task waits for its caller")
	// errFull ends it where the artifacts pass the limit of a stream's first event.
	errFull = errors.New("the artifacts are over the limit")
)

// A gathering says what a task keeps of the outputs that it reads.
type gathering int

const (
	noArtifacts gathering = iota
	allArtifacts
	// firstArtifacts stops reading at the limit, for a stream that carries the rest.
	firstArtifacts
)

// A task is a durable call as of some event of its log.
type task struct {
	*a2a.Task
	x         *exchange
	gathering gathering
	size      int64
	tally     *door.Tally

	// These are of the last event read.
	cursor  dispatcher.Cursor
	attempt int
	// begun holds the artifacts of this attempt that have a part.
	begun map[string]bool
	// replies says that this attempt has written parts to [replyArtifact].
	replies bool
	// aborted is the error of the first output to fail.
	aborted error
	// asked is the last request for a grant, until it is known to be settled.
	asked *agent.Request
	// waits are those for signals, unless an event since says that they have changed.
	waits        []dispatcher.Step
	waitsChanged bool
}

// newTask returns the task of a call as its status describes it, with no event read.
func (x *exchange) newTask(status dispatcher.Status) *task {
	t := &task{x: x, tally: x.caller.NewTally(x.request.Context()), begun: map[string]bool{}, Task: &a2a.Task{
		ID: a2a.TaskID(status.ID), ContextID: cmp.Or(status.Group, status.ID), Metadata: map[string]any{"action": status.Action},
	}}
	switch {
	case status.State.Final():
		t.finish(status.Err)
	case status.Attempt > 0:
		t.setState(a2a.TaskStateWorking)
		t.showWaits(status.Waits())
	default:
		t.setState(a2a.TaskStateSubmitted)
	}
	t.Status.Timestamp = &status.Updated
	return t
}

// status returns that of one of the caller's calls, unless it is another agent's.
func (x *exchange) status(ctx context.Context, id a2a.TaskID) (dispatcher.Status, error) {
	if id == "" {
		return dispatcher.Status{}, refuse(a2a.ErrInvalidParams, "the request needs the id of a task")
	}
	status, err := x.caller.Status(ctx, string(id))
	if code := mesh.CodeOf(err); code == mesh.NotFound || code == mesh.InvalidArgument {
		return status, noTask(id)
	} else if err == nil && x.agent != "" {
		// A task outlasts the workers of its action, and with them its entry.
		if entry, _ := x.caller.Lookup(ctx, status.Action); entry != nil && !x.serves(entry.Schema) {
			return status, noTask(id)
		}
	}
	return status, err
}

func noTask(id a2a.TaskID) error {
	return refuse(a2a.ErrTaskNotFound, "there is no task %.140q; it may have expired", id)
}

// load returns a task as it stands.
func (x *exchange) load(ctx context.Context, status dispatcher.Status, g gathering) (*task, error) {
	t := x.newTask(status)
	t.gathering = g
	if status.Attempt == 0 {
		return t, nil
	}
	finished, err := x.caller.History(ctx, status.ID, func(event dispatcher.Event) error {
		_, err := t.apply(event)
		return err
	})
	switch {
	case finished:
		t.finish(err)
		err = nil
	case err == errFull:
		return t, nil
	case err == nil:
		_, err = t.pause(ctx)
	}
	if status.State.Final() == finished {
		t.Status.Timestamp = &status.Updated
	}
	return t, err
}

// follow reads on until the task is final, and gives emit each update. If pauses
// is set, it also stops when the task needs an answer from its caller.
func (t *task) follow(ctx context.Context, pauses bool, emit func(a2a.Event) error) error {
	if pauses && t.needsAnswer() {
		return nil
	}
	take := func(event dispatcher.Event) error {
		if event.Kind == dispatcher.EventAttempt && len(t.begun) > 0 && t.gathering == noArtifacts {
			return mesh.Errorf(mesh.Aborted, "task %s has lost its worker or failed, and attempt %d has begun; drop its artifacts, and subscribe to it again", t.ID, max(event.Attempt, t.attempt+1))
		}
		update, err := t.apply(event)
		if err == nil && update != nil {
			err = emit(update)
		}
		if err != nil || t.asked == nil && !t.waitsChanged {
			return err
		}
		return t.heed(ctx, pauses, emit)
	}
	if t.gathering == noArtifacts {
		take = door.Passing(ctx, answerCopies, take)
	}
	finished, err := t.x.caller.Follow(ctx, string(t.ID), t.cursor, take)
	switch {
	case finished:
		t.finish(cmp.Or(err, t.aborted))
		return emit(t.update())
	case err == errPause:
		return nil
	}
	return err
}

// heed tells of a change in whether the task waits for an answer.
func (t *task) heed(ctx context.Context, pauses bool, emit func(a2a.Event) error) error {
	before := t.Status
	waits, err := t.pause(ctx)
	if err == nil && t.Status != before {
		err = emit(t.update())
	}
	if err == nil && waits && pauses {
		return errPause
	}
	return err
}

// apply takes the next event, and returns what it changes, if anything.
func (t *task) apply(event dispatcher.Event) (update a2a.Event, err error) {
	t.aborted = cmp.Or(t.aborted, event.Err)
	switch event.Kind {
	case dispatcher.EventAttempt:
		t.Artifacts, t.size, t.begun, t.aborted, t.asked = nil, 0, map[string]bool{}, nil, nil
		t.replies = false
		t.tally.Reset()
		t.setState(a2a.TaskStateWorking)
		update = t.update()
	case dispatcher.EventLog:
		if progress, ok := door.ProgressOf(event.Chunk); ok && t.Status.State == a2a.TaskStateWorking {
			t.setState(a2a.TaskStateWorking, a2a.NewTextPart(progress.Message))
			t.Status.Message.Metadata = map[string]any{"progress": progress}
			t.identifyMessage()
			update = t.update()
		}
	case dispatcher.EventStep:
		t.waitsChanged = t.waitsChanged || event.Step.Kind == dispatcher.StepWait
	case dispatcher.EventValue:
		update, err = t.addValue(event)
	}
	if err == nil {
		t.cursor, t.attempt = event.Cursor, event.Attempt
	}
	return update, err
}

func (t *task) addValue(event dispatcher.Event) (a2a.Event, error) {
	if event.Schema == nil {
		return nil, mesh.Errorf(mesh.DataLoss, "task %s has a value, and no schema", t.ID)
	}
	name := artifactName(event.Schema, event.Port)
	if name == "" {
		return nil, t.noteRequest(event)
	}
	artifact := &a2a.Artifact{ID: a2a.ArtifactID(name), Name: name, Parts: a2a.ContentParts{partOf(event)}}
	if err := t.gather(artifact, len(event.Chunk.Data)); err != nil {
		return nil, err
	}
	port, _ := door.PortNamed(event.Schema.Outputs, event.Port)
	update := &a2a.TaskArtifactUpdateEvent{TaskID: t.ID, ContextID: t.ContextID, Artifact: artifact, Append: t.begun[name], LastChunk: port.Unary}
	t.begun[name] = true
	t.replies = t.replies || name == replyArtifact && event.Chunk.Type == partType
	return update, nil
}

func (t *task) gather(artifact *a2a.Artifact, size int) error {
	if _, isRaw := artifact.Parts[0].Content.(a2a.Raw); isRaw {
		size = base64.StdEncoding.EncodedLen(size)
	}
	t.size += int64(size + partCost)
	switch {
	case t.gathering == noArtifacts:
		return nil
	case t.gathering == firstArtifacts && t.size > min(firstBytes, t.x.core.Limits.Result):
		return errFull
	case t.size > t.x.core.Limits.Result:
		return t.x.tooLarge(t.ID)
	}
	if err := t.tally.Add(answerCopies * (size + partCost)); err != nil {
		return err
	}
	if at := slices.IndexFunc(t.Artifacts, func(a *a2a.Artifact) bool { return a.ID == artifact.ID }); at >= 0 {
		t.Artifacts[at].Parts = append(t.Artifacts[at].Parts, artifact.Parts...)
	} else {
		t.Artifacts = append(t.Artifacts, artifact)
	}
	return nil
}

func (x *exchange) tooLarge(id a2a.TaskID) error {
	return mesh.Errorf(mesh.ResourceExhausted, "the artifacts are over the limit of %d bytes for one answer; read them as a stream, or at /calls/%s/events", x.core.Limits.Result, id)
}

func (t *task) finish(status error) {
	if status == nil {
		t.setState(a2a.TaskStateCompleted)
		return
	}
	state := a2a.TaskStateFailed
	if mesh.CodeOf(status) == mesh.Canceled {
		state = a2a.TaskStateCanceled
	}
	t.setState(state, a2a.NewTextPart(mesh.ErrorOf(status).Error()), a2a.NewDataPart(door.ProblemOf(status)))
}

func (t *task) setState(state a2a.TaskState, parts ...*a2a.Part) {
	t.Status = a2a.TaskStatus{State: state, Timestamp: new(time.Now())}
	if len(parts) > 0 {
		t.Status.Message = a2a.NewMessageForTask(a2a.MessageRoleAgent, t, parts...)
		t.identifyMessage()
	}
}

// identifyMessage gives the status message an id that every reader of the task works out alike.
func (t *task) identifyMessage() {
	t.Status.Message.ID = ""
	content, _ := json.Marshal(t.Status.Message) // its parts came from JSON
	t.Status.Message.ID = fmt.Sprintf("%.16x", sha256.Sum256(content))
}

func (t *task) update() a2a.Event {
	return &a2a.TaskStatusUpdateEvent{TaskID: t.ID, ContextID: t.ContextID, Status: t.Status}
}
