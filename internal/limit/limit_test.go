package limit_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestTheManualListsTheLimits(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/limits.md")
	check.OK(t, err)
	var listed []string
	for _, row := range regexp.MustCompile(`(?m)^\|[^|]+\| (\d[^|]*) \|`).FindAllStringSubmatch(string(page), -1) {
		listed = append(listed, strings.ReplaceAll(row[1], ",", ""))
	}
	mib := func(size int) string { return fmt.Sprint(size>>20, " MiB") }
	kib := func(size int) string { return fmt.Sprint(size>>10, " KiB") }
	check.Equal(t, strings.Join(listed, " ")+"\n", fmt.Sprintln(
		mib(limit.Value), limit.Ports, limit.Name, limit.ObjectPath, limit.MediaType, kib(limit.Headers), limit.Pairs, mib(limit.ErrorMessage),
		kib(limit.StoredError), limit.Nesting, limit.Children, limit.Depth, kib(limit.Patterns), mib(limit.Replay), limit.Attempts, mib(limit.Delivered), limit.Moves, limit.Waiting,
		limit.Slots, limit.SteeringKey, limit.RouteVersions, kib(limit.BufferBytes), mib(limit.WindowBytes),
		mib(limit.StreamMemory), mib(limit.ProcessMemory), mib(limit.SocketBatch), mib(limit.LogBytes), mib(limit.StreamBytes),
		limit.MinPayload, limit.Lease, limit.Grace, limit.Series, fmt.Sprint(int(limit.Retention/time.Hour), "h"),
		mib(limit.HistoryBytes), limit.HistoryPending, limit.HistoryMessage,
		limit.Retries, limit.Steps, mib(limit.StepResult), mib(limit.StepResults), limit.Waits, kib(limit.Signal), kib(limit.InlineInputs),
		mib(limit.GatewayBody), limit.GatewayValues, mib(limit.GatewayResult),
		limit.GatewayDecoded, mib(limit.GatewayEnvelope), limit.GatewayEnvelopeValues, mib(limit.GatewayMemory), kib(limit.GatewaySmall),
		limit.GatewayMemoryWait, limit.GatewayStall, mib(limit.GatewayHeaders), limit.KeysPause,
		limit.GatewayRequests, limit.GatewayConnections, limit.GatewayIdle.Minutes(), "min",
		limit.ListedCalls, kib(limit.ToolLog), limit.MaxTaskWait.Minutes(), "min", limit.RequestTimeout,
		limit.A11Calls, limit.A11Contexts, mib(limit.A11Input), limit.A11Stall, limit.A11EarlyNodes, limit.A2AListed, limit.A2APage, limit.ModelRequestMembers))
}
