//go:build unix

package tools_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools"
)

// scripted's tools run the statements that a call gives them, and return r.
const scripted = `
import ast, asyncio, concurrent.futures, multiprocessing, os, signal, sys, threading, time
from agent_actions import udf_tool

def square(n): return n * n

@udf_tool
def run(data):
    globals()["r"] = None
    exec(data, globals())
    return r

@udf_tool
async def run_async(data):
    globals()["r"] = None
    await eval(compile("await asyncio.sleep(0)\n" + data, "<call>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), globals())
    return r
`

func serveScripted(t *testing.T) (_ *mesh.Registry, workerLog *logBook) {
	check.Program(t, "python3")
	t.Parallel()
	workerLog = &logBook{}
	_, registry := load(t, tools.Config{
		Dirs: []string{files{"scripted.py": scripted}.writeTo(t, t.TempDir())},
		Log:  slog.New(slog.NewTextHandler(workerLog, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	return registry, workerLog
}

// logOf runs statements, and returns their call's log.
func logOf(t *testing.T, registry *mesh.Registry, tool, statements string) string {
	t.Helper()
	ctx, log := check.Context(t), &logBook{}
	action, err := start(ctx, registry, tool, []string{code(statements + "\nprint('the end')")}, mesh.WithLog(slog.NewTextHandler(log, nil)))
	check.OK(t, err)
	_, err = finish(ctx, action)
	check.OK(t, err)
	log.await(t, "the end")
	log.mu.Lock()
	defer log.mu.Unlock()
	return log.text.String()
}

func TestAForkedChildNeverAnswers(t *testing.T) {
	registry, _ := serveScripted(t)
	for _, tool := range []string{"run", "run_async"} {
		for ending, status := range map[string]string{"sys.exit(0)": "0", "sys.exit(3)": "3", "1/0": "1", "r = -1": "0"} {
			statements := "pid = os.fork()\nif pid == 0: " + ending + "\nelse: r = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])"
			check.Equal(t, result(t, registry, tool, code(statements)), status)
			check.Equal(t, result(t, registry, tool, code("r = 42")), "42")
		}
	}
}

func TestAnInterpreterThatAnswersOutOfTurnIsReplaced(t *testing.T) {
	registry, _ := serveScripted(t)
	for _, stray := range []string{`V1 "secret"\n`, `V"secret"\n`, `\n`, `secret`} {
		before := result(t, registry, "run", code("r = os.getpid()"))
		_, err := call(t, registry, "run", code("os.write(4, b'"+stray+"')"))
		check.Fails(t, err, mesh.Internal, "no answer to this call")
		check.True(t, !strings.Contains(err.Error(), "secret"), "the error quotes the answer: %v", err)
		check.True(t, result(t, registry, "run", code("r = os.getpid()")) != before, "the interpreter was kept after %s", stray)
	}
}

func TestWhatACallLeftRunningStaysOutOfLaterLogs(t *testing.T) {
	registry, workerLog := serveScripted(t)
	for _, c := range []struct{ name, tool, leave, resume string }{
		{"thread", "run", "go = threading.Event()\nleft = threading.Thread(target=lambda: go.wait() and print('secret thread'))\nleft.start()", "go.set(); left.join()"},
		{"crash", "run", "go = threading.Event()\nleft = threading.Thread(target=lambda: go.wait() and {}['secret crash'])\nleft.start()", "go.set(); left.join()"},
		{"job", "run", "go = threading.Event()\npool = concurrent.futures.ThreadPoolExecutor(1)\nleft = pool.submit(lambda: go.wait() and print('secret job'))", "go.set(); left.result()"},
		{"task", "run_async", "go = asyncio.Event()\nasync def late(): await go.wait(); print('secret task'); sys.exit(1)\nleft = asyncio.create_task(late())", "go.set(); await asyncio.wait([left]); del left"},
	} {
		result(t, registry, c.tool, code(c.leave))
		log := logOf(t, registry, c.tool, c.resume)
		check.True(t, !strings.Contains(log, "secret"), "the next call's log has the %s's line: %s", c.name, log)
		workerLog.await(t, "secret "+c.name)
	}
	// A call's own threads, and its jobs on a pool that an earlier call made, are in its log.
	check.Contains(t, logOf(t, registry, "run", "pool.submit(print, 'my job').result()\nt = threading.Thread(target=print, args=['my thread']); t.start(); t.join()"), "my job", "my thread")

	result(t, registry, "run", code("go = threading.Event()\nleft = threading.Thread(target=lambda: go.wait() and print('secret'))\nleft.start()"))
	_, err := call(t, registry, "run", code("go.set(); left.join(); os.write(2, b'mine'); os._exit(1)"))
	check.Fails(t, err, mesh.Internal, "mine")
	check.True(t, !strings.Contains(err.Error(), "secret"), "the error quotes an earlier call: %v", err)
}

func TestACallCannotSilenceOrInterruptTheNext(t *testing.T) {
	registry, _ := serveScripted(t)
	result(t, registry, "run", code("sys.stdout.close(); sys.stdout = open(os.devnull, 'w'); signal.alarm(600)"))
	check.Contains(t, logOf(t, registry, "run", "print('alarm in', signal.alarm(0))"), "alarm in 0")
}

func TestAConnectionOutlastsItsAsyncCall(t *testing.T) {
	registry, _ := serveScripted(t)
	result(t, registry, "run_async", code(`
import socket
near, far = socket.socketpair()
reader, writer = await asyncio.open_connection(sock=near)
async def echo(reader, writer):
    while True: writer.write(await reader.readline())
server = asyncio.create_task(echo(*await asyncio.open_connection(sock=far)))`))
	for i := range 3 {
		check.Equal(t, result(t, registry, "run_async", code(fmt.Sprintf(`writer.write(b"%d\n"); r = int(await reader.readline())`, i))), fmt.Sprint(i))
		result(t, registry, "run", code("asyncio.run(asyncio.sleep(0))"))
	}
}

func TestProcessPoolsCanImportTheTool(t *testing.T) {
	check.Program(t, "python3")
	const tool = `
import csv, multiprocessing, helper
from agent_actions import udf_tool
pools = {}
def work(n): return helper.double(n)
@udf_tool
def %s(method):
    assert csv.reader
    if method not in pools: pools[method] = multiprocessing.get_context(method).Pool(1)
    return pools[method].map(work, [1, 2])
`
	registry := serve(t, files{"plain.py": fmt.Sprintf(tool, "plain"), "csv.py": fmt.Sprintf(tool, "shadowed"), "helper.py": "def double(n): return 2 * n"})
	for _, c := range [][2]string{{"plain", "spawn"}, {"plain", "spawn"}, {"plain", "fork"}, {"plain", "forkserver"}, {"shadowed", "spawn"}} {
		check.Equal(t, result(t, registry, c[0], code(c[1])), "[2,4]")
	}
}

func TestEachFolderImportsItsOwnModules(t *testing.T) {
	check.Program(t, "python3")
	registry := serve(t, files{
		"a/tool.py": "import helper, shared\n" + constant("a", "[__name__, helper.N, shared.N]"), "a/helper.py": "N = 1",
		"b/tool.py": "import other\n" + constant("b", "[__name__, other.other(0)]"), "b/helper.py": "N = 2",
		"b/other.py": "def late():\n import helper\n return helper.N\n" + constant("other", "late()"),
		"shared.py":  "N = 3\n" + constant("shared", "N"),
	})
	check.Equal(t, registry.Names(), []string{"a", "b", "other", "shared"})
	check.Equal(t, result(t, registry, "a", "data=0"), `["tool",1,3]`)
	check.Equal(t, result(t, registry, "b", "data=0"), `["tool",2]`)
}

func TestWatchFollowsAnImportedModule(t *testing.T) {
	check.Program(t, "python3")
	t.Parallel()
	dir := files{"a.py": "import _helper\n" + constant("a", "_helper.N"), "_helper.py": "N = 1"}.writeTo(t, t.TempDir())
	set, registry := load(t, tools.Config{Dirs: []string{dir}})
	check.OK(t, set.Watch(registry))
	files{"_helper.py": "N = 22"}.writeTo(t, dir)
	check.Eventually(t, "the new helper is used", func() bool {
		got, _ := call(t, registry, "a", "data=0")
		return got == "22"
	})
}

func TestTheFirstCallDoesNotImportAgain(t *testing.T) {
	check.Program(t, "python3")
	imports := filepath.Join(t.TempDir(), "imports")
	registry := serve(t, files{"a.py": fmt.Sprintf("with open(%q, 'a') as f: f.write('x')\n", imports) + constant("a", "1")})
	check.Equal(t, result(t, registry, "a", "data=0"), "1")
	count, err := os.ReadFile(imports)
	check.OK(t, err)
	check.Equal(t, string(count), "x")
}
