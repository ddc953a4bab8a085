package sdk

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

// newProject returns the folder that `actionmesh init` has written.
func newProject(t *testing.T, language string) string {
	if testing.Short() {
		t.Skip("it runs no Go in this process")
	}
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new project")
	check.Contains(t, succeeds(t, process.Command(t, "init", dir, "--lang", language)), "actionmesh dev")
	return dir
}

func within(dir string, p *process.Process) *process.Process {
	p.Dir = dir
	return p
}

// streamsWords runs a project's worker and caller, as its README says.
func streamsWords(t *testing.T, worker, caller *process.Process) {
	s := startSite(t, 0)
	for _, p := range []*process.Process{worker, caller} {
		p.Env = append(p.Env, "NATS_URL="+s.urls[bridge], "GATEWAY_URL="+s.urls[webSocket])
	}
	worker.Begin().Await("is ready")
	caller.Args = append(caller.Args, "once", "upon")
	check.Eventually(t, "the gateway lists the action", func() bool {
		return strings.Contains(succeeds(t, process.Command(t, "list", "-s", s.urls[bridge])), "words")
	})
	check.Equal(t, succeeds(t, caller), "once\nupon\n")
	worker.Signal(syscall.SIGTERM)
	check.Equal(t, worker.Exit(), 0)
}

func TestANewPythonProject(t *testing.T) {
	dir := newProject(t, "python")
	test := process.Python(t, []string{"pytest"}, "-m", "pytest", "-q", "-p", "actionmesh.pytest_plugin")
	test.Env = append(test.Env, "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1")
	check.Contains(t, succeeds(t, within(dir, test)), "1 passed")
	streamsWords(t, within(dir, process.Python(t, nil, "worker.py")), within(dir, process.Python(t, nil, "caller.py")))
}

func TestANewTypeScriptProject(t *testing.T) {
	dir := newProject(t, "ts")
	sdk, modules := process.TypeScript(t), filepath.Join(dir, "node_modules")
	check.OK(t, os.Mkdir(modules, 0o700))
	check.OK(t, os.Symlink(sdk, filepath.Join(modules, "actionmesh")))
	for _, name := range []string{"zod", "@types"} {
		check.OK(t, os.Symlink(filepath.Join(sdk, "node_modules", name), filepath.Join(modules, name)))
	}
	succeeds(t, within(dir, process.NodeTool(t, "tsc")))
	check.Contains(t, succeeds(t, within(dir, process.Node(t, "--test", "dist/words.test.js"))), "pass 1")
	streamsWords(t, within(dir, process.Node(t, "dist/worker.js")), within(dir, process.Node(t, "dist/caller.js")))
}

// The project's own test runs where its source lies, with the rest of this module's.
func TestANewGoProject(t *testing.T) {
	dir := newProject(t, "go")
	succeeds(t, within(dir, process.Other(t, "go", "work", "init", ".", check.Root())))
	build := process.Other(t, "go", "build", "-race=false", "-buildvcs=false", "-ldflags=-s -w", "-o", "bin/", "./worker", "./caller")
	build.Env = os.Environ()
	succeeds(t, within(dir, build))
	streamsWords(t, process.Other(t, filepath.Join(dir, "bin", "worker")), process.Other(t, filepath.Join(dir, "bin", "caller")))
}

func TestANewProjectOverwritesNothing(t *testing.T) {
	dir := t.TempDir()
	check.OK(t, os.WriteFile(filepath.Join(dir, "worker.py"), []byte("mine"), 0o600))
	_, printed, code := process.Run(t, nil, "init", dir, "--lang", "Python")
	check.Equal(t, code, 1)
	check.Contains(t, printed, "worker.py exists already")
	files, err := os.ReadDir(dir)
	check.OK(t, err)
	check.Equal(t, len(files), 1)
}
