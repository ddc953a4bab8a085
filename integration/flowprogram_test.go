package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

// flowIn runs "flow run" in a folder, and returns its exit code, and then what it has printed.
func flowIn(t *testing.T, folder, stdin string, args ...string) string {
	t.Helper()
	p := process.Command(t, append([]string{"flow", "run"}, args...)...)
	p.Dir, p.Stdin = folder, strings.NewReader(stdin)
	return fmt.Sprintf("%d %s%s", p.Begin().Exit(), p.Out, p.Err)
}

func TestAFlowIsAProgram(t *testing.T) {
	t.Parallel()
	folder := folderOf(t, map[string]string{
		"exit.flow":  "flow {\nout exit_code: integer\ni = run read_stdin()\nrun write_stdout(content: i.lines)\nargv | drop 1 | map number(it) -> exit_code\n}",
		"save.flow":  "flow {\nrun write_file(path: \"saved\", content: \"kept\")\n}",
		"named.flow": "flow named {\nout exit_code: integer\n3 -> exit_code\n}",
	})
	check.Equal(t, flowIn(t, folder, "hi", "exit.flow", "--", "0"), "0 hi")
	check.Equal(t, flowIn(t, folder, "hi", "exit.flow", "--", "7"), "7 hi")
	check.Equal(t, flowIn(t, folder, "", "exit.flow", "--json", "--", "7"), "7 {\"exit_code\":7}\n")
	check.Contains(t, flowIn(t, folder, "", "exit.flow", "--", "256"), "1 INVALID_ARGUMENT", "from 0 to 255")
	check.Equal(t, flowIn(t, folder, "", "named.flow"), "0 3\n")
	check.Contains(t, flowIn(t, folder, "", "save.flow"), "1 PERMISSION_DENIED", "--allow-write")
	check.Equal(t, flowIn(t, folder, "", "save.flow", "--allow-write"), "0 ")
	saved, err := os.ReadFile(filepath.Join(folder, "saved"))
	check.OK(t, err)
	check.Equal(t, string(saved), "kept")
	stdout, stderr, _ := process.Run(t, nil, "flow", "check", "--embedded", filepath.Join(folder, "save.flow"))
	check.Contains(t, stdout+stderr, ": ok")
}

func TestOnlyFlowRunHasTheStandardActions(t *testing.T) {
	t.Parallel()
	const peek = "flow peek {\nout found: bool\ns = run stat_path(path: \".\")\ns.exists -> found\n}"
	folder := folderOf(t, map[string]string{
		"peek.flow":   peek,
		"remote.flow": peek + "\nflow {\ncall peek()\n}",
		"mesh.flow":   "flow {\nout r: string\nf = call read_file(name: \"x\")\nf.said -> r\n}",
	})
	check.Equal(t, flowIn(t, folder, "", "peek.flow"), "0 true\n")
	check.Contains(t, flowIn(t, folder, "", "remote.flow", "--embedded"), "1 NOT_FOUND", "stat_path")

	tools := folderOf(t, map[string]string{"peek.flow": peek, "read.flow": "flow read_file {\nin name: string\nout said: string\nname -> said\n}"})
	dev := process.Start(t, "dev", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--flow-actions", "--tools", tools)
	url := dev.Await(`ready at (nats://[\d.:]+)`)
	for _, call := range [][]string{{"peek"}, {"flow_run", "source=" + peek}} {
		_, stderr, _ := process.Run(t, nil, append([]string{"call", "-s", url}, call...)...)
		check.Contains(t, stderr, "NOT_FOUND", "stat_path")
	}
	// An action of the mesh keeps its own ports, although a standard one has its name.
	check.Equal(t, flowIn(t, folder, "", "mesh.flow", "-s", url), "0 x\n")
}

// The wanted outputs of the programs are those of A11 0.4.4's own interpreter.
func TestA11sFlowProgramsRunUnchanged(t *testing.T) {
	t.Parallel()
	programs := check.Shared(t, "a11-flows")
	const text = "a warning\r\nBEGIN\nkeep 1\n\nkeep é\nEND\nOF it\nlast warning"
	folder := folderOf(t, map[string]string{"in.txt": text, "from.bin": "\xff\x00\n"})
	run := func(t *testing.T, name string, args ...string) string {
		return flowIn(t, folder, text, append([]string{filepath.Join(programs, name+".flow")}, args...)...)
	}
	t.Run("watch", func(t *testing.T) {
		if t.Parallel(); testing.Short() {
			t.Skip("it watches for ten seconds")
		}
		check.Contains(t, run(t, "watch", "--", "in.txt"), "0 1  20", "Z  55 bytes\n2  20")
	})
	check.Equal(t, run(t, "greet"), "0 Hello, world!\n")
	check.Equal(t, run(t, "greet", "--", "Ada"), "0 Hello, Ada!\n")
	check.Equal(t, run(t, "wc"), "0 8\n")
	check.Equal(t, run(t, "grep", "--", "warning"), "0 a warning\nlast warning\n")
	check.Equal(t, run(t, "grep", "--", "nothing"), "1 ")
	check.Equal(t, run(t, "span", "--", "END\nOF"), "0 END / OF it\n")
	check.Equal(t, run(t, "extract", "--", "BEGIN", "END"), "0 keep 1\n\nkeep é\n")
	check.Contains(t, run(t, "poll", "--", "in.txt"), "0 1: 55 bytes\n2: 55 bytes\n")
	check.Equal(t, run(t, "copy", "--allow-write", "--", "from.bin", "to.bin"), "0 3\n")
	copied, err := os.ReadFile(filepath.Join(folder, "to.bin"))
	check.OK(t, err)
	check.Equal(t, string(copied), "\xff\x00\n")

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"got":"%s"}`, body)
	}))
	defer server.Close()
	fetch := func(flow string, args ...string) string {
		return run(t, "http", append(args, "--allow-local-net", "--json", "--flow", flow, "url="+server.URL)...)
	}
	check.Contains(t, fetch("read-a-page"), "0 {", `"code":200`, `"ok":true`, `got`)
	check.Contains(t, fetch("only-if-json"), "0 {", `"decoded":{"got":""}`)
	check.Contains(t, fetch("inspect-a-url"), "0 {", `"size":10`, `["content-type","application/json"]`)
	check.Contains(t, fetch("send-a-stream", "parts=a", "parts=b"), "0 {", `ab`)
}
