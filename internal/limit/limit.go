// Package limit states every fixed limit of the mesh. docs/reference/limits.md lists
// them for users, and a test keeps the two in step.
package limit

import "time"

const (
	// Value is the largest single value on a port, in bytes.
	Value = 64 << 20
	// Ports is the most inputs and outputs that one action declares.
	Ports = 256
	// Name is the longest action, port, header or peer name, or call id.
	Name = 128
	// MediaType is the longest media type of a chunk.
	MediaType = 256
	// Headers bounds the names and values of a call's headers, added up. It
	// also bounds a chunk's attributes and an error's details.
	Headers = 128 << 10
	// Pairs is the most headers, attributes or details in one set.
	Pairs = 1024
	// ErrorMessage is the longest error message. Longer ones are cut, and say so.
	ErrorMessage = 1 << 20
	// Nesting is the most ancestors that a call can have.
	Nesting = 64
	// Children is the default for how many nested calls an action runs at once.
	Children = 64
	// Depth is the deepest nesting of arrays and maps in MessagePack.
	Depth = 200
	// Patterns bounds the regular expressions that select actions or tools.
	Patterns = 16 << 10
	// Replay is how much of a streaming input is kept for another attempt.
	Replay = 8 << 20
	// Attempts is how many workers may be lost under one idempotent call.
	Attempts = 3
	// Delivered is how much of a resumable live call's outputs its caller keeps. Once all
	// its calls keep a quarter of its memory for streams, DeliveredFloor is.
	Delivered      = 8 << 20
	DeliveredFloor = 64 << 10
	// Moves is how many workers may be lost under one resumable call that gets on in between.
	Moves = 16
	// StoredError is the longest error that is stored with a durable call.
	StoredError = 16 << 10
	// Retention is the default for how long durable calls are stored.
	Retention = 24 * time.Hour
	// HistoryBytes bounds the history of calls on the broker, and HistoryAge its records.
	HistoryBytes = 64 << 20
	HistoryAge   = 24 * time.Hour
	// HistoryPending is how many records of one stream a peer holds until they are stored.
	HistoryPending = 16384
	// HistoryMessage is the longest error message in a record.
	HistoryMessage = 512
	// Retries is the most retries of a durable call. Backoff is the default wait before
	// the first, which doubles up to LongestBackoff.
	Retries        = 1000
	Backoff        = time.Second
	LongestBackoff = time.Hour
	// Steps is the most steps of one call. StepResult bounds the JSON of one step's
	// result, and StepResults that of all.
	Steps       = 10_000
	StepResult  = 4 << 20
	StepResults = 48 << 20
	// Waits is the most signals that one call waits for at a time. Signal bounds the JSON
	// of one, and also the prompt and the schema of a wait together.
	Waits  = 64
	Signal = 32 << 10
	// InlineInputs bounds the inputs that are stored with a request, and those of a schedule.
	InlineInputs = 16 << 10
	// CatchUp is the default for how late a schedule's tick may still be made.
	CatchUp = time.Hour
	// Waiting is the default for how many calls wait in one dispatcher.
	Waiting = 65536
	// Slots is the default for how many calls a worker runs at once.
	Slots = 256
	// SteeringKey is the longest tenant, affinity key or pinned version, in bytes.
	SteeringKey = 512
	// Weight is the highest weight of a tenant.
	Weight = 1000
	// Tenants is how many tenants have a queue of their own in one caller, for one
	// action. Further ones share a queue, in which they take turns.
	Tenants = 32
	// TenantQueues is how many queues the tenants of durable calls are hashed into.
	TenantQueues = 32
	// RouteVersions is the most versions in one route.
	RouteVersions = 16
	// AffinityWait is the default for the longest wait for a key's own worker.
	AffinityWait = 2 * time.Second
	// Parked and ParkedBytes bound the calls that wait in a policy with no slot, on one
	// worker, and their inputs. Further ones keep their slots.
	Parked      = 16384
	ParkedBytes = 64 << 20
	// ObjectPath is the longest path of a stored file. In base64 it is part of a
	// subject, and a broker closes a connection that sends one of 4 KiB.
	ObjectPath = 2048
	// MinPayload is the smallest max_payload of a broker that works.
	MinPayload = 64000
	// StreamBytes is the default size of a home's stream.
	StreamBytes = 512 << 20

	// BufferBytes and BufferChunks are how far a writer runs ahead of its
	// reader within a process, and the first credit window between processes.
	BufferBytes  = 256 << 10
	BufferChunks = 4096
	// WindowBytes is the size to which a credit window can grow.
	WindowBytes = 8 << 20
	// StreamMemory is the default for how much a connection holds of values that
	// have arrived and are not yet read.
	StreamMemory = 256 << 20
	// ProcessMemory is the default for what a server of the command stays under.
	ProcessMemory = 512 << 20
	// SocketBatch is the largest batch of frames between an SDK and the engine.
	SocketBatch = 4 << 20
	// LogBytes is how much unread log a call holds before it drops records.
	LogBytes = 4 << 20

	// GatewayBody and GatewayResult are the defaults for the largest JSON request
	// that a gateway reads, and the largest JSON result that it gathers.
	GatewayBody   = 16 << 20
	GatewayResult = 16 << 20
	// GatewayValues is the most values in the arrays of one request's streaming inputs.
	GatewayValues = 500_000
	// GatewayDecoded is the most JSON values within one value that a gateway decodes
	// to check it. A larger one is left for its worker to check.
	GatewayDecoded = 20_000
	// GatewayEnvelope and GatewayEnvelopeValues bound an MCP or A2A request without
	// its arguments, in bytes and in JSON values.
	GatewayEnvelope       = 1 << 20
	GatewayEnvelopeValues = 20_000
	// GatewayMemory is the default for what a gateway holds for all its clients, and
	// GatewaySmall what each request may hold beside it, of input and of output.
	GatewayMemory = 192 << 20
	GatewaySmall  = 32 << 10
	// GatewayMemoryWait is how long a request waits for room in a queue that stands
	// still, and GatewayStall how long a client that holds memory may stall meanwhile.
	GatewayMemoryWait = 30 * time.Second
	GatewayStall      = 5 * time.Second
	// GatewayHeaders bounds the unfinished headers of all connections together.
	GatewayHeaders = 16 << 20
	// KeysPause is the least time between fetches of a JWK Set.
	KeysPause = 2 * time.Second
	// GatewayRequests is the default for how many requests a gateway has open.
	GatewayRequests = 1024
	// GatewayConnections is how many connections the command takes for each of
	// those, which leaves room for idle ones and health probes.
	GatewayConnections = 4
	// GatewayIdle is the default for how long a gateway's client may be idle.
	GatewayIdle = 5 * time.Minute
	// ListedCalls is the most durable calls in one answer of a gateway.
	ListedCalls = 1000
	// ToolLog is how much of a call's log an MCP result repeats.
	ToolLog = 64 << 10
	// TaskWait and MaxTaskWait are the default and the longest time for which an
	// MCP client waits for a background tool in one request.
	TaskWait    = 20 * time.Second
	MaxTaskWait = 5 * time.Minute
	// RequestTimeout is the default deadline of a plain NATS request.
	RequestTimeout = 30 * time.Second

	// A2AListed is how many of a caller's latest tasks can be listed, and A2APage
	// how many at a time.
	A2AListed = 10000
	A2APage   = 100

	// A11Calls is how many calls one A11 connection has open, and A11Contexts how
	// many identities.
	A11Calls    = 256
	A11Contexts = 128
	// A11Input is how much unread input one A11 connection holds, and A11Stall how
	// long it then waits for a handler to read.
	A11Input = 64 << 20
	A11Stall = 5 * time.Second
	// A11EarlyNodes is how many nodes can have input before their call has come.
	A11EarlyNodes = 1024

	// ModelRequestMembers bounds the members of a request to a model. The API has some fifty.
	ModelRequestMembers = 1024

	// Series is how many series one metric of the command has. The demand takes
	// four for each action.
	Series = 20000

	// Lease is the default for how long a peer may be silent.
	Lease = 10 * time.Second
	// Grace is how long a cancelled handler can still write.
	Grace = 500 * time.Millisecond
)
