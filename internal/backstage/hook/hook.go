// Package hook is where public packages leave their accessors for backstage and
// connection. Those import the public packages for their types, so the public
// packages cannot import them in turn.
package hook

// Each is set when its package is initialised.
var Mesh, Transport any
