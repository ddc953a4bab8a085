package sched

import "time"

// A want is a caller's standing request for claims. K identifies it.
type want[K comparable] struct {
	Request
	key K
	// waiting counts the caller's calls, and claims those that a permit is held for.
	waiting, claims int
	dropped         bool

	inClass, inExpiry node[*want[K]]
	inAncestors       []node[*want[K]] // one for each of Ancestors
}

// ready reports whether w could use another claim.
func (w *want[K]) ready() bool { return !w.dropped && w.claims < w.waiting }

// A classQueue holds the ready wants of one class, the oldest first.
type classQueue[K comparable] struct {
	wants  minHeap[*want[K]]
	inKind node[*classQueue[K]]
}

// A wantIndex finds the want that a permit should go to, without a scan. A want
// is in the queues of its class and of its ancestors exactly while it is ready,
// and no queue is empty.
type wantIndex[K comparable] struct {
	classes map[Class]*classQueue[K]
	// byKind orders the classes of each kind by their oldest want.
	byKind     [kinds]minHeap[*classQueue[K]]
	byAncestor map[string]*minHeap[*want[K]]
}

func newWantIndex[K comparable]() wantIndex[K] {
	return wantIndex[K]{classes: map[Class]*classQueue[K]{}, byAncestor: map[string]*minHeap[*want[K]]{}}
}

// oldest returns the oldest ready want of a kind, or nil.
func (x *wantIndex[K]) oldest(kind Kind) *want[K] {
	if len(x.byKind[kind]) == 0 {
		return nil
	}
	return x.byKind[kind].first().wants.first()
}

// park hides a class from oldest, until unpark or a change to one of its wants.
func (x *wantIndex[K]) park(class Class) { x.byKind[class.Kind].remove(&x.classes[class].inKind) }

// unpark undoes park for the classes of an action.
func (x *wantIndex[K]) unpark(action string) {
	for kind := range kinds {
		if class := x.classes[Class{action, kind}]; class != nil {
			x.byKind[kind].set(&class.inKind, class.wants.firstKey())
		}
	}
}

// oldestUnder returns the oldest ready want that has the ancestor, or nil.
func (x *wantIndex[K]) oldestUnder(ancestor string) *want[K] {
	if descendants := x.byAncestor[ancestor]; descendants != nil {
		return descendants.first()
	}
	return nil
}

// set adds or moves a want whose oldest call has waited since the given time.
func (x *wantIndex[K]) set(w *want[K], since time.Duration) {
	class := x.classes[w.Class]
	if class == nil {
		class = new(classQueue[K])
		class.inKind.value = class
		x.classes[w.Class] = class
	}
	class.wants.set(&w.inClass, int64(since))
	x.byKind[w.Kind].set(&class.inKind, class.wants.firstKey())
	for i, id := range w.Ancestors {
		if x.byAncestor[id] == nil {
			x.byAncestor[id] = new(minHeap[*want[K]])
		}
		x.byAncestor[id].set(&w.inAncestors[i], int64(since))
	}
}

// remove takes a want out, if it is in.
func (x *wantIndex[K]) remove(w *want[K]) {
	if !w.inClass.queued() {
		return
	}
	class := x.classes[w.Class]
	class.wants.remove(&w.inClass)
	if len(class.wants) > 0 {
		x.byKind[w.Kind].set(&class.inKind, class.wants.firstKey())
	} else {
		x.byKind[w.Kind].remove(&class.inKind)
		delete(x.classes, w.Class)
	}
	for i, id := range w.Ancestors {
		x.byAncestor[id].remove(&w.inAncestors[i])
		if len(*x.byAncestor[id]) == 0 {
			delete(x.byAncestor, id)
		}
	}
}

func newWant[K comparable](key K, r Request) *want[K] {
	if r.Kind == Builtin {
		r.Ancestors = nil // it borrows nothing
	}
	w := &want[K]{Request: r, key: key, inAncestors: make([]node[*want[K]], len(r.Ancestors))}
	w.inClass.value = w
	w.inExpiry.value = w
	for i := range w.inAncestors {
		w.inAncestors[i].value = w
	}
	return w
}
