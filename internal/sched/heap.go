package sched

import "iter"

// A minHeap is a priority queue whose members know their position, so that any
// of them can be moved or removed in logarithmic time. The zero value is empty.
type minHeap[T any] []keyed[T]

// A node is a value's membership of one heap.
type node[T any] struct {
	value    T
	position int // from 1, or 0 outside the heap
}

// keyed holds the key beside the pointer, so that comparing follows no pointer.
type keyed[T any] struct {
	key  int64
	node *node[T]
}

func (n *node[T]) queued() bool { return n.position > 0 }

// first returns the value with the lowest key. The heap must not be empty.
func (h minHeap[T]) first() T { return h[0].node.value }

// firstKey returns the key of [minHeap.first].
func (h minHeap[T]) firstKey() int64 { return h[0].key }

// values yields the first value, and then the others in no order.
func (h minHeap[T]) values() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, member := range h {
			if !yield(member.node.value) {
				return
			}
		}
	}
}

// set adds n, or moves it to a new key.
func (h *minHeap[T]) set(n *node[T], key int64) {
	if !n.queued() {
		*h = append(*h, keyed[T]{})
		n.position = len(*h)
	}
	h.sift(n.position-1, keyed[T]{key, n})
}

// remove takes n out, if it is in.
func (h *minHeap[T]) remove(n *node[T]) {
	if !n.queued() {
		return
	}
	end := len(*h) - 1
	last := (*h)[end]
	(*h)[end] = keyed[T]{}
	*h = (*h)[:end]
	if last.node != n {
		h.sift(n.position-1, last)
	}
	n.position = 0
}

// sift fills the hole at an index with member, moving the hole up or down until
// member fits there. container/heap would take twice as long, under a lock that
// every call needs.
func (h minHeap[T]) sift(hole int, member keyed[T]) {
	for hole > 0 && member.key < h[(hole-1)/2].key {
		h.put(hole, h[(hole-1)/2])
		hole = (hole - 1) / 2
	}
	for child := 2*hole + 1; child < len(h); child = 2*hole + 1 {
		if child+1 < len(h) && h[child+1].key < h[child].key {
			child++
		}
		if member.key <= h[child].key {
			break
		}
		h.put(hole, h[child])
		hole = child
	}
	h.put(hole, member)
}

func (h minHeap[T]) put(index int, member keyed[T]) {
	h[index] = member
	member.node.position = index + 1
}
