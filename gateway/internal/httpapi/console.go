package httpapi

import "github.com/actionmesh/actionmesh/gateway/internal/door"

// The handlers that the console serves to operators too. Their path has an {id}.
var CallEvents, CancelCall door.Handler = callEvents, cancelCall
