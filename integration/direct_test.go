package integration

import (
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

func TestAWorkerWithADirectPathServesBulkAndDoctorSaysSo(t *testing.T) {
	t.Parallel()
	url, data := meshtest.Start(t, meshtest.Config{}).URL(), strings.Repeat("0123456789abcdef", 2<<20)
	process.Worker(t, url, "--direct", ":0")
	stdout, stderr, _ := process.Run(t, strings.NewReader(data), "call", "-s", url, "echo", "input=@-", "-o", "output=-")
	check.True(t, stdout == data, "the echo has changed: %s", stderr)
	stdout, _, _ = process.Run(t, nil, "doctor", "-s", url)
	check.Contains(t, stdout, "goes straight to 127.0.0.1:")
	_, stderr, code := process.Run(t, nil, "worker", "--samples", "-s", url, "--direct", "nowhere")
	check.Equal(t, code, 1)
	check.Contains(t, stderr, `cannot listen for direct links at "nowhere"`)
}
