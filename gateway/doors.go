package gateway

import (
	"github.com/actionmesh/actionmesh/gateway/internal/door"
)

// doors are the protocols that a gateway speaks, one line each.
var doors = []door.Mount{}
