package promises

import (
	"log/slog"
	"os/exec"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

const module = "github.com/actionmesh/actionmesh/"

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m, goleak.Cleanup(process.Clean))
}

// listPackages returns the words of a go list template, for each package by its
// path in the module. The paths among them are within the module too.
func listPackages(t *testing.T, template string) map[string][]string {
	list := exec.Command("go", "list", "-f", "{{.ImportPath}} "+template, "./...")
	list.Dir = check.Root()
	out, err := list.Output()
	check.OK(t, err)
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "./")) {
		words := strings.Fields(line)
		packages[strings.TrimPrefix(words[0], "./")] = words[1:]
	}
	return packages
}
