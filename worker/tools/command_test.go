//go:build unix

package tools_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools"
)

func TestInputsStayText(t *testing.T) {
	registry := serve(t, files{
		"show.sh": "#!/bin/sh\nprintf '%s\\n' \"$@\" \"$GREETING\"\n",
		"show.yml": `
command: [./show.sh, "{{first}}", "--count={{count}}", "--note={{note}}", --, "{{last}}"]
env: {GREETING: "hello {{last}}"}
inputs: {first: {}, last: {}, count: {type: integer, default: 3}, note: {optional: true}}
stdout: {type: text}`,
	})
	check.Equal(t, result(t, registry, "show", "first=a b; $(echo c) * {{last}}", "last=-x"), "a b; $(echo c) * {{last}}|--count=3|--|-x|hello -x")
	for input, want := range map[string]string{
		"first=--help": "take for an option", "first=a\x00": "zero byte", "first=" + strings.Repeat("a", 200<<10): "over the limit", "note=": `"first"`,
	} {
		_, err := call(t, registry, "show", input, "last=z")
		check.Fails(t, err, mesh.InvalidArgument, want)
	}
	_, err := call(t, registry, "show", "first=a", "last=z", `count="many"`)
	check.Fails(t, err, mesh.InvalidArgument, "count")
}

func TestStreamTypes(t *testing.T) {
	registry := serve(t, files{
		"sorted.yml": "command: [sort]\nstdin: {port: in, type: text}\nstdout: {type: text}",
		"whole.yml":  "command: [cat]\nstdin: in\nstdout: {unary: true}",
		"values.yml": "command: [cat]\nstdin: {port: in, type: json}\nstdout: {type: json}",
		"prose.yml":  "command: [echo, hello]\nstdout: {type: json}",
	})
	check.Equal(t, result(t, registry, "sorted", "in=b", "in=", "in=a"), "|a|b")
	check.Equal(t, result(t, registry, "whole", "in=a\n", "in=b"), "a\nb")
	check.Equal(t, result(t, registry, "values", "in=[1,\n2]", "in=3"), "[1, 2]|3")
	_, err := call(t, registry, "prose")
	check.Fails(t, err, mesh.Internal, "not JSON", "hello")
}

func TestTheExitCodeBecomesTheStatus(t *testing.T) {
	registry := serve(t, files{"quit.yml": `
command: [sh, -c, 'echo "why $CODE" >&2; exit "$CODE"']
env: {CODE: "{{code}}"}
inputs: {code: {type: integer}}
exit_codes: {1: OK, 2: not_found}`})
	for exit, want := range []mesh.Code{mesh.OK, mesh.OK, mesh.NotFound, mesh.Unknown} {
		ctx, log := check.Context(t), &logBook{}
		action, err := start(ctx, registry, "quit", []string{fmt.Sprint("code=", exit)}, mesh.WithLog(slog.NewTextHandler(log, nil)))
		check.OK(t, err)
		_, err = finish(ctx, action)
		check.Equal(t, mesh.CodeOf(err), want)
		if log.await(t, fmt.Sprint("why ", exit)); err != nil {
			check.Contains(t, err.Error(), fmt.Sprint("exit status ", exit), "why")
			check.Equal(t, mesh.ErrorOf(err).Details["exit_code"], fmt.Sprint(exit))
		}
	}
}

func TestOutputComesWhileTheInputIsOpen(t *testing.T) {
	registry, ctx := serve(t, files{"copy.yml": "command: [cat]\nstdin: in"}), check.Context(t)
	schema, err := registry.Schema(ctx, "copy")
	check.OK(t, err)
	action := mesh.NewAction(schema)
	check.OK(t, action.Call(ctx, registry))
	check.OK(t, action.Input("in").Put(ctx, mesh.Chunk{Data: []byte("x")}))
	chunk, err := action.Output("stdout").Next(ctx)
	check.Equal(t, fmt.Sprint(string(chunk.Data), err), "x<nil>")
	action.Input("in").Abort(errors.New("cut short"))
	check.Fails(t, action.Wait(ctx), mesh.Unknown, "cut short")
}

func TestCancelEndsTheProcessGroup(t *testing.T) {
	// The grandchild ignores SIGTERM, and holds a pipe open for as long as it lives.
	pipe := filepath.Join(t.TempDir(), "pipe")
	check.OK(t, syscall.Mkfifo(pipe, 0o600))
	registry := serve(t, files{"hang.yml": `
command: [sh, -c, 'trap "" TERM; sleep 600 >"$PIPE" & wait']
env: {PIPE: "{{pipe}}"}
inputs: {pipe: {}}`})
	ctx := check.Context(t)
	action, err := start(ctx, registry, "hang", []string{"pipe=" + pipe})
	check.OK(t, err)
	held, err := os.Open(pipe)
	check.OK(t, err)
	defer held.Close()
	action.Cancel()
	check.Fails(t, action.Wait(ctx), mesh.Canceled)
	ended := make(chan error)
	go func() {
		_, err := io.ReadAll(held)
		ended <- err
	}()
	check.OK(t, check.Receive(t, ended))
}

