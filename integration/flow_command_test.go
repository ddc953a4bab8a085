package integration

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

func flowFile(t *testing.T, source string) string {
	path := filepath.Join(t.TempDir(), "test.flow")
	check.OK(t, os.WriteFile(path, []byte(source), 0o600))
	return path
}

// flowCommand runs "actionmesh flow" with a private mesh, and expects an exit code.
func flowCommand(t *testing.T, exitCode int, verb string, args ...string) (stdout, stderr string) {
	t.Helper()
	stdout, stderr, got := process.Run(t, nil, append([]string{"flow", verb, "--embedded"}, args...)...)
	check.True(t, got == exitCode, "exit code %d, want %d: %s%s", got, exitCode, stdout, stderr)
	return stdout, stderr
}

func TestFlowConformanceOnTheCommandLine(t *testing.T) {
	t.Parallel()
	cases, err := os.ReadFile("../flow/testdata/cases.jsonl")
	check.OK(t, err)
	for line := range bytes.Lines(cases) {
		var c struct {
			Name, Source, Flow string
			Inputs             json.RawMessage
			Want               map[string]any
			Code               string              `json:"want_code"`
			Mistake            *struct{ Line int } `json:"want_compile_error"`
		}
		check.OK(t, json.Unmarshal(line, &c))
		t.Run(c.Name, func(t *testing.T) {
			path := flowFile(t, c.Source)
			args := []string{path, "--flow", c.Flow, "--json", "--input", cmp.Or(string(c.Inputs), "{}")}
			if c.Want == nil {
				_, stderr := flowCommand(t, 1, "run", args...)
				if c.Mistake != nil {
					c.Code = fmt.Sprintf("%s:%d", path, c.Mistake.Line)
				}
				check.True(t, strings.HasPrefix(stderr, c.Code+":"), "got %s, want %s", stderr, c.Code)
				return
			}
			stdout, _ := flowCommand(t, 0, "run", args...)
			var got map[string]any
			check.OK(t, json.Unmarshal([]byte(stdout), &got))
			for port, want := range c.Want {
				check.Equal(t, got[port], want)
			}
		})
	}
}

func TestFlowCommands(t *testing.T) {
	t.Parallel()
	examples, err := filepath.Glob("../examples/flow/*.flow")
	check.OK(t, err)
	stdout, _ := flowCommand(t, 0, "check", examples...)
	check.Equal(t, strings.Count(stdout, ": ok\n"), len(examples))

	wrong, unknown := flowFile(t, flowWith("1 -> q\n2 | frist 1 -> r")), flowFile(t, flowWith("call uper()"))
	_, stderr := flowCommand(t, 1, "check", wrong, unknown)
	check.Contains(t, stderr, wrong+`:3:6: unknown name "q"`, "\n    2 | frist 1 -> r\n        ^\n", unknown+`:3:6: unknown action "uper"; did you mean "upper"?`)

	for want, args := range map[string][]string{
		"Hello, Ada!\n":                {"../examples/flow/greet.flow", "name=Ada"},
		"ONE\nTWO\n":                   {"../examples/flow/shout.flow", "lines=one", "lines=", "lines=two"},
		"gave up: DEADLINE_EXCEEDED\n": {"../examples/flow/patient.flow", "nap=1h"},
		`{"slowest":[{"path":"/b","ms":90}],"total":2}` + "\n": {"../examples/flow/slowest.flow", "log=GET /a 5ms", "log=GET /b 90ms", "--json"},
		"@x\n3\n": {flowFile(t, "flow {\nout r: string stream\nargv | last 1 then text(argc) -> r\n}"), "--", "-v", "@x"},
		"far\n":   {flowFile(t, flowWith("o = call other()\no.s -> r\n}\nflow other {\nout s: string\n\"far\" -> s"))},
	} {
		stdout, _ := flowCommand(t, 0, "run", args...)
		check.Equal(t, stdout, want)
	}
	stdout, _ = flowCommand(t, 0, "run", "../examples/flow/shout.flow", "--graph")
	check.Contains(t, stdout, "flowchart LR", `[["call upper"]]`)
	_, stderr = flowCommand(t, 2, "run", "../examples/flow/greet.flow", "--flow", "gret")
	check.Contains(t, stderr, `did you mean "greet"`)
}

func TestFlowStreamsAGigabyteThroughThreeWorkers(t *testing.T) {
	check.Long(t, "it moves a gigabyte")
	_, url := process.Broker(t)
	processes := map[string]*process.Process{}
	for _, step := range []string{"one", "two", "three"} {
		work := "data -> result"
		if step == "three" {
			work = "s = run sha256(data: data)\ns.digest -> result"
		}
		tool := flowFile(t, "flow "+step+" {\nin data: bytes stream\nout result: bytes stream\n"+work+"\n}")
		processes[step], _ = process.Worker(t, url, "--tools", filepath.Dir(tool))
	}
	// The flow ends only when the test lets it, so that its memory can be read.
	chain := process.Command(t, "flow", "run", "-s", url, flowFile(t, `flow chain {
		in data: bytes stream
		out digest: string
		a = call one(data: data)
		b = call two(data: a.result)
		c = call three(data: b.result)
		c.result -> digest
		run sleep(duration: "1h")
	}`), "data=@-")
	sum := sha256.New()
	stdin, err := chain.StdinPipe()
	check.OK(t, err)
	processes["flow"] = chain.Begin()
	_, err = io.CopyBuffer(io.MultiWriter(stdin, sum), io.LimitReader(rand.NewChaCha8([32]byte{}), 1<<30), make([]byte, 1<<20))
	check.OK(t, cmp.Or(err, stdin.Close()))
	digest := chain.Await(`([0-9a-f]{64})`)
	for name, p := range processes {
		peak := p.PeakMiB()
		t.Logf("%s peaked at %d MiB", name, peak)
		check.True(t, peak < 300, "%s held %d MiB of a stream of 1024", name, peak)
	}
	check.Equal(t, digest, fmt.Sprintf("%x", sum.Sum(nil)))
}
