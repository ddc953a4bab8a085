package integration

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

var exampleTools = filepath.Join(check.Root(), "examples", "tools")

// folderOf returns a new folder with the given files.
func folderOf(t testing.TB, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		check.OK(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		check.OK(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
	return dir
}

func TestToolsAreFoundByFlagVariableAndProject(t *testing.T) {
	t.Parallel()
	dir := folderOf(t, map[string]string{
		"agent_actions.yml": "tool_path: [c]", "a/one.yml": "command: [echo]", "b/two.yml": "command: [echo]", "c/three.yml": "command: [echo]",
	})
	run := func(variable string, args ...string) string {
		p := process.Command(t, args...)
		p.Dir, p.Env = dir, append(p.Env, "TOOLS_PATH="+variable)
		check.True(t, p.Begin().Exit() == 0, "%v: %s", args, p.Err)
		return p.Out.String()
	}
	check.Contains(t, run("", "tools", "list"), "three  command  c/three.yml")
	check.Contains(t, run("a"+string(os.PathListSeparator)+"b", "tools", "list", "--json"), `"one"`, `"two"`)
	check.Contains(t, run("absent", "list", "--embedded", "--tools", "a", "--tools", "b"), "one", "two")
}

func TestToolsListSaysWhatItPassedOver(t *testing.T) {
	t.Parallel()
	files := map[string]string{"one.yml": "command: [echo]", "two.yml": "comand: [echo]"}
	for i := range 25 {
		files[fmt.Sprint(i, ".csv")] = ""
	}
	stdout, stderr, _ := process.Run(t, nil, "tools", "list", "--json", folderOf(t, files))
	check.True(t, json.Valid([]byte(stdout)), "%s", stdout)
	check.Contains(t, stderr, `two.yml": it has no top-level "command"`, "passed over 5 more")
}

func TestDevReloadsTools(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	dev := process.Start(t, "dev", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--store", t.TempDir(), "--tools", dir)
	url := dev.Await(`nats://[\d.:]+\d`)
	check.OK(t, os.WriteFile(filepath.Join(dir, "greet.yml"), []byte("command: [echo, hello]\nstdout: {type: text}"), 0o666))
	stdout, stderr, _ := process.Run(t, nil, "call", "-s", url, "--wait", "--timeout", "1m", "greet")
	check.True(t, stdout == "hello\n", "%s%s", stdout, stderr)
}

func TestGzipStreamsAGigabyte(t *testing.T) {
	check.Long(t, "moves a gigabyte")
	check.Program(t, "gzip")
	manifest, err := os.ReadFile(filepath.Join(exampleTools, "gzip.yml"))
	check.OK(t, err)
	_, url := process.Broker(t)
	worker, _ := process.Worker(t, url, "--tools", folderOf(t, map[string]string{"gzip.yml": string(manifest)}))

	block, blocks := bytes.Repeat([]byte("sixteen letters\n"), 1<<16), make([]io.Reader, 1<<10)
	for i := range blocks {
		blocks[i] = io.MultiReader(bytes.NewReader([]byte{byte(i)}), bytes.NewReader(block[1:]))
	}
	sent, received := crc32.NewIEEE(), crc32.NewIEEE()
	stdout, stderr, exit := process.Run(t, io.TeeReader(io.MultiReader(blocks...), sent), "call", "-s", url, "gzip", "level=1", "data=@-", "-o", "compressed=-")
	check.True(t, exit == 0, "%s", stderr)
	unpacked, err := gzip.NewReader(bytes.NewReader([]byte(stdout)))
	check.OK(t, err)
	size, err := io.Copy(received, unpacked)
	check.OK(t, err)
	check.Equal(t, []int64{size, int64(received.Sum32())}, []int64{1 << 30, int64(sent.Sum32())})
	check.True(t, worker.PeakMiB() < 128, "the worker held %d MiB", worker.PeakMiB())
}
