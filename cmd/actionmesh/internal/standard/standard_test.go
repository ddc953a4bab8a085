package standard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// An example is the statements of a flow, which ";" parts, and what they write to r. If
// that begins with "!", it is part of an error.
type example struct{ body, want string }

func (e example) run(t *testing.T, h Host) {
	t.Helper()
	program, err := flow.Compile("test", []byte("flow main {\nout r: json stream\n"+strings.ReplaceAll(e.body, "; ", "\n")+"\n}"))
	check.OK(t, err)
	main, err := program.Flow("main")
	check.OK(t, err)
	var out struct{ R json.RawMessage }
	err = main.Invoke(check.Context(t), mesh.NewRegistry(h.Bindings()...), nil, &out)
	if failure, fails := strings.CutPrefix(e.want, "!"); fails && !strings.Contains(fmt.Sprint(err), failure) || !fails && string(out.R) != e.want {
		t.Errorf("%s\n gives %s, %v\n want  %s", e.body, out.R, err, e.want)
	}
}

// enterFolder makes a working directory, beside the file "secret" and with links to that.
func enterFolder(t *testing.T) {
	outer := t.TempDir()
	check.OK(t, os.MkdirAll(filepath.Join(outer, "in", "sub"), 0o700))
	t.Chdir(filepath.Join(outer, "in"))
	for name, text := range map[string]string{"../secret": "hush", "a.txt": "\ufeffone\r\n\ntwo", "sub/b.md": "b", ".dot": "", "raw": "\xff\n"} {
		check.OK(t, os.WriteFile(name, []byte(text), 0o600))
	}
	for name, target := range map[string]string{"link": "../secret", "up": "..", "dangling": "../new"} {
		check.OK(t, os.Symlink(target, name))
	}
}

func TestFiles(t *testing.T) {
	const read = `; f = run read_file(path: w.resolved); f.text -> r`
	for _, e := range []example{
		{`f = run read_file(path: "a.txt"); f.lines -> r`, `["one","","two"]`},
		{`f = run read_file(path: "a.txt", options: {offset: 3, length: 3, chunk_bytes: 2}); f.bytes | text then f.text then f.info.size -> r`, `["on","e","one",12]`},
		{`f = run read_file(path: "a.txt", options: {max_bytes: 4})`, `!RESOURCE_EXHAUSTED`},
		{`f = run read_file(path: "raw"); f.lines -> r`, `!{"omit": ["lines"]}`},
		{`f = run read_file(path: "raw", options: {omit: "lines"}); f.lines then f.bytes | map len(it) -> r`, `[2]`},
		{`f = run read_file(path: "absent")`, `!NOT_FOUND`},
		{`f = run read_file(path: "sub")`, `!FAILED_PRECONDITION`},
		{`w = run write_file(path: "x/y", content: "a" then 1 then {k: "v"}, options: {create_parents: true})` + read, `["a1{\"k\":\"v\"}"]`},
		{`w = run write_file(path: "sub/b.md", content: "c", options: {append: true})` + read, `["bc"]`},
		{`w = run write_file(path: "sub/b.md", content: "c"); w.info.mode -> r`, `["0600"]`},
		{`w = run write_file(path: "a.txt", content: "c", options: {apend: true})`, `!unknown field "apend"`},
		{`w = try run write_file(path: "sub/b.md", content: "ab" then "cd", options: {max_bytes: 3}); l = run list_directory(path: "sub", options: {hidden: true}) after w; ` +
			`l.entries.size -> r`, `[1]`},
		{`s = run stat_path(path: "absent"); s.exists then s.info.kind -> r`, `[false,"absent"]`},
		{`l = run list_directory(path: ".", options: {recursive: true, match: ["*.md", "?.txt"]}); l.entries | map [it.name, it.depth] -> r`, `[["a.txt",0],["b.md",1]]`},
		{`l = run list_directory(path: ".", options: {kinds: "symlink", max_entries: 2}); l.entries.name then l.truncated -> r`, `["dangling","link",true]`},
		{`m = run make_directory(path: "p/q"); n = run make_directory(path: "sub"); m.created then n.created -> r`, `[true,false]`},
		{`x = run remove_path(path: "sub")`, `!takes the option recursive`},
		{`x = run remove_path(path: "sub", options: {recursive: true}); y = run remove_path(path: "absent"); x.removed then y.removed -> r`, `[2,0]`},
		{`x = run move_path(path: "a.txt", to: "raw")`, `!ALREADY_EXISTS`},
		{`w = run move_path(path: "sub/b.md", to: "raw", options: {overwrite: true})` + read, `["b"]`},
		{`c = run copy_path(path: "sub", to: "two", options: {recursive: true}); f = run read_file(path: "two/b.md") after c; f.text -> r`, `["b"]`},
		{`c = run copy_path(path: "sub", to: "sub/in", options: {recursive: true})`, `!into itself`},
		{`m = run make_temp(options: {suffix: ".d"}); s = run stat_path(path: m.path); s.info | map [it.kind, ends-with(it.name, ".d")] -> r`, `[["directory",true]]`},
	} {
		t.Run("", func(t *testing.T) {
			enterFolder(t)
			e.run(t, Host{Policy: Policy{Write: true}})
		})
	}
}

