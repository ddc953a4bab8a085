package deploy

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
)

// A container is what Compose or Kubernetes would run.
type container struct {
	name string
	args []string
	env  map[string]string
	// files are mounted, by their paths.
	files map[string]string
}

// A stage runs containers as processes. Each host and port becomes a port on
// loopback, and each container's paths lie in a folder of its own.
type stage struct {
	t *testing.T
	// hosts gives the container that a name leads to.
	hosts     map[string]string
	addresses map[string]string
}

func newStage(t *testing.T) *stage {
	return &stage{t: t, hosts: map[string]string{}, addresses: map[string]string{}}
}

// address returns where a port of a host is.
func (s *stage) address(host, port string) string {
	s.t.Helper()
	check.True(s.t, s.hosts[host] != "", "no container has the name %q", host)
	key := s.hosts[host] + ":" + port
	if s.addresses[key] == "" {
		s.addresses[key] = proxy.FreeAddress()
	}
	return s.addresses[key]
}

var (
	hostAndPort = regexp.MustCompile(`([a-z0-9][a-z0-9.-]*):(\d{4})\b`)
	mountedPath = regexp.MustCompile(`/(data|etc/actionmesh)\b`)
)

// localize rewrites the addresses in a text of the container called self.
func (s *stage) localize(self, text string) string {
	return hostAndPort.ReplaceAllStringFunc(text, func(match string) string {
		host, port, _ := strings.Cut(match, ":")
		if host == "0.0.0.0" || host == "127.0.0.1" {
			host = self
		}
		return s.address(host, port)
	})
}

// start starts a container, whose name and those of its peers are in s.hosts.
func (s *stage) start(c container) *process.Process {
	s.t.Helper()
	root := s.t.TempDir()
	localize := func(text string) string {
		return mountedPath.ReplaceAllStringFunc(s.localize(c.name, text), func(path string) string { return root + path })
	}
	for path, text := range c.files {
		if !strings.HasPrefix(text, "-----BEGIN") {
			text = localize(text)
		}
		check.OK(s.t, os.MkdirAll(filepath.Dir(root+path), 0o700))
		check.OK(s.t, os.WriteFile(root+path, []byte(text), 0o600))
	}
	p := process.Command(s.t)
	for _, arg := range c.args {
		if arg == "/app" { // which is in the image of deploy/python
			arg = shipped("deploy/python/app")
			p.Env = append(p.Env, "ACTIONMESH_PYTHON="+process.SDKPython(s.t), "PYTHONPATH="+shipped("sdk/python/src"), "PYTHONDONTWRITEBYTECODE=1")
		}
		p.Args = append(p.Args, localize(arg))
	}
	for name, value := range c.env {
		p.Env = append(p.Env, name+"="+localize(value))
	}
	p.Begin().Await("is ready")
	return p
}

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: check.Patience}

// request returns the status and the body of an answer, or 0 and why there is none.
func request(client *http.Client, method, url, token, body string) (int, string) {
	r, _ := http.NewRequest(method, url, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/json")
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(answer)
}

func awaitHealthy(t *testing.T, url string) {
	t.Helper()
	check.Eventually(t, url+" answers", func() bool {
		status, _ := request(client, http.MethodGet, url, "", "")
		return status == http.StatusOK
	})
}

// callsThroughGateway checks that a gateway serves those who have its key.
func callsThroughGateway(t *testing.T, address, key string) {
	t.Helper()
	url, body := "http://"+address+"/invoke/upper", `{"arguments":{"text":"hello"}}`
	status, answer := request(client, http.MethodPost, url, key, body)
	check.True(t, status == http.StatusOK && strings.Contains(answer, "HELLO"), "%d %s", status, answer)
	status, _ = request(client, http.MethodPost, url, "", body)
	check.Equal(t, status, http.StatusUnauthorized)
}
