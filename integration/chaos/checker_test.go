//go:build unix

package chaos

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

var sabotage = flag.Bool("sabotage", false, "show that the checker finds a broken engine")

var wrongOrDoubled = regexp.MustCompile(`call \d+ is (wrong|doubled).*`)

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
			[]string{"-only-calls=^resumable$|long", "-only-faults=drops", "-calls=1500", "-faults=20"},
		},
		"a step with no fence": {
			"internal/job/write.go", "if !w.alone {", "if false {",
			[]string{"-only-calls=stepwise", "-only-faults=worker 0 freezes", "-calls=400", "-faults=4", "-lease=500ms"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			program := buildWith(t, c.file, c.sound, c.broken)
			// A fault shows only if it lands on a write, which no seed can promise.
			var run *process.Process
			for seed := range 8 {
				args := append(c.args, fmt.Sprint("-seed=", seed), "-test.run=^TestChaos$", "-go-only", "-no-baseline", "-patience=10s")
				run = process.Other(t, program, args...).Begin()
				exitCode := run.Exit()
				if finding := wrongOrDoubled.FindString(run.Out.String()); exitCode == 1 && finding != "" {
					t.Logf("seed %d: %s", seed, finding)
					return
				}
			}
			t.Fatalf("no run has found a wrong or doubled call. The last one said:\n%s%s", run.Out, run.Err)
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
