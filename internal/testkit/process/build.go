package process

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

const binaryPackage = "github.com/actionmesh/actionmesh/cmd/actionmesh"

// built has the programs of this test process, which Clean removes.
var built struct {
	sync.Mutex
	folders []string
	paths   map[[2]string]string // by module and target
}

// Binary returns the path of the binary, which is built once.
func Binary(t testing.TB) string {
	t.Helper()
	return Build(t, check.Root(), binaryPackage)
}

// Build builds target, a main package or the absolute path of a Go file, against
// the module in the folder module. It does so once, and returns the program's
// path. There is no race detector, so that memory figures are real.
func Build(t testing.TB, module, target string) string {
	t.Helper()
	return buildOnce(t, [2]string{module, target}, func(folder string) string {
		path := filepath.Join(folder, "actionmesh")
		// Go does not link a program again that is up to date, so the packages of a run
		// pass theirs on. If that fails, as across file systems, each links its own.
		last := filepath.Join(cacheFolder(t), fmt.Sprintf("program-%.8x", sha256.Sum256([]byte(module+" "+target))))
		_ = os.Link(last, path)
		build := exec.Command("go", "build", "-race=false", "-buildvcs=false", "-ldflags=-s -w", "-o", path, target)
		build.Dir = module
		_, err := output(build)
		check.OK(t, err)
		_ = os.Remove(last)
		_ = os.Link(path, last)
		return path
	})
}

// cacheFolder returns a folder that is kept between runs.
func cacheFolder(t testing.TB) string {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = t.TempDir()
	}
	folder := filepath.Join(cache, "actionmesh-test")
	check.OK(t, os.MkdirAll(folder, 0o700))
	return folder
}

// buildOnce returns the path of what build has made for key, in a folder of its own.
func buildOnce(t testing.TB, key [2]string, build func(folder string) (path string)) string {
	t.Helper()
	built.Lock()
	defer built.Unlock()
	if path, ok := built.paths[key]; ok {
		return path
	}
	folder, err := os.MkdirTemp("", "actionmesh-test-")
	check.OK(t, err)
	built.folders = append(built.folders, folder)
	path := build(folder)
	if built.paths == nil {
		built.paths = map[[2]string]string{}
	}
	built.paths[key] = path
	return path
}

// output runs command, and returns its standard output. An error quotes its
// standard error.
func output(command *exec.Cmd) ([]byte, error) {
	stderr := newOutput()
	command.Stderr = stderr
	stdout, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w: %s", command.Args, err, stderr)
	}
	return stdout, nil
}

// Clean removes what was built, and exits. Give it to goleak.Cleanup in TestMain.
func Clean(exitCode int) {
	for _, folder := range built.folders {
		_ = os.RemoveAll(folder) // the system cleans up what is left
	}
	os.Exit(exitCode)
}
