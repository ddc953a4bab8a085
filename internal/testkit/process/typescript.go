package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// TypeScript returns the folder of a copy of the TypeScript SDK, which is compiled
// once. Tests of several packages run at once, so none builds in the checkout.
// Without Node, or before `npm ci` in sdk/typescript, it does as [check.Program] does.
func TypeScript(t testing.TB) string {
	t.Helper()
	check.Program(t, "node")
	source := filepath.Join(check.Root(), "sdk", "typescript")
	if _, err := os.Stat(filepath.Join(source, "node_modules", "typescript")); err != nil {
		check.Lacks(t, "`npm ci` in sdk/typescript", err)
	}
	return buildOnce(t, [2]string{source}, func(folder string) string {
		sdk := filepath.Join(folder, "typescript")
		for _, name := range []string{"src", "tests"} {
			check.OK(t, os.CopyFS(filepath.Join(sdk, name), os.DirFS(filepath.Join(source, name))))
		}
		for _, name := range []string{"package.json", "tsconfig.json"} {
			text, err := os.ReadFile(filepath.Join(source, name))
			check.OK(t, err)
			check.OK(t, os.WriteFile(filepath.Join(sdk, name), text, 0o644))
		}
		for _, name := range []string{"node_modules", filepath.Join("..", "testdata")} {
			check.OK(t, os.Symlink(filepath.Join(source, name), filepath.Join(sdk, name)))
		}
		printed, err := exec.Command(filepath.Join(sdk, "node_modules", ".bin", "tsc"), "-p", sdk).CombinedOutput()
		check.True(t, err == nil, "tsc: %v\n%s", err, printed)
		return sdk
	})
}

// Node returns a process of Node in the folder of [TypeScript], where a script can
// import the SDK by its name.
func Node(t testing.TB, args ...string) *Process {
	t.Helper()
	folder := TypeScript(t)
	p := Other(t, "node", args...)
	p.Dir = folder
	p.Env = append(p.Env, "ACTIONMESH_BINARY="+Binary(t))
	return p
}

// NodeTool is [Node] for a program that the SDK is developed with, such as tsc.
func NodeTool(t testing.TB, name string, args ...string) *Process {
	t.Helper()
	folder := TypeScript(t)
	p := Other(t, filepath.Join(folder, "node_modules", ".bin", name), args...)
	p.Dir = folder
	return p
}