func TestAFlowStaysWithinItsPolicy(t *testing.T) {
	enterFolder(t)
	for _, call := range []string{
		`write_file(path: "n")`, `make_directory(path: "n")`, `remove_path(path: "raw")`, `move_path(path: "raw", to: "n")`, `copy_path(path: "raw", to: "n")`, `make_temp()`,
	} {
		example{"run " + call, "!--allow-write"}.run(t, Host{Policy: Policy{Unrestricted: true}})
	}
	writer := Host{Policy: Policy{Write: true}}
	for _, call := range []string{
		`read_file(path: "../secret")`, `read_file(path: "link")`, `stat_path(path: "up/secret")`, `list_directory(path: "..")`, `write_file(path: "link")`,
		`write_file(path: "../inside")`, `remove_path(path: "up/secret")`, `move_path(path: "raw", to: "../n")`, `copy_path(path: "link", to: "n")`, `make_temp(options: {prefix: "../"})`,
	} {
		example{"run " + call, "!outside its roots"}.run(t, writer)
	}
	example{`run write_file(path: "dangling", options: {append: true})`, "!escapes"}.run(t, writer)
	example{`run remove_path(path: "link"); run remove_path(path: "up", options: {recursive: true})`, "[]"}.run(t, writer)
	outside, err := filepath.Glob("../*")
	check.OK(t, err)
	check.Equal(t, outside, []string{"../in", "../secret"})

	secret := example{`f = run read_file(path: "../secret"); f.text -> r`, `["hush"]`}
	secret.run(t, Host{Policy: Policy{Roots: []string{"sub", ".."}}})
	secret.run(t, Host{Policy: Policy{Unrestricted: true}})
	example{`run read_file(path: "a.txt")`, "!--root"}.run(t, Host{Policy: Policy{Roots: []string{"sub"}}})

	t.Setenv("FLOW_SET", "yes")
	example{`e = run env_get(names: ["FLOW_SET", "FLOW_UNSET"]); e.values then e.missing -> r`, `[{"FLOW_SET":"yes"},["FLOW_UNSET"]]`}.run(t, Host{Policy: Policy{Env: []string{"FLOW_SET", "FLOW_UNSET"}}})
	example{`run env_get(names: "FLOW_SET")`, "!--allow-env FLOW_SET"}.run(t, writer)
	example{`run spawn_process(program: "true")`, "!--allow-run"}.run(t, writer)
}

func TestStreamsClocksAndValues(t *testing.T) {
	var out strings.Builder
	example{`i = run read_stdin(); o = run write_stdout(content: i.lines | map strformat("<%s>", it)); i.is_tty then o.bytes_written -> r`, `[false,6]`}.
		run(t, Host{In: strings.NewReader("a\r\nb"), Out: &out})
	check.Equal(t, out.String(), "<a><b>")
	endless, writer := io.Pipe()
	defer writer.Close()
	for _, e := range []example{
		{`i = run read_stdin(control_events: {command: "stop"}); i.lines -> r`, `[]`},
		{`c = run ticker(options: {every: 1ms, count: 3}); c.ticks.number then c.count -> r`, `[1,2,3,3]`},
		{`c = run ticker(options: {every: 0.002, "for": "4ms", immediate: true, catch_up: true}); c.count -> r`, `[3]`},
		{`n = node(); c = run ticker(options: {every: 1h, immediate: true}, control_events: n); c.ticks | first 1 | map "stop" -> n; c.count -> r`, `[1]`},
		{`run ticker(control_events: {command: "halt"})`, `!has no command "halt"`},
		{`run ticker(options: {every: "soon"})`, `!not a duration`},
		{`s = run sleep_for(duration: 1ms); u = run sleep_for(duration: 1h, control_events: "stop"); s.woke.interrupted then u.woke.interrupted -> r`, `[false,true]`},
		{`s = run sleep_for(duration: 1h) timeout 1ms`, `!DEADLINE_EXCEEDED`},
		{`b = run random_bytes(options: {count: 4}); b.bytes then b.text | map len(it) -> r`, `[4,8]`},
		{`u = run new_uuid(options: {count: 3}); u.ids | distinct | count -> r`, `[3]`},
	} {
		e.run(t, Host{In: endless})
	}
}

