package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// findModules fails, and names the modules among its arguments that are missing.
const findModules = `import importlib.util, sys
missing = [name for name in sys.argv[1:] if not importlib.util.find_spec(name)]
sys.exit(" ".join(missing) or (sys.version_info < (3, 10) and "version 3.10") or 0)`

// Python returns a process of Python in the folder of its SDK, which it can import,
// and which then runs the binary. The interpreter is that of .ci/install/sdk-python.sh,
// or else python3. If it lacks the SDK's packages or the given modules, Python does
// as [check.Program] does.
func Python(t testing.TB, modules []string, args ...string) *Process {
	t.Helper()
	p := Other(t, SDKPython(t, modules...), args...)
	p.Dir = filepath.Join(check.Root(), "sdk", "python")
	p.Env = append(p.Env, "PYTHONPATH="+filepath.Join(p.Dir, "src"), "ACTIONMESH_BINARY="+Binary(t))
	return p
}

// SDKPython returns the interpreter that [Python] runs.
func SDKPython(t testing.TB, modules ...string) string {
	t.Helper()
	python := filepath.Join(check.Tools(), "sdk-python", "bin", "python")
	if _, err := os.Stat(python); err != nil {
		python = check.Program(t, "python3")
	}
	probe := append([]string{"-c", findModules, "msgpack", "pydantic", "websockets"}, modules...)
	if missing, err := exec.Command(python, probe...).CombinedOutput(); err != nil {
		check.Lacks(t, "Python with "+strings.TrimSpace(string(missing)), err)
	}
	return python
}
