package wire

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/actionmesh/actionmesh/internal/naming"
)

// QueueGroup is the group in which workers subscribe to dispatch subjects.
const QueueGroup = "workers"

// A Namespace is the first token of every subject of one mesh. The names given
// to its methods must have passed [naming.Check].
type Namespace string

// Call carries offers to one worker of an action.
func (n Namespace) Call(action string) string { return string(n) + ".call." + action }

// Want carries wants to every worker of an action.
func (n Namespace) Want(action string) string { return string(n) + ".want." + action }

// Peer carries core frames from one peer to another.
func (n Namespace) Peer(to, from string) string { return string(n) + ".peer." + to + "." + from }

// Port carries the batches of a link into a peer's mailbox.
func (n Namespace) Port(home, to, from string) string {
	return string(n) + ".port." + home + "." + to + "." + from
}

// Announce carries workers' announcements.
func (n Namespace) Announce() string { return string(n) + ".announce" }

// Survey asks every worker to announce itself now.
func (n Namespace) Survey() string { return string(n) + ".survey" }

// Demand carries callers' counts of their waiting calls.
func (n Namespace) Demand() string { return string(n) + ".demand" }

// Inspect asks every peer about its calls.
func (n Namespace) Inspect() string { return string(n) + ".inspect" }

// Inspected begins the reply subjects of such a question.
func (n Namespace) Inspected() string { return string(n) + ".inspected." }

// Job begins the subjects that store the durable calls of a job home.
func (n Namespace) Job(home string) string { return string(n) + ".job." + home + "." }

// Routes stores the routes of a job home.
func (n Namespace) Routes(home string) string { return string(n) + ".routes." + home }

// Schemas begins the subjects that store the schemas which gateways remember.
func (n Namespace) Schemas(home string) string { return string(n) + ".schemas." + home + "." }

// History begins the subjects that store how the calls of a job home have ended.
func (n Namespace) History(home string) string { return string(n) + ".history." + home + "." }

// Wake tells readers that the log of a durable call has grown.
func (n Namespace) Wake(id string) string { return string(n) + ".wake." + id }

// Control reaches the worker that runs a durable call.
func (n Namespace) Control(id string) string { return string(n) + ".control." + id }

// Queues tells workers that an action may have got its queue.
func (n Namespace) Queues() string { return string(n) + ".queues" }

// Invoke carries a plain request for a tool to one gateway.
func (n Namespace) Invoke(tool string) string { return string(n) + ".invoke." + tool }

// Tools asks one gateway for its tools.
func (n Namespace) Tools() string { return string(n) + ".tools" }

// Abandon tells every gateway that an MCP client has cancelled a request.
func (n Namespace) Abandon() string { return string(n) + ".abandon" }

// Stream is the name of the stream that holds a home's mailboxes.
func (n Namespace) Stream(home string) string { return string(n) + "_port_" + home }

// WorkerID is the peer's id for its first worker, and "id.N" for later ones.
func WorkerID(peer string, number int64) string {
	if number == 1 {
		return peer
	}
	return peer + "." + strconv.FormatInt(number, 10)
}

// ParseWorkerID is the inverse of [WorkerID].
func ParseWorkerID(id string) (peer string, number int64, err error) {
	peer, suffix, numbered := strings.Cut(id, ".")
	if !numbered {
		return peer, 1, naming.Check("worker id", peer)
	}
	number, err = strconv.ParseInt(suffix, 10, 64)
	if err != nil || number < 2 {
		return "", 0, fmt.Errorf("%.140q is not a worker id", id)
	}
	return peer, number, naming.Check("worker id", peer)
}
