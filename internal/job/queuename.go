package job

import (
	"fmt"
	"strings"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/steer"
)

// A Queue holds the tickets of an action's calls that are steered alike. Its name is
// that of its consumer, and a token of its tickets' subjects.
//
// The queue of calls that are not steered has the action's name. Any other has a
// name that no action can have, so that a worker which knows nothing of steering
// never reads it. Likewise, calls in format 2 have queues of their own.
type Queue struct {
	Action           string
	Priority, Weight int
	// Tenants numbers the tenants' hash from 1, or is 0 for calls that have none.
	Tenants int
	// Version is the hash of the version that its calls are pinned to, or 0.
	Version uint32
	// Extended says that its calls are in format 2.
	Extended bool
}

const steeredFormat, extendedSuffix = "p%d-t%d-w%d-v%x", "-f2"

// VersionHash returns the Version of a queue whose calls are pinned to version.
func VersionHash(version string) uint32 {
	if version == "" {
		return 0
	}
	return uint32(steer.Hash(version)) | 1
}

func queueOf(action string, steering steer.Options) Queue {
	q := Queue{Action: action, Priority: steering.Level(), Weight: 1, Version: VersionHash(steering.Version)}
	if steering.Tenant != "" {
		q.Tenants, q.Weight = int(steer.Hash(steering.Tenant)%limit.TenantQueues)+1, steering.Parts()
	}
	return q
}

// Name returns the queue's name.
func (q Queue) Name() string {
	if q == queueOf(q.Action, steer.Options{}) {
		return q.Action
	}
	name := q.Action + "~" + fmt.Sprintf(steeredFormat, q.Priority, q.Tenants, q.Weight, q.Version)
	if q.Extended {
		return name + extendedSuffix
	}
	return name
}

// ParseQueue is the inverse of [Queue.Name]. It reports whether it knows the name's form.
func ParseQueue(name string) (Queue, bool) {
	action, steered, _ := strings.Cut(name, "~")
	q := queueOf(action, steer.Options{})
	steered, q.Extended = strings.CutSuffix(steered, extendedSuffix)
	_, _ = fmt.Sscanf(steered, steeredFormat, &q.Priority, &q.Tenants, &q.Weight, &q.Version)
	return q, q.Name() == name
}

// Share returns the standing of the queue's calls, whose tenants count as one.
func (q Queue) Share() steer.Share {
	share := steer.Share{Priority: q.Priority, Weight: q.Weight}
	if q.Tenants > 0 {
		share.Tenant = fmt.Sprintf("(queue %d, weight %d)", q.Tenants, q.Weight)
	}
	return share
}
