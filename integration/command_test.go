package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
)

func fileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	check.OK(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func contentOf(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	check.OK(t, err)
	return string(data)
}

func TestTheReadmesCommandCountsItsWords(t *testing.T) {
	t.Parallel()
	path := filepath.Join(check.Root(), "README.md")
	text := contentOf(t, path)
	check.Contains(t, text, "go run ./cmd/actionmesh call --embedded wordcount lines=@README.md")
	stdout, stderr, code := process.Run(t, nil, "call", "--embedded", "wordcount", "lines=@"+path)
	check.Equal(t, fmt.Sprint(code, stderr, stdout), fmt.Sprintf("0counts: {\"lines\":%d,\"words\":%d}\n", strings.Count(text, "\n"), len(strings.Fields(text))))
}

func TestCallReadsValuesByTheirPortsType(t *testing.T) {
	type point struct {
		X int `json:"x"`
	}
	type packed struct {
		Point point `json:"point" mime:"application/x-msgpack"`
	}
	t.Parallel()
	m := meshtest.New(t, append(samples.Bindings(), mesh.Func("points", copyStream[point]), mesh.Func("packed", identity[packed]))...)
	const counts = `{"counts":{"lines":3,"words":3},"progress":[]}` + "\n"
	for _, c := range []struct {
		args           []string
		stdin          string
		code           int
		stdout, stderr string
	}{
		{args: []string{"upper", "text=a=é"}, stdout: "A=É\n"},
		{args: []string{"upper", "text=", "--json"}, stdout: `{"result":""}` + "\n"},
		{args: []string{"upper", "text=@@home"}, stdout: "@HOME\n"},
		{args: []string{"upper", "text=@-", "-o", "result=-"}, stdin: "one\ntwo", stdout: "ONE\nTWO"},
		{args: []string{"upper", "--input", `{"text":"<b>"}`, "--json"}, stdout: `{"result":"<B>"}` + "\n"},
		{args: []string{"tick", "count=2", "every=0s"}, stdout: "1\n2\n"},
		{args: []string{"echo", "input=a", "input=b"}, stdout: "a\nb\n"},
		{args: []string{"echo", "input=@-"}, stdin: "\xef\xbb\xbf\x00\xff\r\n", stdout: "\xef\xbb\xbf\x00\xff\r\n"},
		{args: []string{"sha256", "--input", `{"data":["YQ==","YmM="]}`}, stdout: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad\n"},
		{args: []string{"packed", `point={"x":9007199254740993}`}, stdout: `{"x":9007199254740993}` + "\n"},
		{args: []string{"points", "in=@-", "--json"}, stdin: "\xef\xbb\xbf{\"x\":1}\r\n\r\n{\"x\":2}", stdout: `{"out":[{"x":1},{"x":2}]}` + "\n"},
		{args: []string{"wordcount", "lines=@-", "--json"}, stdin: "a b\n\nc", stdout: counts},
		{args: []string{"wordcount", "lines=@-", "--json"}, stdin: "\xef\xbb\xbf a b\r\n\r\nc\r\n", stdout: counts},
		{args: []string{"wordcount", "lines=@-", "--json"}, stdin: "\xff\xfea\x00 \x00b\x00\n\x00\n\x00c\x00", stdout: counts},
		{args: []string{"wordcount", "--input", "@" + fileWith(t, `{"lines":["a b","","c"]}`), "--json"}, stdout: counts},

		{args: []string{"wordcount", "lines=@-", "--json"}, stdin: "a\ncaf\xe9\n", code: 1, stderr: "INVALID_ARGUMENT: input \"lines\": standard input, line 2, is not UTF-8"},
		{args: []string{"points", "in=@-", "--json"}, stdin: "{\"x\":1}\n{x}", code: 1, stderr: "line 2"},
		{args: []string{"points", `in={"x":"1"}`}, code: 1, stderr: `INVALID_ARGUMENT: input "in" of action "points": field "x"`},
		{args: []string{"sleep", "duration=1h", "--timeout", "200ms"}, code: 1, stderr: "DEADLINE_EXCEEDED: "},
		{args: []string{"uper"}, code: 1, stderr: `NOT_FOUND: there is no action "uper"; did you mean "upper"?`},
		{args: []string{"upper", "txet=a"}, code: 2, stderr: `did you mean "text"?`},
		{args: []string{"upper", "text=a", "-o", "reslut=-"}, code: 2, stderr: `did you mean "result"?`},
		{args: []string{"upper"}, code: 2, stderr: `requires the input "text"`},
		{args: []string{"upper", "text=a", "text=b"}, code: 2, stderr: "given twice"},
		{args: []string{"upper", "hello"}, code: 2, stderr: "PORT=VALUE"},
		{args: []string{"upper", "text=@" + filepath.Join(t.TempDir(), "absent")}, code: 2, stderr: "no such file"},
		{args: []string{"tick", "count=many"}, code: 2, stderr: `"many" is not a JSON integer`},
		{args: []string{"wordcount", "--input", `{"lines":"a"}`}, code: 2, stderr: "takes an array"},
		{args: []string{"--jsno"}, code: 2, stderr: "unknown flag"},
		{code: 2, stderr: "call needs an action"},
	} {
		stdout, stderr, code := process.Run(t, strings.NewReader(c.stdin), append([]string{"call", "-s", m.URL()}, c.args...)...)
		if code != c.code || stdout != c.stdout || !strings.Contains(stderr, c.stderr) || c.code == 0 && stderr != "" {
			t.Errorf("call %q: exit %d, printed %q and %q; want %+v", c.args, code, stdout, stderr, c)
		}
	}
}

func TestAnOutputFileIsKeptUntilThereIsOutput(t *testing.T) {
	t.Parallel()
	url, path := meshtest.New(t, samples.Bindings()...).URL(), fileWith(t, "precious")
	_, stderr, code := process.Run(t, nil, "call", "-s", url, "echo", "input=@"+path, "-o", "output="+path)
	check.Equal(t, code, 2)
	check.Contains(t, stderr, "is also an input")
	_, _, code = process.Run(t, nil, "call", "-s", url, "sleep", "duration=never", "-o", "worker="+path)
	check.Equal(t, code, 1)
	check.Equal(t, contentOf(t, path), "precious")
	_, _, code = process.Run(t, nil, "call", "-s", url, "upper", "text=a", "-o", "result="+path)
	check.Equal(t, code, 0)
	check.Equal(t, contentOf(t, path), "A")
}

func TestCtrlCCancelsTheHandler(t *testing.T) {
	t.Parallel()
	g := newGate()
	call := process.Start(t, "call", "-s", meshtest.New(t, wait.Bind(g.handle)).URL(), "wait")
	check.Receive(t, g.started)
	call.Signal(os.Interrupt)
	check.Equal(t, call.Exit(), 1)
	check.Contains(t, call.Err.String(), "CANCELLED: ")
	check.Fails(t, check.Receive(t, g.ended), mesh.Canceled)
}

func TestListDescribeAndWorkers(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t, append(samples.Bindings(), wait.Bind(newGate().handle, mesh.WithDescription("\x1b[2Jwipes")))...)
	run := func(args ...string) string {
		stdout, stderr, code := process.Run(t, nil, append(args, "-s", m.URL())...)
		check.Equal(t, fmt.Sprint(code, stderr), "0")
		return stdout
	}
	check.Contains(t, run("list"), "wordcount  1", "Counts the lines", "\ufffd[2Jwipes")
	check.Contains(t, run("describe", "tick"), "count", "required", `default "100ms"`, "stream")
	check.Contains(t, run("workers"), m.Workers()[0].ID(), "256", "echo sha256")
	var document mesh.Document
	check.OK(t, json.Unmarshal([]byte(run("list", "--json")), &document))
	check.Equal(t, len(document.Actions), 7)
	check.OK(t, json.Unmarshal([]byte(run("describe", "upper", "--json")), &document))
	check.Equal(t, document.Actions[0].Schema.Idempotent, true)
	var workers []struct{ ID string }
	check.OK(t, json.Unmarshal([]byte(run("workers", "--json")), &workers))
	check.Equal(t, workers[0].ID, m.Workers()[0].ID())
}

func TestABrokerThatCannotServeGetsAdvice(t *testing.T) {
	t.Parallel()
	plain, url := process.Broker(t, "--config", fileWith(t, "jetstream: false"))
	_, stderr, code := process.Run(t, nil, "list", "-s", url)
	check.Equal(t, code, 1)
	check.Contains(t, stderr, "FAILED_PRECONDITION: JetStream is off", "-js")
	_, stderr, code = process.Run(t, nil, "broker", "--listen", strings.TrimPrefix(url, "nats://"))
	check.Equal(t, code, 1)
	check.Contains(t, stderr, "address already in use")
	plain.Kill()
	_, stderr, code = process.Run(t, nil, "list", "-s", strings.Replace(url, "//", "//ann:s3cret@", 1))
	check.Equal(t, code, 1)
	check.Contains(t, stderr, "UNAVAILABLE: cannot reach a broker", "actionmesh dev")
	check.True(t, !strings.Contains(stderr, "s3cret"), "the password is in %q", stderr)
}

func get(t *testing.T, url string) (status int, body string) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	check.OK(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	check.OK(t, err)
	return response.StatusCode, string(data)
}

func TestDevServesCallsHealthAndMetrics(t *testing.T) {
	t.Parallel()
	dev := process.Start(t, "dev", "--listen", "127.0.0.1:0", "--http", ":0")
	url, site := dev.Await(`ready at (nats://[\d.:]+)`), dev.Await(`(http://127\.0\.0\.1:\d+)`)
	stdout, _, _ := process.Run(t, nil, "call", "-s", url, "upper", "text=hi")
	check.Equal(t, stdout, "HI\n")
	for _, path := range []string{"/healthz", "/readyz"} {
		status, _ := get(t, site+path)
		check.Equal(t, status, http.StatusOK)
	}
	_, metrics := get(t, site+"/metrics")
	check.Contains(t, metrics, `actionmesh_calls_total{actionmesh_action="upper",actionmesh_code="OK",actionmesh_side="handler"} 1`,
		"actionmesh_call_duration_seconds_bucket", "actionmesh_worker_slots", "actionmesh_link_io_bytes_total", "actionmesh_call_queue_wait_seconds")
	dev.Signal(syscall.SIGTERM)
	check.Equal(t, dev.Exit(), 0)
}

func TestASubmissionIsNoErrorInTheMetrics(t *testing.T) {
	t.Parallel()
	dev := process.Start(t, "dev", "--listen", "127.0.0.1:0", "--http", ":0")
	site := dev.Await(`console is at (http://\S+/)`)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for range 5 {
		response, err := client.Post(site+"submit/upper", "application/json", strings.NewReader(`{"arguments":{"text":"hi"}}`))
		check.OK(t, err)
		check.OK(t, response.Body.Close())
		check.Equal(t, response.StatusCode, http.StatusAccepted)
	}
	var metrics string
	check.Eventually(t, "five handled calls", func() bool {
		_, metrics = get(t, site+"metrics")
		return strings.Contains(metrics, `actionmesh_calls_total{actionmesh_action="upper",actionmesh_code="OK",actionmesh_side="handler"} 5`)
	})
	check.Contains(t, metrics, `actionmesh_calls_total{actionmesh_action="upper",actionmesh_code="OK",actionmesh_side="submitter"} 5`)
	for line := range strings.Lines(metrics) {
		check.True(t, !strings.HasPrefix(line, "actionmesh_calls_total") || strings.Contains(line, `code="OK"`), "an error is counted: %s", line)
	}
}

func TestSIGTERMDrainsAWorker(t *testing.T) {
	t.Parallel()
	_, url := process.Broker(t)
	w, _ := process.Worker(t, url, "--http", "127.0.0.1:0")
	call := process.Command(t, "call", "-s", url, "echo", "input=@-")
	stdin, err := call.StdinPipe()
	check.OK(t, err)
	call.Begin()
	fmt.Fprint(stdin, "before ")
	call.Await("before")
	w.Signal(syscall.SIGTERM)
	check.Eventually(t, "the worker stops being ready", func() bool {
		status, _ := get(t, w.Await(`(http://\S+)`)+"/readyz")
		return status == http.StatusServiceUnavailable
	})
	fmt.Fprint(stdin, "after")
	check.OK(t, stdin.Close())
	check.Equal(t, []int{call.Exit(), w.Exit()}, []int{0, 0})
	check.Equal(t, call.Out.String(), "before after")
}
