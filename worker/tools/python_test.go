package tools_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools"
)

// evaluator's tools evaluate the Python that a call gives them.
const evaluator = `
import copy, os, sys, time
from agent_actions import FileUDFResult, expectation_check, reprompt_validation, udf_tool
from agent_actions.config.schema import Granularity
from agent_actions.config.types import Granularity as Same

@expectation_check("x", params=())
@reprompt_validation("y")
def unused(): assert Same is Granularity

def throw(error): raise error
class Position(int): pass
def row(index): return FileUDFResult(outputs=[{"source_index": index, "data": {}}])

@udf_tool
def run(data): return eval(data)

@udf_tool(granularity=Granularity.FILE)
def run_file(items): return eval(items[0]["code"], {**globals(), "items": items})
`

func serveEvaluator(t *testing.T) *mesh.Registry {
	check.Program(t, "python3")
	return serve(t, files{"evaluator.py": evaluator})
}

func code(text string) string { return fmt.Sprintf("data=%q", text) }

func TestAMisbehavingToolFailsOnlyItsCall(t *testing.T) {
	registry := serveEvaluator(t)
	warm := result(t, registry, "run", code("os.getpid()"))
	for _, c := range []struct {
		code   string
		status mesh.Code
		parts  []string
	}{
		{`{}["k"]`, mesh.Unknown, []string{"KeyError: 'k'", "Traceback", `evaluator.py", line 16, in run`}},
		{`sys.exit(3)`, mesh.Unknown, []string{"SystemExit: 3", "in run"}},
		{`input()`, mesh.Unknown, []string{"EOFError"}},
		{`{1}`, mesh.Unknown, []string{"not JSON serializable"}},
		{`float("nan")`, mesh.Unknown, []string{"not JSON compliant"}},
		{`throw(ConnectionResetError())`, mesh.Unavailable, nil},
		{`throw(type("RateLimitError", (Exception,), {})())`, mesh.ResourceExhausted, nil},
	} {
		_, err := call(t, registry, "run", code(c.code))
		check.Fails(t, err, c.status, c.parts...)
	}
	check.Equal(t, result(t, registry, "run", code("os.getpid()")), warm)
	_, err := call(t, registry, "run", code("os._exit(7)"))
	check.Fails(t, err, mesh.Internal, "exit status 7")
	check.Equal(t, result(t, registry, "run", code(`'{"big": 12345678901234567890123, "s": "é"}'`)), `{"big":12345678901234567890123,"s":"é"}`)
}

func TestPrintsGoToTheLog(t *testing.T) {
	registry, ctx, log := serveEvaluator(t), check.Context(t), &logBook{}
	action, err := start(ctx, registry, "run", []string{code(`[print("V1", end=""), os.write(1, b"V2\n"), os.system("echo V3")]`)},
		mesh.WithLog(slog.NewTextHandler(log, nil)))
	check.OK(t, err)
	got, err := finish(ctx, action)
	check.OK(t, err)
	check.Equal(t, got, "[null,3,0]")
	log.await(t, "msg=V1")
	log.await(t, "channel=print\n")
}

func TestAHungToolEndsWithItsTraceback(t *testing.T) {
	check.Program(t, "python3")
	if testing.Short() {
		t.Skip("waits for a timeout")
	}
	t.Parallel()
	_, registry := load(t, tools.Config{Dirs: []string{files{"e.py": evaluator}.writeTo(t, t.TempDir())}, Timeout: 3 * time.Second})
	_, err := call(t, registry, "run", code("time.sleep(600)"))
	check.Fails(t, err, mesh.DeadlineExceeded, "ran for over 3s", `e.py", line 16 in run`)
	check.Equal(t, result(t, registry, "run", code("1")), "1")
}

