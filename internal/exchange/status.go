package exchange

import (
	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// StatusOf returns the wire form of err.
func StatusOf(err error) wire.Status {
	if err == nil {
		return wire.Status{}
	}
	e := backstage.Portable(err)
	return wire.Status{Code: int(e.Code), Message: e.Message, NotStarted: e.NotStarted, Details: e.Details}
}

// ErrorOf is the inverse of StatusOf.
func ErrorOf(status wire.Status) error {
	if status.Code == 0 {
		return nil
	}
	return failure(status)
}

// failure is ErrorOf for a status that cannot be success.
func failure(status wire.Status) *mesh.Error {
	e := &mesh.Error{Code: mesh.Unknown, Message: status.Message, NotStarted: status.NotStarted, Details: status.Details}
	if status.Code > 0 && status.Code <= int(mesh.Unauthenticated) {
		e.Code = mesh.Code(status.Code)
	}
	return e
}
