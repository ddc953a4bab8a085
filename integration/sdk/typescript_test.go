package sdk

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

// nodeProgram returns what makes a process of one of the table's two programs.
func nodeProgram(role string) func(*testing.T, string) *process.Process {
	return func(t *testing.T, url string) *process.Process {
		return process.Node(t, filepath.Join("tests", "programs", "node.js"), role, url)
	}
}

// nodeScript is [pythonProgram] for Node.
func nodeScript(name string) func(*testing.T, string) *process.Process {
	return func(t *testing.T, url string) *process.Process {
		return process.Node(t, filepath.Join("tests", "programs", name), url)
	}
}

// outsideGo begins a test in which the race detector would see nothing.
func outsideGo(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs no Go in this process")
	}
	t.Parallel()
}

// bundle returns a script in the SDK's folder, with all that it imports, as a page gets it.
func bundle(t *testing.T, path string) string {
	return succeeds(t, process.NodeTool(t, "esbuild", "--bundle", "--minify", "--format=esm", "--platform=browser", path))
}

func TestTheTypeScriptSDKsOwnSuite(t *testing.T) {
	outsideGo(t)
	files, err := filepath.Glob(filepath.Join(process.TypeScript(t), "tests", "*.test.js"))
	check.True(t, len(files) > 0, "there are no tests: %v", err)
	t.Log(succeeds(t, process.Node(t, append([]string{"--test", "--test-timeout=120000", "--test-reporter=spec"}, files...)...)))
}

func TestACallingPageIsUnder20KB(t *testing.T) {
	outsideGo(t)
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write([]byte(bundle(t, filepath.Join("tests", "programs", "calling.js"))))
	check.OK(t, err)
	check.OK(t, w.Close())
	t.Logf("it is %d bytes", compressed.Len())
	check.True(t, compressed.Len() < 20_000, "it is %d bytes", compressed.Len())
}

// The manual's programs are compiled and run in a project that has only the packed SDK and zod.
func TestThePackedSDKRunsTheManual(t *testing.T) {
	outsideGo(t)
	sdk, project := process.TypeScript(t), t.TempDir()
	inProject := func(p *process.Process) string {
		p.Dir = project
		return succeeds(t, p)
	}
	// TypeScript has built dist, which other tests are reading.
	tarball := inProject(process.Other(t, check.Program(t, "npm"), "pack", "--silent", "--offline", "--ignore-scripts", sdk))
	installed := filepath.Join(project, "node_modules", "actionmesh")
	check.OK(t, os.MkdirAll(installed, 0o755))
	inProject(process.Other(t, check.Program(t, "tar"), "-xzf", strings.TrimSpace(tarball), "--strip-components=1", "-C", installed))
	for _, name := range []string{"ws", "zod"} {
		check.OK(t, os.Symlink(filepath.Join(sdk, "node_modules", name), filepath.Join(project, "node_modules", name)))
	}
	check.OK(t, os.CopyFS(project, os.DirFS(filepath.Join(sdk, "tests", "manual"))))

	s := startSite(t, 0)
	check.OK(t, os.WriteFile(filepath.Join(project, "actions.ts"), []byte(succeeds(t, process.Command(t, "types", "--lang", "ts", "-s", s.urls[bridge]))), 0o644))
	inProject(process.NodeTool(t, "tsc"))
	run := process.Node(t, "--input-type=module", "-e", `await (await import("./manual.js")).run(process.argv[1])`, s.urls[webSocket])
	check.Golden(t, filepath.Join(check.Root(), "sdk", "typescript", "tests", "manual", "output.txt"), inProject(run))
}
