package sdk

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/coder/websocket"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

// firefoxSettings keep it from the network: any name is this machine, and its own services are off.
const firefoxSettings = `user_pref("network.dns.forceResolve", "127.0.0.1");
user_pref("network.proxy.type", 0);
user_pref("network.trr.mode", 5);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("dom.ipc.processPrelaunch.enabled", false);
`

// browsers return the arguments that show a page, headless and with an empty profile.
var browsers = map[string]func(t *testing.T, profile string) []string{
	"chromium": func(_ *testing.T, profile string) []string {
		args := []string{
			"--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update",
			"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + profile,
		}
		if os.Geteuid() == 0 {
			args = append(args, "--no-sandbox") // or it does not start
		}
		return args
	},
	"firefox-esr": func(t *testing.T, profile string) []string {
		check.OK(t, os.WriteFile(filepath.Join(profile, "user.js"), []byte(firefoxSettings), 0o644))
		return []string{"--headless", "--no-remote", "--profile", profile}
	},
}

// A page runs tests/programs/page.js. It takes its orders over a WebSocket, so no browser needs a driver.
type page struct {
	origin string
	socket *websocket.Conn
}

func openPage(t *testing.T, browser string) page {
	program, script := check.Program(t, browser), bundle(t, filepath.Join("tests", "programs", "page.js"))
	sockets, routes := make(chan *websocket.Conn, 1), http.NewServeMux()
	routes.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><meta charset="utf-8"><script type="module" src="page.js"></script>`)
	})
	routes.HandleFunc("/page.js", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/javascript")
		_, _ = io.WriteString(w, script)
	})
	routes.HandleFunc("/test", func(w http.ResponseWriter, r *http.Request) {
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			sockets <- socket
		}
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)

	profile := t.TempDir()
	p := process.Other(t, program, append(browsers[browser](t, profile), server.URL)...)
	p.Env = append(p.Env, "HOME="+profile)
	p.Begin()
	t.Cleanup(func() { // a browser that is killed leaves children behind, which still write to the profile
		p.Signal(os.Interrupt)
		p.Exit()
	})
	socket := check.Receive(t, sockets)
	socket.SetReadLimit(-1)
	t.Cleanup(func() { _ = socket.CloseNow() })
	return page{server.URL, socket}
}

func (p page) runner(s *site) runner {
	return func(t *testing.T, step []byte) []byte {
		t.Helper()
		ctx := check.Context(t)
		check.OK(t, p.socket.Write(ctx, websocket.MessageText, append([]byte(s.urls[webSocket]+" "), step...)))
		_, seen, err := p.socket.Read(ctx)
		check.OK(t, err)
		return seen
	}
}

func TestTheBehavioursInABrowser(t *testing.T) {
	outsideGo(t)
	for browser := range browsers {
		t.Run(browser, func(t *testing.T) {
			t.Parallel()
			p := openPage(t, browser)
			t.Run("to go", func(t *testing.T) {
				s := startSite(t, 0, "--allow-origin", p.origin)
				s.serveFixtures(t)
				playTable(t, p.runner(s))
			})
			t.Run("to python", func(t *testing.T) {
				s := startSite(t, 0, "--allow-origin", p.origin)
				serve(pythonProgram("fixtures.py")(t, s.urls[bridge]))
				playTable(t, p.runner(s))
			})
			s := startSite(t, 0, "--allow-origin", p.origin)
			check.Contains(t, string(p.runner(s)(t, []byte("serve"))), "is ready")
			t.Run("from go", func(t *testing.T) { playTable(t, s.runner(t)) })
			t.Run("from python", func(t *testing.T) {
				playTable(t, processRunner(t, pythonProgram("runner.py")(t, s.urls[bridge])))
			})
		})
	}
}
