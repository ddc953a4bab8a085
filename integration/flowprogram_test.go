package integration

import (
	"fmt"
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
