package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/actionmesh/actionmesh/internal/msgscan"
)

// AnnouncedActions is the most actions whose load one announcement gives.
const AnnouncedActions = 128

// announcementLimit holds AnnouncedActions of the longest names.
const announcementLimit = 48 << 10

// An Announcement is a worker's state, for discovery. It is a map on the wire.
type Announcement struct {
	Version int    `msgpack:"version"`
	Worker  string `msgpack:"worker"`
	Home    string `msgpack:"home"`
	// Fingerprint changes whenever the worker's schemas do.
	Fingerprint string `msgpack:"fingerprint"`
	Slots       int    `msgpack:"slots"`
	Running     int    `msgpack:"running"`
	// Load counts the running live calls of each action that has any.
	Load map[string]int `msgpack:"load,omitempty"`
	// Finished counts the calls of each action in the last fifth of a lease.
	Finished map[string]Tally `msgpack:"finished,omitempty"`
	Draining bool             `msgpack:"draining,omitempty"`
	Gone     bool             `msgpack:"gone,omitempty"`
	// LeaseMillis is how long the announcement holds.
	LeaseMillis int64 `msgpack:"lease_ms"`
	// JobHome names the store whose durable calls the worker takes, if any.
	JobHome string `msgpack:"job_home,omitempty"`
	// Unhealthy says why the worker takes no calls just now.
	Unhealthy string `msgpack:"unhealthy,omitempty"`
	Revision  int    `msgpack:"revision,omitempty"`
	// Direct is where it takes direct links, if anywhere.
	Direct string `msgpack:"direct,omitempty"`
}

// A Tally counts finished calls, and adds up their times.
type Tally struct {
	Calls  int   `msgpack:"calls" json:"calls"`
	Errors int   `msgpack:"errors" json:"errors"`
	Micros int64 `msgpack:"micros" json:"micros"`
}

// AnnouncementsPerLease is how often a worker announces itself unasked.
const AnnouncementsPerLease = 5

// Fingerprint names a worker's schemas by the bytes of its answer to
// "__list_actions__" for all ports.
func Fingerprint(document []byte) string {
	sum := sha256.Sum256(document)
	return hex.EncodeToString(sum[:16])
}

// Lease returns how long the announcement holds, within reason.
func (a *Announcement) Lease() time.Duration {
	return time.Duration(min(a.LeaseMillis, time.Hour.Milliseconds())) * time.Millisecond
}

// Encode returns the message for a.
func (a Announcement) Encode() []byte {
	a.Version = Version
	data, _ := msgpack.Marshal(&a) // all of its types can be encoded
	return data
}

// Read replaces a with the announcement in message.
func (a *Announcement) Read(message []byte) error {
	*a = Announcement{}
	if err := readMap(message, a); err != nil {
		return err
	}
	if _, _, err := ParseWorkerID(a.Worker); err != nil || a.Version != Version {
		return errors.New("not an announcement of this protocol version")
	}
	return nil
}

func readMap(message []byte, target any) error {
	if len(message) > announcementLimit {
		return errOversize
	}
	if _, err := msgscan.Size(message); err != nil {
		return err
	}
	return msgpack.Unmarshal(message, target)
}

// DemandInterval is how often a caller with waiting calls sends a Demand. One
// holds for three intervals.
const DemandInterval = time.Second

// A Demand counts the live calls that wait in one dispatcher, for discovery.
type Demand struct {
	Version int            `msgpack:"version"`
	Source  string         `msgpack:"source"`
	Waiting map[string]int `msgpack:"waiting"` // by action
	// Queues says more of those calls, for the longest ReportedQueues queues.
	Queues []Queue `msgpack:"queues,omitempty"`
}

// ReportedQueues is the most queues in one Demand.
const ReportedQueues = 24

// A Queue is the waiting calls of one action that are steered alike.
type Queue struct {
	Action   string `msgpack:"action"`
	Priority int    `msgpack:"priority"`
	// Tenant is empty for calls that have none, and OtherTenants for a shared queue.
	Tenant  string `msgpack:"tenant,omitempty"`
	Version string `msgpack:"version,omitempty"`
	Waiting int    `msgpack:"waiting"`
}

// OtherTenants stands for tenants that are not told apart.
const OtherTenants = "(others)"

// Encode returns the message for d.
func (d Demand) Encode() []byte {
	d.Version = Version
	data, _ := msgpack.Marshal(&d) // all of its types can be encoded
	return data
}

// Read replaces d with the demand in message.
func (d *Demand) Read(message []byte) error {
	*d = Demand{}
	err := readMap(message, d)
	if err == nil && d.Version != Version {
		return errors.New("not a demand of this protocol version")
	}
	return err
}