func TestBadManifests(t *testing.T) {
	for manifest, want := range map[string]string{
		"command: gzip -c":                                      "a command is a list",
		"command: [echo, {{x}}]":                                "placeholders in quotes",
		"command: [echo]\nstdni: a":                             `line 2: unknown key "stdni"`,
		"command: [no-such-program]":                            "no-such-program",
		"command: ['{{x}}']\ninputs: {x: {}}":                   "program cannot come from an input",
		"command: [echo, '{{txt}}']\ninputs: {text: {}}":        `did you mean "text"`,
		"command: [echo]\ninputs: {x: {}}":                      "in no argument",
		"command: [echo, '{{x}}']\ninputs: {x: {type: list}}":   `the type "list"`,
		"command: [sh, -ec, 'echo {{x}}']\ninputs: {x: {}}":     "would run as code",
		"command: [cat]\nstdin: {type: txt}":                    `the type "txt"`,
		"command: [cat]\nstdout: {type: image/}":                `the type "image/"`,
		"command: []":                                           "needs a command",
		"command: [echo]\nexit_codes: {1: FINE}":                `"FINE" is not a status`,
		"command: [echo, '{{x}}']\ninputs: {x: {}}\nstdin: 'x'": `"x"`,
	} {
		_, err := tools.Load(t.Context(), tools.Config{Dirs: []string{files{"bad.yml": manifest}.writeTo(t, t.TempDir())}})
		check.Contains(t, fmt.Sprint(err), "bad.yml: ", want)
	}
}

func TestManifestsThatWouldMisplaceAnInput(t *testing.T) {
	const asCode, asValue, fine = "would run as code", `-o would take the next argument for its value; write them as one argument, such as "--option={{x}}"`, "<nil>"
	for command, want := range map[string]string{
		`env, sh, -c, "echo {{x}}"`:                                       asCode,
		`env, timeout, "5", /bin/sh, -c, "echo {{x}}"`:                    asCode,
		`env, bash, -c, -e, "echo {{x}}"`:                                 asCode,
		`sh, -c, --, "echo {{x}}"`:                                        asCode,
		`env, bash, --norc, -Eeuo, pipefail, -c, +o, posix, "echo {{x}}"`: asCode,
		`env, fish, "--command=echo {{x}}"`:                               asCode,
		`sh, -c, 'exec "$@"', sh, sh, -c, "echo {{x}}"`:                   asCode,
		`sh, -c, 'echo "$@"', sh, "-c{{x}}"`:                              fine,
		`sh, script.sh, -c, "--n={{x}}"`:                                  fine,
		`echo, -o, "{{x}}", in.txt`:                                       asValue,
		`echo, -o, "{{x}}.txt", in.txt`:                                   asValue,
		`echo, -v, "--out={{x}}", "-o{{x}}", "{{x}}", -l, --, "{{x}}"`:    fine,
	} {
		manifest := "command: [" + command + "]\ninputs: {x: {optional: true}}"
		set, err := tools.Load(t.Context(), tools.Config{Dirs: []string{files{"m.yml": manifest}.writeTo(t, t.TempDir())}})
		check.True(t, strings.Contains(fmt.Sprint(err), want), "%s: got %v, want %s", command, err, want)
		if err == nil {
			check.OK(t, set.Close())
		}
	}
	registry := serve(t, files{"m.yml": `{command: [printf, "%s ", -o, "{{x}}", in], inputs: {x: {optional: true, default: out}}}`})
	check.Equal(t, result(t, registry, "m"), "-o out in ")
}

func TestAProgressMeterReachesTheLogWhileTheCommandRuns(t *testing.T) {
	check.Program(t, "sh")
	registry := serve(t, files{"meter.yml": `{command: [sh, -c, 'printf "10%%\r20%%\r" >&2; cat'], stdin: data}`})
	ctx, log := check.Context(t), &logBook{}
	schema, err := registry.Schema(ctx, "meter")
	check.OK(t, err)
	action := mesh.NewAction(schema, mesh.WithLog(slog.NewTextHandler(log, nil)))
	check.OK(t, action.Call(ctx, registry))
	log.await(t, "msg=10% ")
	log.await(t, "msg=20% ")
	log.await(t, "channel=stderr\n") // with no file and line of the worker's after it
	check.OK(t, action.Input("data").Finalize(ctx))
	_, err = finish(ctx, action)
	check.OK(t, err)
}

func TestAManifestIsFoundInAnyYAMLStyle(t *testing.T) {
	check.Program(t, "echo")
	registry := serve(t, files{
		"braces.yml": "{command: [echo]}", "json.yml": `{"command": ["echo"]}`, "indented.yml": "  command: [echo]",
		"nested.yml": "job:\n  command: [echo]", "list.yml": "- command: [echo]",
	})
	check.Equal(t, registry.Names(), []string{"braces", "indented", "json"})
}
