package child

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// execTime is how long a process that is loading a program gets to show its environment.
const execTime = time.Second

// A process is what /proc/PID/stat says of one.
type process struct {
	pid, parent, group, session int
	// started, in ticks since boot, tells apart the processes that have had one id.
	started uint64
	// expectsEnvironment is false if it has ended, or was given no variables.
	expectsEnvironment bool
	environmentBytes   int
}

func readProcess(pid int) (_ process, ok bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The second field is a name in brackets, which can hold anything.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if err != nil || len(fields) < 49 {
		return process{}, false
	}
	field := func(number int) uint64 { // as proc(5) counts them
		value, _ := strconv.ParseUint(fields[number-3], 10, 64)
		return value
	}
	hasMemory, loading, hasVariables := field(23) > 0, field(26) == 0, field(51) > field(50)
	return process{
		pid: pid, parent: int(field(4)), group: int(field(5)), session: int(field(6)), started: field(22),
		expectsEnvironment: hasMemory && (loading || hasVariables), environmentBytes: int(field(51) - field(50)),
	}, true
}

// hasVariable says whether the process was started with a variable.
func (p process) hasVariable(name string) bool {
	for began := time.Now(); time.Since(began) < execTime; time.Sleep(time.Millisecond) {
		environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.pid))
		if err != nil {
			return false
		}
		if bytes.Contains(environment, []byte(name+"=")) {
			return true
		}
		// An exec empties the file, or cuts it short, for a moment.
		now, _ := readProcess(p.pid)
		if !now.expectsEnvironment || len(environment) > 0 && now.environmentBytes == len(environment) {
			return false
		}
	}
	return false
}

// signal signals the process, and never a later one with its id.
func (p process) signal(signal syscall.Signal) {
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return
	}
	defer handle.Release() //nolint:errcheck // it cannot fail on Linux
	now, ok := readProcess(p.pid)
	if ok && now.started == p.started {
		_ = handle.Signal(signal) // it may have ended
	}
}

// processIDs returns the ids of the machine's processes, from lowest up.
func processIDs(lowest int) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err == nil && pid >= lowest {
			pids = append(pids, pid)
		}
	}
	return pids
}

// lastProcessID returns the id that was given out last, or else 0.
func lastProcessID() int {
	load, _ := os.ReadFile("/proc/loadavg")
	pid, _ := strconv.Atoi(string(bytes.TrimSpace(load[bytes.LastIndexByte(load, ' ')+1:])))
	return pid
}
