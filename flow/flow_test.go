package flow_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/flow"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	// The library for backtracking expressions keeps a clock for a second after use.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2.runClock"))
}

// invoke runs the default flow of source. inputs and the outputs are JSON.
func invoke(t testing.TB, source, inputs string, opts ...mesh.CallOption) (json.RawMessage, error) {
	t.Helper()
	var outputs json.RawMessage
	err := compiled(t, source).Invoke(check.Context(t), nil, json.RawMessage(cmp.Or(inputs, "{}")), &outputs, opts...)
	return outputs, err
}

func compiled(t testing.TB, source string) *flow.Flow {
	t.Helper()
	program, err := flow.Compile("test.flow", []byte(source))
	check.OK(t, err)
	chosen, err := program.Flow("")
	check.OK(t, err)
	return chosen
}

func sameJSON(t testing.TB, got json.RawMessage, want string) {
	t.Helper()
	var a, b any
	check.OK(t, errors.Join(json.Unmarshal(got, &a), json.Unmarshal([]byte(want), &b)))
	check.Equal(t, a, b)
}

func diagnostics(t testing.TB, err error) []flow.Diagnostic {
	t.Helper()
	mistakes, ok := errors.AsType[*flow.CompileError](err)
	check.True(t, ok && mesh.CodeOf(err) == mesh.InvalidArgument, "got %v, want a compile error", err)
	return mistakes.Diagnostics
}

type conformanceCase struct {
	Name, Source string
	Inputs, Want json.RawMessage
	WantCode     string              `json:"want_code"`
	CompileError *struct{ Line int } `json:"want_compile_error"`
}

func conformanceCases(t testing.TB) (cases []conformanceCase) {
	data, err := os.ReadFile("testdata/cases.jsonl")
	check.OK(t, err)
	for line := range bytes.Lines(data) {
		var c conformanceCase
		check.OK(t, json.Unmarshal(line, &c))
		cases = append(cases, c)
	}
	check.Equal(t, len(cases), 70)
	return cases
}

func TestConformance(t *testing.T) {
	for _, c := range conformanceCases(t) {
		t.Run(c.Name, func(t *testing.T) {
			for _, source := range []string{c.Source, "\ufeff" + strings.ReplaceAll(c.Source, "\n", "\r\n")} {
				if c.CompileError != nil {
					_, err := flow.Compile("test.flow", []byte(source))
					check.Equal(t, diagnostics(t, err)[0].Line, c.CompileError.Line)
				} else if got, err := invoke(t, source, string(c.Inputs)); c.WantCode != "" {
					check.Equal(t, mesh.CodeOf(err).String(), c.WantCode)
				} else {
					check.OK(t, err)
					sameJSON(t, got, string(c.Want))
				}
			}
		})
	}
}
