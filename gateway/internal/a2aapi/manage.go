package a2aapi

import (
	"context"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/actionmesh/actionmesh/dispatcher"
)

func (x *exchange) GetTask(_ context.Context, request *a2a.GetTaskRequest) (*a2a.Task, error) {
	ctx := x.request.Context()
	status, err := x.status(ctx, request.ID)
	if err != nil {
		return nil, protocolError(err)
	}
	t, err := x.load(ctx, status, allArtifacts)
	return t.Task, protocolError(err)
}

func (x *exchange) CancelTask(_ context.Context, request *a2a.CancelTaskRequest) (*a2a.Task, error) {
	ctx := x.request.Context()
	status, err := x.status(ctx, request.ID)
	if err == nil {
		status, err = x.caller.Cancel(ctx, status.ID)
	}
	if err != nil {
		return nil, protocolError(err)
	} else if status.State != dispatcher.Cancelled {
		return nil, refuse(a2a.ErrTaskNotCancelable, "task %s has finished", status.ID)
	}
	return x.newTask(status).Task, nil
}

// The gateway calls no address that a client gives it.

func (*exchange) CreateTaskPushConfig(context.Context, *a2a.PushConfig) (*a2a.PushConfig, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (*exchange) GetTaskPushConfig(context.Context, *a2a.GetTaskPushConfigRequest) (*a2a.PushConfig, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (*exchange) ListTaskPushConfigs(context.Context, *a2a.ListTaskPushConfigRequest) (*a2a.ListTaskPushConfigResponse, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (*exchange) DeleteTaskPushConfig(context.Context, *a2a.DeleteTaskPushConfigRequest) error {
	return a2a.ErrPushNotificationNotSupported
}