func TestSlowCallsEachGetAnInterpreter(t *testing.T) {
	registry, log := serveEvaluator(t), &logBook{}
	ctx, cancel := context.WithCancel(check.Context(t))
	defer cancel()
	var hung []*mesh.Action
	for i := range min(runtime.GOMAXPROCS(0)+1, 5) {
		action, err := start(ctx, registry, "run", []string{code(fmt.Sprintf("print('in%d') or time.sleep(600)", i))}, mesh.WithLog(slog.NewTextHandler(log, nil)))
		check.OK(t, err)
		hung = append(hung, action)
	}
	for i := range hung {
		log.await(t, fmt.Sprint("in", i))
	}
	check.Equal(t, result(t, registry, "run", code("1")), "1")
	cancel()
	for _, action := range hung {
		check.Fails(t, action.Wait(check.Context(t)), mesh.Canceled)
	}
}

func TestFileToolsInPython(t *testing.T) {
	registry := serveEvaluator(t)
	run := func(text string) (string, error) {
		return call(t, registry, "run_file", fmt.Sprintf(`items={"code":%q}`, text), "items={\n\"n\":1}", `items={"n":2}`)
	}
	for text, want := range map[string]string{
		`items[1].update(n=5) or items[:0:-1]`: `{"source_index":2,"data":{"n":2}}|{"source_index":1,"data":{"n":5}}`,
		`row([2, 0])`:                          `{"source_index":[2,0],"data":{}}`,
		`row(None)`:                            `{"source_index":null,"data":{}}`,
		`[]`:                                   ``,
	} {
		got, err := run(text)
		check.OK(t, err)
		check.Equal(t, got, want)
	}
	for want, texts := range map[string][]string{
		"did not receive":      {`[{}]`, `[dict(items[1])]`, `[items[1].copy()]`, `[copy.copy(items[1])]`, `[copy.deepcopy(items[1])]`},
		"returns a list":       {`items[1]`, `None`},
		"needs a source_index": {`FileUDFResult([{"data": {}}])`},
		"needs a dict":         {`FileUDFResult([{"source_index": 0, "data": []}])`},
		"a built-in int":       {`row(-1)`, `row(True)`, `row(1.0)`, `row(Position(1))`, `row([])`, `row([0, None])`},
	} {
		for _, text := range texts {
			_, err := run(text)
			check.True(t, strings.Contains(fmt.Sprint(err), want), "%s: %v", text, err)
		}
	}
}

func TestNewInterpretersRunTheSourceThatWasLoaded(t *testing.T) {
	check.Program(t, "python3")
	t.Parallel()
	latin1 := "# coding: latin-1\n" + constant("b", "['\xe9']")
	dir := files{"e.py": evaluator, "b.py": latin1}.writeTo(t, t.TempDir())
	_, registry := load(t, tools.Config{Dirs: []string{dir}})
	files{"e.py": "def broken(:", "b.py": constant("b", "2")}.writeTo(t, dir)
	_, err := call(t, registry, "run", code("1/0"))
	check.Fails(t, err, mesh.Unknown, "ZeroDivisionError", "def run(data): return eval(data)")
	check.Equal(t, result(t, registry, "b", "data={}"), `["é"]`)
}

func TestOnlyAListOfObjectsIsAFile(t *testing.T) {
	check.Program(t, "python3")
	registry := serve(t, files{"size.py": constant("size", "len(data)"), "same.py": constant("same", "data"), "e.py": evaluator})
	for data, want := range map[string]string{`[1,2,3]`: "3", `[]`: "0", `[{},["a","b"]]`: "2"} {
		check.Equal(t, result(t, registry, "size", "data="+data), want)
	}
	check.Equal(t, result(t, registry, "same", `data=[{"n":1}]`), `[{"source_index":0,"data":{"n":1}}]`)
	_, err := call(t, registry, "size", "data=[{}]")
	check.Fails(t, err, mesh.Unknown, "is taken as a file", "put it in an object")
	_, err = call(t, registry, "run_file", "items={}", "items=[1]")
	check.Fails(t, err, mesh.InvalidArgument, "items[1] is [1]; a file tool takes objects")
}
