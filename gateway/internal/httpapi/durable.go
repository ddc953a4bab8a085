package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/stepjson"
	"github.com/actionmesh/actionmesh/internal/timetext"
	"github.com/actionmesh/actionmesh/mesh"
)

func (h api) submit(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	q, err := h.readRequest(w, r, caller, "retries", "backoff", "after", "at")
	if err != nil {
		return err
	}
	opts, err := submitOptions(q.query)
	if err != nil {
		return door.Refuse(mesh.InvalidArgument, "%v", err)
	}
	opts.Key = r.Header.Get("Idempotency-Key")
	if q.upload != nil {
		q.upload.body = evenPieces{q.upload.body} // a key compares values
	}
	a, stop, err := q.action(w, r)
	if err != nil {
		return err
	}
	defer stop()
	id, err := caller.SubmitWith(r.Context(), a, opts)
	if err != nil {
		return err
	}
	w.Header().Set(callIDHeader, id)
	w.Header().Set("Location", door.BaseURL(r)+"/calls/"+id)
	door.WriteJSON(w, http.StatusAccepted, startPayload{id, a.Name()})
	return nil
}

func submitOptions(query url.Values) (opts dispatcher.SubmitOptions, err error) {
	if opts.Retries, err = strconv.Atoi(cmp.Or(query.Get("retries"), "0")); err != nil {
		return opts, fmt.Errorf("the retries are %.40q; want a number", query.Get("retries"))
	}
	if opts.Backoff, err = timetext.Duration(cmp.Or(query.Get("backoff"), "0")); err != nil {
		return opts, fmt.Errorf("backoff: %w", err)
	}
	// In a query, the plus sign of an offset reads as a space.
	at := offsetAsSpace.ReplaceAllString(query.Get("at"), "$1+$2")
	opts.NotBefore, err = timetext.Start(query.Get("after"), at, nil)
	if timeout, _ := time.ParseDuration(query.Get("timeout")); timeout > 0 && opts.NotBefore.After(time.Now()) {
		opts.Deadline = opts.NotBefore.Add(timeout)
	}
	return opts, err
}

var offsetAsSpace = regexp.MustCompile(`(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$`)

func (h api) signalCall(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	body, err := h.core.ReadBody(w, r)
	if err != nil {
		return err
	}
	if len(body) == 0 {
		body = null
	}
	if err := caller.Signal(r.Context(), r.PathValue("id"), r.PathValue("name"), body); err != nil {
		return err
	}
	return callStatus(w, r, caller)
}

func callSteps(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	steps, err := caller.Steps(r.Context(), r.PathValue("id"))
	if err == nil {
		door.WriteJSON(w, http.StatusOK, object{"steps": stepjson.List(steps)})
	}
	return err
}

func listCalls(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	query, err := door.QueryOf(r, "state", "action", "parent", "needs_signal", "limit", "after")
	if err != nil {
		return err
	}
	filter := dispatcher.ListFilter{
		State: dispatcher.State(query.Get("state")), Action: query.Get("action"), Parent: query.Get("parent"), After: query.Get("after"),
	}
	if query.Has("needs_signal") {
		if filter.NeedsSignal, err = strconv.ParseBool(query.Get("needs_signal")); err != nil {
			return door.Refuse(mesh.InvalidArgument, "needs_signal is %.40q; want true or false", query.Get("needs_signal"))
		}
	}
	if query.Has("limit") {
		if filter.Limit, _ = strconv.Atoi(query.Get("limit")); filter.Limit < 1 || filter.Limit > limit.ListedCalls {
			return door.Refuse(mesh.InvalidArgument, "the limit is %.40q; want a number from 1 to %d", query.Get("limit"), limit.ListedCalls)
		}
	}
	statuses, err := caller.List(r.Context(), filter)
	if err != nil {
		return err
	}
	calls := make([]door.CallStatus, len(statuses))
	for i, status := range statuses {
		calls[i] = door.CallStatusOf(status)
	}
	page := object{"calls": calls}
	if next := filter.Next(statuses); next != "" {
		page["next"] = next
	}
	door.WriteJSON(w, http.StatusOK, page)
	return nil
}

func callStatus(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	return writeStatus(w, r, caller.Find)
}

func cancelCall(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	return writeStatus(w, r, caller.CancelAny)
}

func writeStatus(w http.ResponseWriter, r *http.Request, get func(context.Context, string) (dispatcher.Status, error)) error {
	status, err := get(r.Context(), r.PathValue("id"))
	if err == nil {
		door.WriteJSON(w, http.StatusOK, door.CallStatusOf(status))
	}
	return err
}

func callEvents(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	query, err := door.QueryOf(r, "after", door.TokenKey)
	if err != nil {
		return err
	}
	// A browser that reconnects keeps the URL, and adds the header.
	from, err := dispatcher.ParseCursor(cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("after")))
	if err != nil {
		return err
	}
	status, err := caller.Status(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	var summary *door.Result
	if from == (dispatcher.Cursor{}) {
		summary = caller.NewResult(r.Context(), nil)
	}
	ctx, leave := context.WithCancel(r.Context())
	defer leave()
	events := startEvents(w, status.ID, status.Action, summary, leave)
	finished, err := caller.Relay(ctx, status.ID, from, door.Passing(ctx, 1, events.add))
	if finished && err == nil && from != (dispatcher.Cursor{}) { // an output may have failed before the cursor
		finished, err = caller.History(ctx, status.ID, func(dispatcher.Event) error { return nil })
	}
	if finished {
		events.finish(err)
	} else {
		events.detach(err)
	}
	return nil
}

// callResult waits for a durable call, and answers as invoke would have.
func callResult(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	query, err := door.QueryOf(r, "download")
	if err != nil {
		return err
	}
	id := r.PathValue("id")
	follow := func(sink door.Sink) error {
		_, err := caller.Follow(r.Context(), id, dispatcher.Cursor{}, sink)
		return err
	}
	if !query.Has("download") {
		result := caller.NewResult(r.Context(), nil)
		return writeResult(w, id, result, follow(result.Add))
	}
	raw, err := newDownload(w, r, caller, query.Get("download"), nil)
	if err != nil {
		return err
	}
	return raw.finish(follow(door.Passing(r.Context(), 1, raw.add)))
}
