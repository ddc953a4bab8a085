package tools_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools"
)

// withSDK returns the configuration for files that import the SDK.
func withSDK(t *testing.T, f files) tools.Config {
	check.Program(t, "sh")
	t.Parallel()
	script := fmt.Sprintf("#!/bin/sh\nPYTHONPATH=%q exec %q \"$@\"\n", filepath.Join(check.Root(), "sdk", "python", "src"), process.SDKPython(t))
	python := filepath.Join(files{"python": script}.writeTo(t, t.TempDir()), "python")
	return tools.Config{Dirs: []string{f.writeTo(t, t.TempDir())}, Python: python}
}

const model = `
import os, pathlib, subprocess, time
from collections.abc import AsyncIterator
import actionmesh as am

def note(text):
    with pathlib.Path(__file__).with_name("notes").open("a") as notes: notes.write(text)

class Model:
    async def __aenter__(self):
        note("+")
        self.helper = subprocess.Popen(["sleep", "600"])
    async def __aexit__(self, *exc): note("-")

    @am.action
    def pids(self) -> str: return f"{os.getpid()} {self.helper.pid}"

    @am.action(slots=2)
    async def tag(self, words: am.Reader[str]) -> AsyncIterator[str]:
        async for word in words: yield word + "1"

    @am.action
    async def die(self) -> AsyncIterator[str]:
        yield "last"
        os._exit(3)

    @am.action
    async def hang(self) -> AsyncIterator[str]:
        yield "hanging"
        time.sleep(600)

if __name__ == "__main__":
    am.run(Model())
`

func notes(t *testing.T, cfg tools.Config) string {
	text, err := os.ReadFile(filepath.Join(cfg.Dirs[0], "notes"))
	check.OK(t, err)
	return string(text)
}

