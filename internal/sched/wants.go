package sched

import (
	"time"

	"github.com/actionmesh/actionmesh/internal/steer"
)

// A want is a caller's standing request for claims. K identifies it.
type want[K comparable] struct {
	Request
	key K
	// waiting counts the caller's calls, and claims those that a permit is held for.
	waiting, claims int
	// since is when its oldest call began to wait.
	since   time.Duration
	account *account[K] // nil once it is dropped

	inAccount, inExpiry node[*want[K]]
	inAncestors         []node[*want[K]] // one for each of Ancestors
}

func newWant[K comparable](key K, r Request) *want[K] {
	if r.Kind == Builtin {
		r.Ancestors = nil // it borrows nothing
	}
	w := &want[K]{Request: r, key: key, inAncestors: make([]node[*want[K]], len(r.Ancestors))}
	w.inAccount.value = w
	w.inExpiry.value = w
	for i := range w.inAncestors {
		w.inAncestors[i].value = w
	}
	return w
}

// ready reports whether w could use another claim.
func (w *want[K]) ready() bool { return w.account != nil && w.claims < w.waiting }

// A class is the calls that compete for the same slots on equal terms.
type class struct {
	priority int
	kind     Kind
	// action is set if it has a cap. Its slots are then shared apart from the others,
	// so that the use of those does not count against a tenant's turn at these.
	action string
}

// A classQueue shares the slots that its class gets among tenants. The tenant that
// has had the least slot time for its weight goes next.
type classQueue[K comparable] struct {
	class
	accounts map[string]*account[K] // by tenant
	ready    minHeap[*account[K]]   // those with a ready want, by used
	// floor is what the account that last got a slot had used. An account that was
	// not waiting begins there, so that idleness earns no credit.
	floor time.Duration
	// standing counts its wants.
	standing int
	// served is the number of its last claim. The classes of a level take turns by it.
	served  int64
	inLevel node[*classQueue[K]]
}

// An account is one tenant in one class.
type account[K comparable] struct {
	queue *classQueue[K]
	// used is its slot time, divided by its weight.
	used     time.Duration
	standing int
	wants    minHeap[*want[K]] // the ready ones, the oldest first
	inQueue  node[*account[K]]
}

// A wantIndex finds the want that a permit should go to, without a scan: by
// priority, then class, then tenant, then age. A want is in the heaps of its account
// and of its ancestors exactly while it is ready, and no heap has an empty member.
type wantIndex[K comparable] struct {
	queues map[class]*classQueue[K]
	// levels holds the classes that have a ready want, but for the blocked ones.
	levels     [steer.Lowest + 1][kinds]minHeap[*classQueue[K]]
	byAncestor map[string]*minHeap[*want[K]]
	claims     int64
}

func newWantIndex[K comparable]() wantIndex[K] {
	return wantIndex[K]{queues: map[class]*classQueue[K]{}, byAncestor: map[string]*minHeap[*want[K]]{}}
}

// first returns the want that is next at a priority and of a kind, or nil.
func (x *wantIndex[K]) first(priority int, kind Kind) *want[K] {
	if level := x.levels[priority][kind]; len(level) > 0 {
		return level.first().ready.first().wants.first()
	}
	return nil
}

// oldestUnder returns the oldest ready want that has the ancestor, or nil.
func (x *wantIndex[K]) oldestUnder(ancestor string) *want[K] {
	if descendants := x.byAncestor[ancestor]; descendants != nil {
		return descendants.first()
	}
	return nil
}

func (q *classQueue[K]) accountOf(tenant string) *account[K] {
	a := q.accounts[tenant]
	if a == nil {
		a = &account[K]{queue: q, used: q.floor}
		a.inQueue.value = a
		q.accounts[tenant] = a
	}
	return a
}

// add makes w stand in a class.
func (x *wantIndex[K]) add(w *want[K], c class) {
	q := x.queues[c]
	if q == nil {
		q = &classQueue[K]{class: c, accounts: map[string]*account[K]{}}
		q.inLevel.value = q
		x.queues[c] = q
	}
	w.account = q.accountOf(w.Tenant)
	w.account.standing++
	q.standing++
}

// drop undoes add.
func (x *wantIndex[K]) drop(w *want[K]) {
	x.unlist(w)
	w.account.standing--
	w.account.queue.standing--
	w.account = nil
}

// update lists w if it is ready, and unlists it if not.
func (x *wantIndex[K]) update(w *want[K]) {
	if !w.ready() {
		x.unlist(w)
		return
	}
	a, q := w.account, w.account.queue
	a.wants.set(&w.inAccount, int64(w.since))
	if !a.inQueue.queued() {
		a.used = max(a.used, q.floor)
		q.ready.set(&a.inQueue, int64(a.used))
	}
	x.unblock(q)
	for i, id := range w.Ancestors {
		if x.byAncestor[id] == nil {
			x.byAncestor[id] = new(minHeap[*want[K]])
		}
		x.byAncestor[id].set(&w.inAncestors[i], int64(w.since))
	}
}

func (x *wantIndex[K]) unlist(w *want[K]) {
	if !w.inAccount.queued() {
		return
	}
	a, q := w.account, w.account.queue
	a.wants.remove(&w.inAccount)
	if len(a.wants) == 0 {
		q.ready.remove(&a.inQueue)
	}
	if len(q.ready) == 0 {
		x.block(q)
	}
	for i, id := range w.Ancestors {
		x.byAncestor[id].remove(&w.inAncestors[i])
		if len(*x.byAncestor[id]) == 0 {
			delete(x.byAncestor, id)
		}
	}
}

// block hides a class from first, until unblock or a change to one of its wants.
func (x *wantIndex[K]) block(q *classQueue[K]) { x.levels[q.priority][q.kind].remove(&q.inLevel) }

func (x *wantIndex[K]) unblock(q *classQueue[K]) {
	if len(q.ready) > 0 {
		x.levels[q.priority][q.kind].set(&q.inLevel, q.served)
	}
}

// unblockAction unblocks the classes of an action that has a cap.
func (x *wantIndex[K]) unblockAction(action string) {
	for priority := steer.Urgent; priority <= steer.Lowest; priority++ {
		for _, kind := range []Kind{Live, Durable} {
			if q := x.queues[class{priority, kind, action}]; q != nil {
				x.unblock(q)
			}
		}
	}
}

// served notes that w has got a claim, which ends the turn of its class.
func (x *wantIndex[K]) served(w *want[K]) {
	q := w.account.queue
	x.claims++
	q.served = x.claims
	if len(q.ready) > 0 {
		q.floor = max(q.floor, min(w.account.used, time.Duration(q.ready.firstKey())))
	}
	x.unblock(q)
}

// charge counts slot time, which may be negative, against a tenant. It does
// nothing in a class where no call waits.
func (x *wantIndex[K]) charge(c class, share steer.Share, slotTime time.Duration) {
	q := x.queues[c]
	if q == nil {
		return
	}
	a := q.accountOf(share.Tenant)
	a.used += slotTime / time.Duration(share.Parts())
	if a.inQueue.queued() {
		q.ready.set(&a.inQueue, int64(a.used))
	}
}

// forget drops the classes in which no call waits, and with them all debts, and
// the accounts that neither wait nor owe.
func (x *wantIndex[K]) forget() {
	for c, q := range x.queues {
		if q.standing == 0 {
			delete(x.queues, c)
			continue
		}
		for tenant, a := range q.accounts {
			if a.standing == 0 && a.used <= q.floor {
				delete(q.accounts, tenant)
			}
		}
	}
}
