package agent

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/mesh"
)

// Asking is a tool's opt-in to [Workspace.Ask]: embed it in the input type.
// It adds two ports, so any caller that streams both ways can answer. A Go caller
// sets it with [Answering]. Left unset, it denies every request at once.
type Asking struct {
	GrantRequests mesh.Writer[Request] `json:"grant_requests" jsonschema:"Requests for a wider grant."`
	GrantAnswers  mesh.Reader[Answer]  `json:"grant_answers" jsonschema:"An answer to each request for a wider grant."`
}

func (a Asking) asking() Asking { return a }

// A Request asks the caller for a wider grant.
type Request struct {
	// ID counts the requests of a call from 1.
	ID    int    `json:"id"`
	Agent string `json:"agent"`
	// Bucket is that of the call's grant, or empty if it has none yet.
	Bucket string `json:"bucket,omitempty"`
	// Reason is the tool's own text, for whoever decides.
	Reason string `json:"reason"`
	// Expires is when the tool stops waiting for the answer.
	Expires time.Time `json:"expires"`
	Access
}

// An Answer grants or denies a [Request].
type Answer struct {
	// ID is that of the request.
	ID int `json:"id"`
	// Grant is the result of [Grant.Sign]. If it is empty, the request is denied.
	Grant string `json:"grant,omitempty"`
	// Denial says why.
	Denial string `json:"denial,omitempty"`
}

// Answering returns the ports for one call, whose requests go to decide, one at a
// time. It returns the result of [Grant.Sign], or an error to deny the request.
func Answering(decide func(context.Context, Request) (signedGrant string, denial error)) Asking {
	answers, answer := mesh.Pipe[Answer]()
	return Asking{GrantAnswers: answers, GrantRequests: mesh.Each(func(ctx context.Context, request Request) error {
		decided := Answer{ID: request.ID}
		if signed, err := decide(ctx, request); err != nil {
			decided.Denial = mesh.ErrorOf(err).Message
		} else {
			decided.Grant = signed
		}
		_ = answer.Put(ctx, decided) // fails only once the call is over, and that has its own status
		return nil
	})}
}

// Ask makes sure that the call has the wanted access. If its grants do not cover
// that yet, it sends the caller a [Request] and waits for the [Answer].
//
// A denial, or a grant that still falls short, is PERMISSION_DENIED, and no answer
// in time is DEADLINE_EXCEEDED; the tool can carry on after either. For a tool
// whose input does not embed [Asking], Ask is always FAILED_PRECONDITION.
func (w *Workspace) Ask(ctx context.Context, reason string, wanted Access) error {
	asker := w.asker.Load()
	switch err := cmp.Or(w.optedIn(), checkPatterns(wanted.Read, wanted.Write)); {
	case err != nil:
		return err
	case asker == nil:
		return mesh.Errorf(mesh.FailedPrecondition, "this tool of agent %q cannot ask for a wider grant; embed agent.Asking in its input", w.agent)
	case strings.TrimSpace(reason) == "":
		return mesh.Errorf(mesh.InvalidArgument, "a request for a wider grant needs a reason")
	}
	select {
	case asker.turn <- struct{}{}:
		defer func() { <-asker.turn }()
	case <-ctx.Done():
		return backstage.ContextError(ctx)
	}
	return w.widen(ctx, asker, Request{Agent: w.agent, Reason: reason, Access: wanted})
}

func (w *Workspace) widen(ctx context.Context, asker *asker, request Request) error {
	reach := w.reach()
	if request.Bucket = reach.Bucket; reach.lacks(request.Access) == "" {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, w.config.AnswerTimeout,
		mesh.Errorf(mesh.DeadlineExceeded, "the caller did not answer the request for a wider grant in %v", w.config.AnswerTimeout))
	defer cancel()
	deadline, _ := ctx.Deadline()
	request.Expires = deadline.UTC()
	answer, err := asker.exchange(ctx, request)
	if err != nil {
		return err
	}
	if answer.Grant == "" {
		return mesh.Errorf(mesh.PermissionDenied, "the caller denied the request for a wider grant: %.400s", cmp.Or(answer.Denial, "no reason given"))
	}
	if err := w.add(answer.Grant); err != nil {
		return err
	}
	if missing := w.reach().lacks(request.Access); missing != "" {
		return mesh.Errorf(mesh.PermissionDenied, "the caller's answer does not let agent %q %s", w.agent, missing)
	}
	return nil
}

// lacks describes the first of wanted that g does not cover, or is empty.
func (g Grant) lacks(wanted Access) string {
	for _, use := range []right{reading, writing} {
		for _, pattern := range use.patterns(wanted) {
			if !covers(use.patterns(g.Access), pattern) || covers(g.Deny, pattern) {
				return use.verb + ` "` + pattern + `"`
			}
		}
	}
	return ""
}

// An asker holds the conversation of one call. Only who has the turn uses it.
type asker struct {
	turn    chan struct{}
	send    func(context.Context, Request) error
	answers func(context.Context) iter.Seq2[Answer, error]
	asked   int
	// ahead is an answer that came before its request, as those of a durable call do.
	ahead *Answer
}

func newAsker(ports Asking) *asker {
	return &asker{turn: make(chan struct{}, 1), send: ports.GrantRequests.Put, answers: ports.GrantAnswers.All}
}

// askerOf is newAsker for an untyped action. It is nil if that lacks the ports.
func askerOf(action *mesh.Action) *asker {
	const requests, answers = "grant_requests", "grant_answers"
	schema := action.Schema()
	if !slices.ContainsFunc(schema.Outputs, func(port mesh.Port) bool { return port.Name == requests }) ||
		!slices.ContainsFunc(schema.Inputs, func(port mesh.Port) bool { return port.Name == answers }) {
		return nil
	}
	a := &asker{turn: make(chan struct{}, 1)}
	a.send = func(ctx context.Context, request Request) error {
		chunk, err := mesh.Encode(mesh.TypeJSON, request)
		if err != nil {
			return err
		}
		return action.Output(requests).Put(ctx, chunk)
	}
	a.answers = func(ctx context.Context) iter.Seq2[Answer, error] {
		return func(yield func(Answer, error) bool) {
			for chunk, err := range action.Input(answers).All(ctx) {
				var answer Answer
				if err == nil {
					err = chunk.Decode(&answer)
				}
				if !yield(answer, err) {
					return
				}
			}
		}
	}
	return a
}

func (a *asker) exchange(ctx context.Context, request Request) (Answer, error) {
	a.asked++
	request.ID = a.asked
	if err := a.send(ctx, request); err != nil {
		return Answer{}, err
	}
	if a.ahead == nil || a.ahead.ID < request.ID {
		a.ahead = nil
		for answer, err := range a.answers(ctx) {
			if err != nil {
				return Answer{}, err
			}
			if answer.ID >= request.ID { // others came too late for theirs
				a.ahead = &answer
				break
			}
		}
	}
	if a.ahead == nil || a.ahead.ID != request.ID {
		return Answer{Denial: "it gave no answer"}, nil
	}
	return *a.ahead, nil
}
