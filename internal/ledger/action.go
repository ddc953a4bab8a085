package ledger

import "github.com/actionmesh/actionmesh/mesh"

// An Answer has sequences alone, which say nothing to a caller that cannot read the store.
type Answer struct {
	Sequences []uint64 `json:"sequences"`
	// Building says that the table is not complete yet, so that the caller must ask again.
	Building bool `json:"building,omitempty"`
}

// A Request names the stream that its sequences are to be of.
type Request struct {
	Store string `json:"store"`
	Query Query  `json:"query"`
}

// A Response is the output of [PageAction].
type Response struct {
	Page Answer `json:"page"`
}

// PageAction is [Table.Page], as the discovery service offers it.
var PageAction = mesh.Define[Request, Response]("__ledger",
	mesh.WithDescription("Finds a page of durable calls in the store."), mesh.Idempotent(), mesh.ReadOnly(), mesh.InternalOnly())
