package main

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/actionmesh/actionmesh/internal/limit"
)

// A memoryBudget is how many bytes a server's process should stay under. Its parts
// get shares of it, which leave room for the values in hand and for the collector.
type memoryBudget int64

const leastMemory = 64 << 20

func (m *memoryBudget) declare(flags *pflag.FlagSet) {
	flags.Int64Var((*int64)(m), "memory-bytes", limit.ProcessMemory, "the memory, in `BYTES`, that the process should stay under")
	fromEnvironment(flags, "memory-bytes", "ACTIONMESH_MEMORY_BYTES")
}

// streams is the share for unread values. A gateway has less, since it also holds requests.
func (m memoryBudget) streams(isGateway bool) int64 {
	if isGateway {
		return int64(m) / 16 * 3
	}
	return int64(m) / 2
}

// requests is a gateway's share for requests and results.
func (m memoryBudget) requests() int64 { return int64(m) / 8 * 3 }

// pace has the collector work harder as the process nears its budget, unless
// GOMEMLIMIT says otherwise. What is really in use may pass the budget, as a
// broker's streams can. The target then follows it, or the collector would never rest.
// It runs for the life of the process.
func (m memoryBudget) pace() {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	target := int64(m) / 4 * 3 // the rest is for the program's own pages, and for bursts
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	for current := int64(0); ; time.Sleep(100 * time.Millisecond) {
		metrics.Read(live)
		used := int64(live[0].Value.Uint64() + live[1].Value.Uint64())
		if wanted := max(target, used+used/8); wanted != current { // setting it stops the world
			debug.SetMemoryLimit(wanted)
			current = wanted
		}
	}
}

// server gives a long-running command its budget.
func (a *app) server(command *cobra.Command) *cobra.Command {
	a.memory.declare(command.Flags())
	return command
}

// budgetMemory applies the budget, if the command has one.
func (a *app) budgetMemory(command *cobra.Command) error {
	if command.Flags().Lookup("memory-bytes") == nil {
		return nil
	}
	if a.memory < leastMemory {
		return usagef("--memory-bytes must be at least %d", leastMemory)
	}
	a.budgeted = true
	a.connection.config.MemoryBytes = a.memory.streams(command.Flags().Lookup("max-requests") != nil)
	return nil
}

// paceMemory begins to keep to the budget. It must follow the start of a broker, which
// would take the collector's target for all the memory that its streams may have.
func (a *app) paceMemory() {
	if a.budgeted {
		a.budgeted = false
		go a.memory.pace()
	}
}
