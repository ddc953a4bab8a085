package httpapi

import (
	"net/http"
	"strings"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
)

// invoke runs a live call, which ends when the client leaves.
func (h api) invoke(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	q, err := h.readRequest(w, r, caller, "download", "wait")
	if err != nil {
		return err
	}
	var raw *download
	if q.query.Has("download") {
		if raw, err = newDownload(w, r, caller, q.query.Get("download"), q.entry.Schema); err != nil {
			return err
		}
	}
	a, stop, err := q.action(w, r)
	if err != nil {
		return err
	}
	defer stop()
	w.Header().Set(callIDHeader, a.ID())
	switch {
	case raw != nil:
		raw.discardOthers(a)
		return raw.finish(caller.Run(r.Context(), a, door.Passing(r.Context(), 1, raw.add)))
	case wantsEvents(r):
		events := startEvents(w, a.ID(), a.Name(), caller.NewResult(r.Context(), a.Schema()), a.Cancel)
		events.finish(caller.Run(r.Context(), a, door.Passing(r.Context(), 1, events.add)))
		return nil
	}
	door.DiscardUnmapped(a)
	result := caller.NewResult(r.Context(), a.Schema())
	return writeResult(w, a.ID(), result, caller.Run(r.Context(), a, result.Add))
}

func wantsEvents(r *http.Request) bool {
	return strings.Contains(strings.ToLower(strings.Join(r.Header.Values("Accept"), ",")), door.EventStreamType)
}

// writeResult answers with the result of a call that has ended with status.
func writeResult(w http.ResponseWriter, id string, result *door.Result, status error) error {
	if status == nil {
		door.WritePieces(w, http.StatusOK, result.Answer(id))
	}
	return status
}
