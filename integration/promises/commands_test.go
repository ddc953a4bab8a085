package promises

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
)

var (
	// notRun are commands that run this suite, measure, install, or need a
	// container engine, a cluster or A11's client.
	notRun = regexp.MustCompile(`(?m)^(go (test|install|get|run \./(cmd/actionmesh/internal/release|integration/bench))|\.ci/run|npm|micromamba|\(cd \.\./|docker|helm|node upper\.mjs).*\n`)
	// needs are the programs that a script needs if it matches.
	needs = map[string]string{
		"bash": ``, "curl": `curl `, "jq": `jq `, "openssl": `openssl `, "nats": `(?m)^nats `, "python3": `examples/(tools|records)`,
	}
	background = regexp.MustCompile(`(?m)^(.*) &( +#.*)?$`)
	transcript = regexp.MustCompile(`(?s)^\$ (.*?)\n(.*)`)
)

// script returns the commands of a page. Those of a console block must print
// what the page shows.
func (p page) script(t *testing.T, addresses *strings.Replacer) (script string) {
	for _, b := range p.blocks {
		switch text := addresses.Replace(b.text); {
		case b.language == "sh":
			script += background.ReplaceAllString(notRun.ReplaceAllString(text, ""), "BACKGROUND=1 $1")
		case b.language == "console":
			script += transcript.ReplaceAllString(text, "diff <(trap - ERR; $1 2>&1) - <<'END'\n${2}END\n")
		case b.language == "js" && !strings.Contains(text, "@curiositystack/a11"):
			file := filepath.Join(t.TempDir(), "snippet.mjs")
			check.OK(t, os.WriteFile(file, []byte(text), 0o600))
			node := check.NodeScript(t, file)
			script += fmt.Sprintf("%q %q\n", node[0], node[1])
		}
	}
	return script
}

// readersFolder returns a folder with the files that the manual's commands name.
func readersFolder(t *testing.T) string {
	folder := t.TempDir()
	check.OK(t, os.CopyFS(filepath.Join(folder, "examples"), os.DirFS(filepath.Join(check.Root(), "examples"))))
	for _, path := range []string{"README.md", "go.mod", "integration/promises/testdata/top.flow"} {
		check.OK(t, os.WriteFile(filepath.Join(folder, filepath.Base(path)), []byte(read(t, path)), 0o600))
	}
	return folder
}

func TestTheManualsCommandsRun(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs other programs")
	}
	examples := t.TempDir()
	build := exec.Command("go", "build", "-race=false", "-buildvcs=false", "-ldflags=-s -w", "-o", examples, "./examples/hello", "./examples/tokens", "./examples/agent")
	build.Dir = check.Root()
	out, err := build.CombinedOutput()
	check.True(t, err == nil, "%s", out)
	for _, p := range manual(t) {
		t.Run(p.path, func(t *testing.T) {
			t.Parallel()
			broker, gateway, temporary := proxy.FreeAddress(), proxy.FreeAddress(), t.TempDir()
			script := p.script(t, strings.NewReplacer("127.0.0.1:4222", broker, "127.0.0.1:8080", gateway, "localhost:8080", gateway, "/tmp/", temporary+"/"))
			if script == "" {
				return
			}
			for program, pattern := range needs {
				if regexp.MustCompile(pattern).MatchString(script) {
					check.Program(t, program)
				}
			}
			shell := process.Other(t, "bash", "-c", read(t, "integration/promises/testdata/reader.sh")+script)
			shell.Dir = readersFolder(t)
			shell.Env = append(shell.Env, "BINARY="+process.Binary(t), "EXAMPLES="+examples, "NATS_URL=nats://"+broker,
				"BROKER="+broker, "GATEWAY="+gateway, "TMPDIR="+temporary, "XDG_CONFIG_HOME="+temporary)
			check.True(t, shell.Begin().Exit() == 0, "a command fails:\n%s\n%s", shell.Out, shell.Err)
			for _, failure := range []string{`"isError":true`, `"error":`, "TASK_STATE_FAILED", "Nats-Service-Error", "No responders"} {
				check.True(t, !strings.Contains(shell.Out.String()+shell.Err.String(), failure), "a command prints %s:\n%s\n%s", failure, shell.Out, shell.Err)
			}
		})
	}
}
