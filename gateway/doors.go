package gateway

import (
	"github.com/actionmesh/actionmesh/gateway/internal/a11"
	"github.com/actionmesh/actionmesh/gateway/internal/a2aapi"
	"github.com/actionmesh/actionmesh/gateway/internal/console"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/gateway/internal/httpapi"
	"github.com/actionmesh/actionmesh/gateway/internal/mcpapi"
	"github.com/actionmesh/actionmesh/gateway/internal/natsapi"
	"github.com/actionmesh/actionmesh/gateway/internal/openaiapi"
	"github.com/actionmesh/actionmesh/gateway/internal/wsapi"
)

// doors are the protocols that a gateway speaks, one line each.
var doors = []door.Mount{
	httpapi.Mount,
	a2aapi.Mount,
	a11.Mount,
	console.Mount,
	mcpapi.Mount,
	natsapi.Mount,
	openaiapi.Mount,
	wsapi.Mount,
}
