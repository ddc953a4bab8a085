// Package mesh is the model of actionmesh: actions with typed, streaming
// ports, which run in this process or on a pool of workers with the same
// calling code. It knows nothing of NATS.
//
// Most programs need only the typed layer. [Define] derives a [Contract] from
// two Go types, [Contract.Bind] gives it a handler for a [Registry], and
// [Contract.Invoke] calls it through any [Executor]. Streams are [Reader] and
// [Writer] fields of the input type.
//
// Below it lies the untyped layer, for code that learns of actions at run time:
// a [Schema] describes an [Action], whose ports are [Node] streams of [Chunk]
// values, and a [Handler] serves it.
//
// Every stream ends with exactly what was written or with an error, and every
// error has a [Code] and says whether work may have started ([NotStarted]).
package mesh
