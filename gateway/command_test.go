package gateway_test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

func TestTheCommandsRefuseWhatIsUnsafeOrMalformed(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	url := meshtest.Start(t, meshtest.Config{}).URL()
	for line, want := range map[string]string{
		"gateway --http 0.0.0.0:0":                    "--allow-unauthenticated",
		"gateway --http 127.0.0.1:0 --jwt-issuer x":   "--jwt-audience",
		"gateway --http 127.0.0.1:0 --max-requests 0": "above 0",
		"mcp --include [":                             "malformed",
	} {
		_, stderr, code := process.Run(t, nil, append(strings.Fields(line), "-s", url)...)
		check.Contains(t, stderr, want)
		check.Equal(t, code, 2)
	}
}

func TestTheGatewayCommandTakesKeysAndDrains(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	g := newGate()
	m := meshtest.New(t, g.bind())
	command := process.Command(t, "gateway", "-s", m.URL(), "--http", "127.0.0.1:0")
	command.Env = append(command.Env, "ACTIONMESH_API_KEYS=ann:ann-key")
	url := command.Begin().Await(`gateway is at (\S+)/;`)
	s := (&site{t: t, mesh: m, url: url, transport: loopback(t), header: http.Header{}}).with("Host", "gateway:8080")
	s.do("GET /readyz", "").is(200)
	s.do("GET /actions", "").is(401)
	events := s.as("ann-key").events("POST /invoke/gate", "")
	events.until(`"value":1`)
	command.Signal(syscall.SIGTERM)
	check.Eventually(t, "the gateway drains", func() bool { return s.do("GET /readyz", "").status == 503 })
	g.release <- none{}
	events.until(`"type":"result"`)
	check.Equal(t, command.Exit(), 0)
}

func loopback(t *testing.T) http.RoundTripper {
	transport := &http.Transport{}
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}
