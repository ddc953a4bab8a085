package httpapi

import "github.com/actionmesh/actionmesh/gateway/internal/door"

// The handlers that the console serves to operators too. Their path has an {id}.
var CallEvents, CallSteps, CancelCall door.Handler = callEvents, callSteps, cancelCall

// SignalCall is another, whose path also has a {name}.
func SignalCall(core *door.Core) door.Handler { return api{core}.signalCall }
