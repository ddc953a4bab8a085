package child

import (
	"crypto/rand"
	"os/exec"
	"syscall"
	"time"
)

const (
	// pidCycle is less than any machine needs to use all its process ids once.
	pidCycle = 250 * time.Millisecond
	// killRounds bounds the chase of processes that fork as they are killed.
	killRounds = 100
)

// A tree is a command and its descendants: the processes that are in its
// session, have its mark in their environment, or have a parent in the tree.
type tree struct {
	root  process
	began time.Time
	// mark is a variable's name, so that the tools of a worker that is itself a
	// tool carry both marks.
	mark string
	// known holds the start of each member seen so far, by id. It keeps those
	// that were found only by a parent which has since ended.
	known map[int]uint64
}

func (t *tree) start(cmd *exec.Cmd) error {
	t.began, t.mark, t.known = time.Now(), "ACTIONMESH_RUN_"+rand.Text(), map[int]uint64{}
	cmd.Env = append(cmd.Environ(), t.mark+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	t.root, _ = readProcess(cmd.Process.Pid) // without /proc, only the group is ended
	t.root.pid = cmd.Process.Pid
	return nil
}

func (t *tree) terminate() {
	members := t.members()
	_ = syscall.Kill(-t.root.pid, syscall.SIGTERM)
	for _, member := range members {
		if member.group != t.root.pid {
			member.signal(syscall.SIGTERM)
		}
	}
}

func (t *tree) kill() {
	members := t.members()
	_ = syscall.Kill(-t.root.pid, syscall.SIGKILL)
	killed := map[int]bool{}
	for range killRounds {
		before := len(killed)
		for _, member := range members {
			member.signal(syscall.SIGKILL)
			killed[member.pid] = true
		}
		if len(killed) == before {
			return
		}
		members = t.members()
	}
}

func (t *tree) members() []process {
	var members []process
	children := map[int][]process{} // of each parent, those that are not members by themselves
	for _, pid := range processIDs(t.lowestID()) {
		p, ok := readProcess(pid)
		if !ok || p.started < t.root.started {
			continue
		}
		started, seen := t.known[pid]
		if seen && started == p.started || p.session == t.root.pid || p.hasVariable(t.mark) {
			members = append(members, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for i := 0; i < len(members); i++ {
		t.known[members[i].pid] = members[i].started
		members = append(members, children[members[i].pid]...)
	}
	return members
}

// lowestID spares a short command from reading every process of the machine.
func (t *tree) lowestID() int {
	if time.Since(t.began) < pidCycle && lastProcessID() >= t.root.pid {
		return t.root.pid
	}
	return 0
}
