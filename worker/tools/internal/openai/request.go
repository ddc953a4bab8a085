package openai

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/model"
	"github.com/actionmesh/actionmesh/internal/run"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/child"
)

const (
	healthTimeout = 5 * time.Second
	// lastRead is how long the end of a body may take after all that matters has come.
	// Reading it keeps the connection for the next call.
	lastRead = 50 * time.Millisecond
)

// A request is the members of a JSON body.
type request map[string]json.RawMessage

// readRequest begins a request with the call's options and one of its inputs.
func (s *Server) readRequest(ctx context.Context, a *mesh.Action, input string) (request, error) {
	value, err := child.OneJSON(ctx, a, input)
	if err != nil {
		return nil, err
	}
	options, err := child.OneJSON(ctx, a, model.Options)
	if err != nil {
		return nil, err
	}
	r := request{}
	if options != nil && (json.Unmarshal(options, &r) != nil || r == nil) {
		return nil, mesh.Errorf(mesh.InvalidArgument, "the options must be a JSON object")
	}
	r.drop(input, "model", "stream", "stream_options")
	r[input] = value
	r.set("model", s.OpenAI.Model)
	return r, nil
}

// drop ignores letter case, as some servers do. An option must not choose another model.
func (r request) drop(names ...string) {
	maps.DeleteFunc(r, func(key string, _ json.RawMessage) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(key, name) })
	})
}

func (r request) set(name string, value any) {
	r[name], _ = json.Marshal(value) // it is made of strings, numbers and valid JSON
}

// post returns the body of a successful answer. Closing that, or the end of ctx, hangs
// up, which is how a server learns that it can stop.
func (s *Server) post(ctx context.Context, path string, r request) (*body, error) {
	data, err := json.Marshal(r)
	if err != nil {
		return nil, mesh.Errorf(mesh.InvalidArgument, "an input is not JSON: %v", err)
	}
	b := s.newBody(ctx)
	post, _ := http.NewRequestWithContext(b.ctx, http.MethodPost, s.remote.URL.JoinPath(path).String(), bytes.NewReader(data)) // Load has parsed the URL
	post.Header.Set("Content-Type", "application/json")
	if s.Idempotent {
		// This sends no header. It repeats a request that meets a kept connection as the server closes it.
		post.Header["Idempotency-Key"] = nil
	}
	response, err := s.remote.RoundTrip(post) //nolint:bodyclose // b closes it
	if err != nil {
		defer b.Close()
		return nil, b.lost(err)
	}
	b.from = response.Body
	if response.StatusCode != http.StatusOK {
		defer b.Close()
		text, _ := io.ReadAll(io.LimitReader(b, errorBytes)) // the status is enough
		return nil, s.refusal(response.StatusCode, response.Header, text)
	}
	return b, nil
}

// A body is an answer whose server must not fall silent. The time in which nobody reads
// it does not count.
type body struct {
	server   *Server
	ctx      context.Context
	hangUp   context.CancelCauseFunc
	watchdog *time.Timer
	from     io.ReadCloser
}

func (s *Server) newBody(ctx context.Context) *body {
	b := &body{server: s, from: http.NoBody}
	b.ctx, b.hangUp = context.WithCancelCause(ctx)
	b.watchdog = time.AfterFunc(s.OpenAI.Silence, func() {
		b.hangUp(mesh.Errorf(mesh.Unavailable, "the server of %q has sent nothing for %v", s.Name, s.OpenAI.Silence))
	})
	return b
}

func (b *body) Read(into []byte) (int, error) {
	b.watchdog.Reset(b.server.OpenAI.Silence)
	count, err := b.from.Read(into)
	b.watchdog.Stop()
	if err != nil && err != io.EOF {
		err = b.lost(err)
	}
	return count, err
}

// lost words an error of the connection.
func (b *body) lost(err error) error {
	if b.ctx.Err() != nil {
		return context.Cause(b.ctx)
	}
	return mesh.Errorf(mesh.Unavailable, "the connection to the server of %q has failed: %v", b.server.Name, err)
}

// skipRest is for an answer that is complete.
func (b *body) skipRest() {
	b.watchdog.Reset(lastRead)
	_, _ = io.Copy(io.Discard, b.from)
}

func (b *body) Close() {
	b.watchdog.Stop()
	b.hangUp(nil)
	_ = b.from.Close()
}

// Health returns nil if the server can take calls, and otherwise why not.
func (s *Server) Health(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	get, _ := http.NewRequestWithContext(ctx, http.MethodGet, s.health.String(), nil) // Load has parsed the URL
	response, err := s.remote.RoundTrip(get)
	if err != nil {
		return mesh.Errorf(mesh.Unavailable, "the server of %q does not answer: %v", s.Name, err)
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, errorBytes))
	if status := response.StatusCode; status/100 != 2 && status != http.StatusTooManyRequests {
		return mesh.Errorf(mesh.Unavailable, "the server of %q answers %s with the status %d", s.Name, get.URL.Path, status)
	}
	return nil
}

// movable lets a call that has lost its server go on at another worker.
func movable(handler mesh.Handler) mesh.Handler {
	return func(ctx context.Context, a *mesh.Action) error {
		err := handler(ctx, a)
		if mesh.CodeOf(err) != mesh.Unavailable || errors.Is(err, errCannotResume) {
			return err
		}
		// Without a bound, a request that kills servers would go round the pool for ever.
		if mover, ok := backstage.Owner(a).(run.Mover); ok && a.Attempt() < limit.Attempts {
			mover.MoveIfUnhealthy(ctx, err)
		}
		return err
	}
}
