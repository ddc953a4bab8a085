package check

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Root returns the folder of the module.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Shared returns the path of outside test data, which lies in a folder named
// shared beside the module, or skips the test.
func Shared(t testing.TB, path string) string {
	t.Helper()
	path = filepath.Join(Root(), "..", "shared", path)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("the outside test data is absent: %v", err)
	}
	return path
}

// Program returns the path of a program. Without it the test is skipped, or
// fails where REQUIRE_PROGRAMS is set, as it is in CI.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Lacks(t, name, err)
	}
	return path
}

// Lacks skips or fails a test for want of something, as [Program] does.
func Lacks(t testing.TB, what string, err error) {
	t.Helper()
	True(t, os.Getenv("REQUIRE_PROGRAMS") == "", "this test needs %s: %v", what, err)
	t.Skipf("this test needs %s: %v", what, err)
}

// Long skips a test that would make `go test ./...` slow, and says why. The test runs
// where LONG_TESTS is set, as it is in CI, and when -run picks it. With -short it never does.
func Long(t testing.TB, why string) {
	t.Helper()
	if testing.Short() || os.Getenv("LONG_TESTS") == "" && flag.Lookup("test.run").Value.String() == "" {
		t.Skipf("%s; LONG_TESTS=1 runs it", why)
	}
}

// Tools returns the folder in which .ci/install puts programs.
func Tools() string {
	home, _ := os.UserHomeDir()
	return cmp.Or(os.Getenv("TOOLS"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "actionmesh-ci"))
}

// NodeClients returns the folder in which .ci/install/node.sh has put the npm
// packages, and the Node 22 to run them with. Without them it does as [Program] does.
func NodeClients(t testing.TB) (node, dir string) {
	t.Helper()
	tools := Tools()
	dir = filepath.Join(tools, "node", "clients")
	Program(t, filepath.Join(dir, "node_modules", ".bin", "conformance"))
	return Program(t, filepath.Join(tools, "node", "bin", "node")), dir
}

// NodeScript returns the arguments that run an ES module, which can import those
// packages by name. The first is the program.
func NodeScript(t testing.TB, path string) []string {
	t.Helper()
	node, dir := NodeClients(t)
	script, err := os.ReadFile(path)
	OK(t, err)
	beside := t.TempDir()
	OK(t, os.Symlink(filepath.Join(dir, "node_modules"), filepath.Join(beside, "node_modules")))
	path = filepath.Join(beside, filepath.Base(path))
	OK(t, os.WriteFile(path, script, 0o644))
	return []string{node, path}
}
