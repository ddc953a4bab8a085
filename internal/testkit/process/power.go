//go:build unix

package process

import (
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// CutPower kills a node after it has run for unsynced more, and takes from the blocks of its
// streams and Raft logs what it has appended in that time.
func (c *Cluster) CutPower(node int, unsynced time.Duration) {
	c.t.Helper()
	c.Nodes[node].Freeze() // so that the sizes are those of one moment
	synced := c.blocks(node)
	c.Nodes[node].Signal(syscall.SIGCONT)
	time.Sleep(unsynced)
	c.Nodes[node].Kill()
	for path, now := range c.blocks(node) {
		if before, ok := synced[path]; !ok {
			check.OK(c.t, os.Truncate(path, 0))
		} else if os.SameFile(before, now) && before.Size() < now.Size() {
			check.OK(c.t, os.Truncate(path, before.Size()))
		}
	}
}

// blocks returns the files that hold the messages of a node that does not run, by path.
func (c *Cluster) blocks(node int) map[string]os.FileInfo {
	paths, err := filepath.Glob(filepath.Join(c.Stores[node], "jetstream", "*", "*", "*", "msgs", "*.blk"))
	check.OK(c.t, err)
	blocks := map[string]os.FileInfo{}
	for _, path := range paths {
		blocks[path], err = os.Stat(path)
		check.OK(c.t, err)
	}
	return blocks
}
