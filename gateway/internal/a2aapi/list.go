package a2aapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/limit"
)

const defaultPage = 50

// placeOf orders tasks as text, by their last change. It is the page token.
func placeOf(status dispatcher.Status) string {
	return fmt.Sprintf("%019d-%s", status.Updated.UnixNano(), status.ID)
}

func (x *exchange) ListTasks(_ context.Context, request *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	page, err := x.list(x.request.Context(), request)
	return page, protocolError(err)
}

func (x *exchange) list(ctx context.Context, request *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	size := cmp.Or(request.PageSize, defaultPage)
	if size < 1 || size > limit.A2APage {
		return nil, refuse(a2a.ErrInvalidParams, "the pageSize is %d; want 1 to %d", size, limit.A2APage)
	} else if _, err := fmt.Sscanf(request.PageToken, "%19d-%s", new(int64), new(string)); err != nil && request.PageToken != "" {
		return nil, refuse(a2a.ErrInvalidParams, "the pageToken is not one that the gateway has given")
	} else if sent := x.sentStatus(); request.Status == a2a.TaskStateUnspecified && sent != "" && sent != "TASK_STATE_UNSPECIFIED" {
		return nil, refuse(a2a.ErrInvalidParams, "the status is %.40q; want a state such as %s", sent, a2a.TaskStateWorking)
	}
	statuses, err := x.selected(ctx, request)
	if err != nil {
		return nil, err
	}
	page := &a2a.ListTasksResponse{Tasks: []*a2a.Task{}, TotalSize: len(statuses), PageSize: size}
	if request.PageToken != "" {
		statuses = slices.DeleteFunc(statuses, func(s dispatcher.Status) bool { return placeOf(s) >= request.PageToken })
	}
	if len(statuses) > size {
		statuses, page.NextPageToken = statuses[:size], placeOf(statuses[size-1])
	}
	var gathered int64
	for _, status := range statuses {
		t, err := x.listed(ctx, status, request.IncludeArtifacts)
		if err != nil {
			return nil, err
		}
		gathered += t.size
		if request.IncludeArtifacts && gathered > x.core.Limits.Result {
			return nil, x.tooLarge(t.ID)
		}
		page.Tasks = append(page.Tasks, t.Task)
	}
	return page, nil
}

// sentStatus returns the status filter as it was sent. The SDK reads an unknown one as none.
func (x *exchange) sentStatus() string {
	if x.request.Method == http.MethodGet {
		return x.request.URL.Query().Get("status")
	}
	return gjson.GetBytes(x.body, "params.status").String()
}

// selected returns the calls that the request selects, the last to change first.
func (x *exchange) selected(ctx context.Context, request *a2a.ListTasksRequest) (selected []dispatcher.Status, _ error) {
	statuses, err := x.caller.List(ctx, dispatcher.ListFilter{Limit: limit.A2AListed})
	if err != nil {
		return nil, err
	}
	entries, err := x.caller.Entries(ctx)
	if err != nil {
		return nil, err
	}
	served := map[string]bool{}
	for _, entry := range entries {
		served[entry.Schema.Name] = x.serves(entry.Schema)
	}
	for _, status := range statuses {
		if after := request.StatusTimestampAfter; x.agent != "" && !served[status.Action] || after != nil && status.Updated.Before(*after) ||
			request.ContextID != "" && request.ContextID != cmp.Or(status.Group, status.ID) {
			continue
		}
		if request.Status != a2a.TaskStateUnspecified {
			if t, err := x.listed(ctx, status, false); err != nil {
				return nil, err
			} else if t.Status.State != request.Status {
				continue
			}
		}
		selected = append(selected, status)
	}
	slices.SortFunc(selected, func(a, b dispatcher.Status) int { return cmp.Compare(placeOf(b), placeOf(a)) })
	return selected, nil
}

// listed reads a task's log only for its artifacts, or to see if it waits for an answer.
func (x *exchange) listed(ctx context.Context, status dispatcher.Status, withArtifacts bool) (*task, error) {
	if withArtifacts {
		return x.load(ctx, status, allArtifacts)
	}
	if status.State == dispatcher.Running {
		if entry, _ := x.caller.Lookup(ctx, status.Action); entry != nil && asks(entry.Schema) {
			return x.load(ctx, status, noArtifacts)
		}
	}
	t := x.newTask(status)
	t.Status.Message = nil // a list has only the code of an error
	return t, nil
}
