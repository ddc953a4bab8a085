package a11wire

import (
	"github.com/actionmesh/actionmesh/mesh"
)

// An End says whether and how a node has ended for its reader.
type End int

// The ends of a node.
const (
	Open End = iota
	// Final follows the final fragment, and Closed a marker that came without one.
	Final
	Closed
	Aborted
)

// A Node puts the fragments of one stream in order. The zero Node is ready.
type Node struct {
	End End
	// Status is why the node was aborted.
	Status *mesh.Error
	// Ahead is the size of the chunks that wait for an earlier one.
	Ahead int

	waiting map[int64]Chunk
	// next is the number to deliver, and free follows the highest that has come.
	next, free       int64
	hasFinal, marked bool
}

// Touched reports whether a numbered fragment has come.
func (n *Node) Touched() bool { return n.free > 0 }

// Add returns the values that f makes readable, or the rule that it breaks.
func (n *Node) Add(f *Fragment) (values []Chunk, _ error) {
	switch kind := f.Chunk.Kind(); {
	case n.End == Aborted:
		return nil, nil
	case f.Indirect || f.Chunk.Ref != "":
		return nil, mesh.Errorf(mesh.Unimplemented, "node %q: references to data that is kept elsewhere are not supported", f.Node)
	case kind == Marker || kind == Status:
		return nil, n.close(f)
	}
	if err := n.store(f); err != nil {
		return nil, err
	}
	for chunk, ok := n.waiting[n.next]; ok; chunk, ok = n.waiting[n.next] {
		delete(n.waiting, n.next)
		n.next++
		n.Ahead -= chunk.Size()
		if chunk.Kind() == Value {
			values = append(values, chunk)
		}
	}
	if n.hasFinal && n.next == n.free {
		n.End = Final
	}
	return values, nil
}

func (n *Node) store(f *Fragment) error {
	seq := n.free
	if f.Seq != nil {
		seq = int64(*f.Seq)
	}
	switch _, repeated := n.waiting[seq]; {
	case n.marked:
		return broken(f, "fragment %d follows its close marker", seq)
	case repeated || seq < n.next:
		return broken(f, "fragment %d is repeated", seq)
	case n.hasFinal && (seq >= n.free || !f.Continued), !f.Continued && seq < n.free:
		return broken(f, "with fragment %d, the final one is not the last", seq)
	}
	if n.waiting == nil {
		n.waiting = map[int64]Chunk{}
	}
	n.waiting[seq] = f.Chunk
	n.free = max(n.free, seq+1)
	n.hasFinal = n.hasFinal || !f.Continued
	n.Ahead += f.Chunk.Size()
	return nil
}

func (n *Node) close(f *Fragment) error {
	status, err := DecodeStatus(f.Chunk.Data)
	switch {
	case err != nil:
		return broken(f, "%v", err)
	case status == nil && f.Chunk.Kind() == Status:
		return broken(f, "an abort has the status OK")
	case n.End != Open:
	case status != nil:
		*n = Node{End: Aborted, Status: status, free: n.free, next: n.next}
	case n.next < n.free:
		return mesh.Errorf(mesh.DataLoss, "node %q was closed without its fragment %d", f.Node, n.next)
	default:
		n.End = Closed
	}
	n.marked = true
	return nil
}

func broken(f *Fragment, format string, args ...any) error {
	return mesh.Errorf(mesh.InvalidArgument, "node %q: "+format, append([]any{f.Node}, args...)...)
}
