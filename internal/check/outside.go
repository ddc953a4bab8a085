package check

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Root returns the folder of the module.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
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
		True(t, os.Getenv("REQUIRE_PROGRAMS") == "", "this test needs %s: %v", name, err)
		t.Skipf("this test needs %s: %v", name, err)
	}
	return path
}
