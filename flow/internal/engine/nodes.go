package engine

import (
	"bytes"
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"sync"

	"github.com/actionmesh/actionmesh/flow/internal/plan"
	"github.com/actionmesh/actionmesh/flow/internal/value"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// lentPrefix begins the id of every lent node, in any process.
	lentPrefix = "flow-node-"
	// nodeCost is what a node with an id counts for, however empty it is.
	nodeCost = 1 << 10
)

// lent has the lent nodes of this process by id. Ids cannot be guessed, so
// knowing one is the permission to use it.
var lent sync.Map

func isLentID(id string) bool { return strings.HasPrefix(id, lentPrefix) }

func holdsLentID(data []byte) bool { return bytes.Contains(data, []byte(lentPrefix)) }

func errLending(call *plan.Call) error {
	return mesh.Errorf(mesh.Unimplemented, `line %d: a node cannot be lent to the remote call of %q, since its id resolves only in this process; `+
		`use "run", or pipe the node to a port`, call.Action.Line, call.Action.Text)
}

// keep makes node known by id until the run ends, unless another already is.
// It keeps every value, for readers that attach later.
func (r *run) keep(id string, node *buffer) (*buffer, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.nodes[id]; known != nil {
		return known, nil
	}
	if r.nodes == nil {
		r.nodes = map[string]*buffer{}
	}
	r.nodes[id] = node
	node.hold()
	return node, r.Hold(nodeCost + len(id))
}

func (r *run) sharesNodes() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.nodes != nil
}

func (r *run) lend(node *channel) error {
	node.id = lentPrefix + rand.Text()
	_, err := r.keep(node.id, node.buffer)
	lent.Store(node.id, node.buffer)
	return err
}

func (r *run) freeNodes() {
	for id, node := range r.nodes {
		lent.Delete(id)
		node.free()
	}
}

// attach finds a lent node. Any other id names a node of this run, which is
// made when it is first named.
func (f *frame) attach(ctx context.Context, op *plan.Attach) error {
	given, err := f.eval(ctx, op.ID, plan.Env{})
	if err != nil {
		return err
	}
	if record, ok := given.(*value.Record); ok {
		given = record.Get("id")
	}
	c, id := f.channel(op.Channel), value.Text(given)
	switch node, found := lent.Load(id); {
	case id == "":
		return value.Invalidf("the id given to node() for %s is empty", c.name)
	case found:
		c.target = node.(*buffer)
	case isLentID(id):
		return mesh.Errorf(mesh.Unimplemented, "the node %.80q is not in this process, or its flow has ended; node ids resolve within one process", id)
	default:
		if c.target, err = f.run.keep(id, newBuffer(f.run, "the node "+strconv.Quote(id))); err != nil {
			return err
		}
	}
	c.id = id
	close(c.attached)
	return nil
}