func awaitEnd(t *testing.T, pids string) {
	t.Helper()
	for word := range strings.FieldsSeq(pids) {
		pid, err := strconv.Atoi(word)
		check.OK(t, err)
		check.Eventually(t, "process "+word+" has ended", func() bool {
			stat, _ := os.ReadFile("/proc/" + word + "/stat")
			found, err := os.FindProcess(pid)
			return err != nil || found.Signal(syscall.Signal(0)) != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}

func TestAClassLoadsOnceAndAgainAfterItsProcessDies(t *testing.T) {
	cfg := withSDK(t, files{"csv.py": model, "client.py": "import actionmesh\nraise SystemExit('this file was run')"})
	set, registry := load(t, cfg)
	check.Equal(t, registry.Names(), []string{"die", "hang", "pids", "tag"})
	check.Equal(t, set.Tools()[0].Kind, tools.PythonAction)
	check.Equal(t, filepath.Base(set.Tools()[0].Path), "csv.py")
	first := result(t, registry, "pids")
	check.Equal(t, result(t, registry, "tag", "words=a", "words=b"), "a1|b1")
	check.Equal(t, notes(t, cfg), "+")

	files{"csv.py": "broken ("}.writeTo(t, cfg.Dirs[0])
	_, err := call(t, registry, "die")
	check.Fails(t, err, mesh.Unavailable)
	second := result(t, registry, "pids")
	awaitEnd(t, first)
	check.OK(t, set.Close())
	check.Equal(t, notes(t, cfg), "++-")
	awaitEnd(t, second)
}

func TestAReloadLetsACallFinishOnTheOldProcess(t *testing.T) {
	cfg, ctx := withSDK(t, files{"model.py": model}), check.Context(t)
	set, registry := load(t, cfg)
	check.OK(t, set.Watch(registry))
	old := result(t, registry, "pids")
	schema, err := registry.Schema(ctx, "tag")
	check.OK(t, err)
	running := mesh.NewAction(schema)
	check.OK(t, running.Call(ctx, registry))
	check.OK(t, running.Input("words").Put(ctx, mesh.Chunk{Data: []byte("a")}))
	_, err = running.Output("output").Next(ctx)
	check.OK(t, err)

	files{"model.py": strings.Replace(model, `"1"`, `"2"`, 1)}.writeTo(t, cfg.Dirs[0])
	check.Eventually(t, "the new code answers", func() bool { return result(t, registry, "tag", "words=a") == "a2" })
	check.OK(t, running.Input("words").Finalize(ctx, mesh.Chunk{Data: []byte("b")}))
	rest, err := finish(ctx, running)
	check.OK(t, err)
	check.Equal(t, rest, "b1")
	awaitEnd(t, old)
	check.Equal(t, notes(t, cfg), "++-")
}

func TestClosingEndsAProcessThatIgnoresACancellation(t *testing.T) {
	set, registry := load(t, withSDK(t, files{"model.py": model}))
	pids := result(t, registry, "pids")
	ctx, cancel := context.WithCancel(check.Context(t))
	defer cancel()
	hung, err := start(ctx, registry, "hang", nil)
	check.OK(t, err)
	_, err = hung.Output("output").Next(ctx)
	check.OK(t, err)
	cancel()
	check.OK(t, set.Close())
	awaitEnd(t, pids)
}

func TestAnActionCallsTheOtherTools(t *testing.T) {
	_, registry := load(t, withSDK(t, files{"say.yml": "command: [echo, hi]\nstdout: {port: line, type: text, unary: true}", "both.py": `
from actionmesh import Context, action as act
from agent_actions import udf_tool

@udf_tool
def double(data): return data * 2

@act
async def inner() -> int: return 2

@act
async def outer(ctx: Context) -> str:
    doubled = await ctx.call("double", {"data": await ctx.remote(inner)()})
    return f"{(await ctx.call('say'))['line'].strip()} {doubled['result']}"

@act
async def store(ctx: Context) -> str: return await ctx.submit("inner")
`}))
	check.Equal(t, result(t, registry, "outer"), "hi 4")
	_, err := call(t, registry, "store")
	check.Fails(t, err, mesh.FailedPrecondition, "Config.Conn")
}

func TestAnActionThatCannotLoadSaysHowToMendIt(t *testing.T) {
	const header, action = "import actionmesh as am\n", "\n    @am.action\n    def f(self) -> int: return 1\n"
	cfg := withSDK(t, files{
		"a/imports.py": header + "import absent\nclass A:" + action,
		"b/syntax.py":  header + "class B(:" + action,
		"c/needs.py":   header + "class C:\n    def __init__(self, path): pass" + action,
		"d/enters.py":  header + "class D:\n    def __enter__(self): raise OSError('no weights')\n    def __exit__(self, *exc): pass" + action,
		"e/helper.py":  header,
	})
	_, err := tools.Load(t.Context(), cfg)
	check.Contains(t, fmt.Sprint(err), "UDFLoadError", "imports.py", "'absent'", "Install it for", "syntax.py", "SyntaxError", "served = C(...)", "no weights")
	check.True(t, !strings.Contains(err.Error(), string(filepath.Separator)+"e:"), "a helper is no problem: %v", err)

	cfg.Dirs = []string{files{"slow.py": header + "import time; time.sleep(600)\nclass E:" + action}.writeTo(t, t.TempDir())}
	cfg.Timeout = 50 * time.Millisecond
	_, err = tools.Load(t.Context(), cfg)
	check.Contains(t, fmt.Sprint(err), "took over 50ms")

	bare := fmt.Sprintf("#!/bin/sh\nexec %q -I -S \"$@\"\n", process.SDKPython(t))
	cfg.Python, cfg.Timeout = filepath.Join(files{"python": bare}.writeTo(t, t.TempDir()), "python"), 0
	_, err = tools.Load(t.Context(), cfg)
	check.Contains(t, fmt.Sprint(err), "slow.py needs the package actionmesh", "pip install", "--python")
}

func TestATypeHintIsPublishedAndRefusesNothing(t *testing.T) {
	_, registry := load(t, withSDK(t, files{"hints.py": `
from __future__ import annotations
import dataclasses, datetime, enum
from typing import Literal, Optional, TypedDict
import pydantic
from typing_extensions import NotRequired
from agent_actions import udf_tool

class Size(enum.Enum): S = "s"
class Row(TypedDict):
    n: int
    note: NotRequired[Optional[str]]
    lost: Undefined
@dataclasses.dataclass
class Tree:
    size: Size
    children: list[Tree] = dataclasses.field(default_factory=list)
class Order(pydantic.BaseModel):
    day: datetime.date = pydantic.Field(alias="Day", description="When.")
    mode: Literal["a"] | int = 1

@udf_tool
def row(data: Row) -> Undefined: return [data]
@udf_tool
def tree(data: Tree): return [data]
@udf_tool
def order(data: dict[str, Order]): return [data]
@udf_tool
def unknown(data: Undefined): return [data]
@udf_tool
def bare(data): return [data]
@udf_tool(granularity="file")
def rows(data: list[Row]): return data
`}))
	const row = `{"type":"object","properties":{"n":{"type":"integer"},"note":{"type":["null","string"]},"lost":{}},"required":["n","lost"]}`
	for name, want := range map[string]string{
		"row": row, "rows": row, "unknown": "", "bare": "",
		"tree": `{"type":"object","properties":{"size":{"enum":["s"]},"children":{"type":"array","items":{"type":"object"}}},"required":["size"]}`,
		"order": `{"type":"object","additionalProperties":{"type":"object","properties":{"Day":{"type":"string","format":"date","description":"When."},` +
			`"mode":{"anyOf":[{"enum":["a"]},{"type":"integer"}]}},"required":["Day"]}}`,
	} {
		schema, err := registry.Schema(t.Context(), name)
		check.OK(t, err)
		if want != "" {
			want = `{"anyOf":[` + want + `,{}]}`
		}
		check.Equal(t, string(schema.Inputs[0].JSONSchema), want)
		if name != "rows" {
			check.Equal(t, result(t, registry, name, `data={"n":"x"}`), `[{"n":"x"}]`)
			check.Equal(t, result(t, registry, name, `data=7`), `[7]`)
		}
	}
	check.Contains(t, result(t, registry, "rows", `items={"other":1}`), `"other":1`)
}
