//go:build unix

package chaos

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

var sabotage = flag.Bool("sabotage", false, "show that the checker finds a broken engine")

func TestTheCheckerFindsABrokenEngine(t *testing.T) {
	if !*sabotage {
		t.Skip("it compiles the engine twice; -sabotage runs it")
	}
	for name, c := range map[string]struct {
		file, sound, broken string
		args                []string
	}{
		"a link that delivers repeats": {
			"internal/link/link.go", "if seq != l.received+1 {",
			"if seq <= l.received && !more { return deliver(body) }; if seq != l.received+1 {",
			[]string{"-only-calls=^resumable$|long", "-only-faults=drops", "-calls=1500", "-faults=20", "-retention=2s"},
		},
		"a step with no fence": {
			"internal/job/write.go", "if !w.alone {", "if false {",
			[]string{"-only-calls=stepwise", "-only-faults=worker 0 freezes", "-calls=400", "-faults=4", "-lease=500ms"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			program := buildWith(t, c.file, c.sound, c.broken)
			run := process.Other(t, program, append(c.args, "-test.run=^TestChaos$", "-go-only", "-patience=10s")...).Begin()
			exitCode := run.Exit()
			finding := regexp.MustCompile(`call \d+ is (wrong|doubled).*`).FindString(run.Out.String())
			check.True(t, exitCode == 1 && finding != "", "the run found no wrong or doubled call:\n%s%s", run.Out, run.Err)
			t.Log(finding)
		})
	}
}

// buildWith builds this package's tests as if a file of the module had broken in place of sound.
func buildWith(t *testing.T, file, sound, broken string) (program string) {
	folder, path := t.TempDir(), filepath.Join(check.Root(), file)
	source, err := os.ReadFile(path)
	check.OK(t, err)
	check.True(t, strings.Count(string(source), sound) == 1, "%s must have %q once", file, sound)
	changed, overlay, program := filepath.Join(folder, "changed.go"), filepath.Join(folder, "overlay.json"), filepath.Join(folder, "chaos")
	check.OK(t, os.WriteFile(changed, []byte(strings.Replace(string(source), sound, broken, 1)), 0o600))
	text, err := json.Marshal(map[string]map[string]string{"Replace": {path: changed}})
	check.OK(t, err)
	check.OK(t, os.WriteFile(overlay, text, 0o600))
	build := process.Other(t, "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", overlay, "-o", program).Begin()
	check.True(t, build.Exit() == 0, "the build has failed: %s", build.Err)
	return program
}