func TestProcesses(t *testing.T) {
	check.Program(t, "sh")
	spawn := func(script, more string) string {
		return fmt.Sprintf(`n = node(); p = run spawn_process(program: "sh", arguments: ["-c", %q], control_events: n%s); `, script, more)
	}
	for _, e := range []example{
		{spawn(`cat && echo "$A" >&2 && exit 3`, `, stdin: "x\ny", options: {environment: {A: "a"}}`) + `p.stdout_lines then p.stderr_lines then p.exit_code -> r`, `["x","y","a",3]`},
		{spawn(`echo up && exec sleep 600`, ``) + `p.stdout_lines | first 1 | map "stop" -> n; p.signal then p.exit_code -> r`, `["TERM",143]`},
		{spawn(`trap '' TERM && echo up && exec sleep 600`, `, options: {grace: 10ms}`) + `p.stdout_lines | first 1 | map "stop" -> n; p.signal -> r`, `["KILL"]`},
		{spawn(`exec sleep 600`, ``) + `p.pid | map {command: "signal", signal: "HUP"} -> n; p.signal -> r`, `["HUP"]`},
		{spawn(`exec yes`, `, options: {max_output_bytes: 100, grace: 10ms}`), `!max_output_bytes`},
		{`run spawn_process(program: "no-such-program")`, `!NOT_FOUND`},
	} {
		e.run(t, Host{Policy: Policy{Run: true}})
	}
}

func TestAProgramNeverSeesTheEndOfAFailedInput(t *testing.T) {
	check.Program(t, "sh")
	t.Chdir(t.TempDir())
	ctx, bindings := check.Context(t), (&Host{Policy: Policy{Run: true}}).processActions()
	a := mesh.NewAction(bindings[0].Schema())
	for port, value := range map[string]string{
		"program":   `"sh"`,
		"arguments": `["-c", "trap '' TERM; echo up; read -r line; : >ended"]`,
		"options":   `{"grace": "50ms"}`,
	} {
		check.OK(t, a.Input(port).Finalize(ctx, mesh.Chunk{Type: mesh.TypeJSON, Data: []byte(value)}))
	}
	check.OK(t, a.Call(ctx, mesh.NewRegistry(bindings...)))
	_, err := a.Output("stdout_lines").Next(ctx)
	check.OK(t, err)
	a.Input("stdin").Abort(mesh.Errorf(mesh.DataLoss, "the source has failed"))
	check.Contains(t, fmt.Sprint(a.Wait(ctx)), "the source has failed")
	_, err = os.Stat("ended")
	check.True(t, os.IsNotExist(err), "the program has taken its input for whole")
}

func TestHTTP(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/", http.StatusFound)
			return
		}
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", cmp.Or(r.Header.Get("Accept"), "text/plain"))
		w.Header().Set("Trailer", "X-Method")
		if r.URL.Path != "/" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(body)
		w.Header().Set("X-Method", r.Method)
	}))
	defer server.Close()
	echo := func(mediaType, body string) string {
		return fmt.Sprintf(`h = run web-fetch(url: "URL", method: "POST", request_body: %q) with "accept": %q; `, body, mediaType)
	}
	for _, e := range []example{
		{`h = run web-fetch(url: "URL/none"); h.ok then h.status_code then h.json -> r`, `[false,404]`},
		{echo("application/json", `[1,{"a":2}]`) + `h.items then h.json -> r`, `[1,{"a":2},[1,{"a":2}]]`},
		{echo("application/x-ndjson", "1\n\n2") + `h.items -> r`, `[1,2]`},
		{echo("text/event-stream", "event: n\ndata: 1\n\nevent: ping\n\n: note\ndata: a\ndata: b\n\n") + `h.items | map [it.event, it.data, it.json] -> r`, `[["n","1",1],["message","a\nb",null]]`},
		{`h = run make_http_request(url: "URL", method: "put", request_body: "a" then "b", options: {request_body: "stream"}); h.body | join then h.trailers -> r`, `["ab",{"x-method":"PUT"}]`},
		{`h = run make_http_request(url: "URL/moved"); h.redirects.status then h.status_code then h.connection.http_version -> r`, `[302,200,"1.1"]`},
		{`h = run make_http_request(url: "URL/moved", options: {max_redirects: 0}); h.status_code -> r`, `[302]`},
		{`run web-fetch(url: "page.html")`, `!does not begin with http`},
	} {
		example{strings.ReplaceAll(e.body, "URL", server.URL), e.want}.run(t, Host{Policy: Policy{LocalNet: true}})
	}
	fetch := fmt.Sprintf("run web-fetch(url: %q)", server.URL)
	example{fetch, "!PERMISSION_DENIED: the flow may not reach the network"}.run(t, Host{})
	example{fetch, "!PERMISSION_DENIED: the flow may not reach the local address"}.run(t, Host{Policy: Policy{Net: true}})
}

// Nothing is dialled here: the addresses are only judged.
func TestWhichAddressesAreLocal(t *testing.T) {
	for address, local := range map[string]bool{
		"127.0.0.1:1": true, "[::1]:1": true, "0.0.0.0:1": true, "10.0.0.1:1": true, "[::ffff:192.168.0.1]:1": true, "169.254.0.1:1": true, "[fd00::1]:1": true, "100.64.0.1:1": true,
		"192.0.2.1:1": false, "[2001:db8::1]:1": false,
	} {
		check.True(t, (Policy{Net: true}.mayDial(address) != nil) == local, "%s is misjudged", address)
	}
}
