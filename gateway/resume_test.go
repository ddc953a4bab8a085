package gateway_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/moving"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

// wordsIn returns the words of a stream that has succeeded, and has voided none.
func wordsIn(events *stream) (words string) {
	events.t.Helper()
	all := events.rest()
	for _, event := range all {
		kind := gjson.Get(event, "kind").Str
		check.True(events.t, words == "" || kind != "attempt" && kind != "rewind", "%s follows a value", event)
		if kind == "value" && gjson.Get(event, "payload.port").Str == "words" {
			words += gjson.Get(event, "payload.value").Str
		}
	}
	check.Equal(events.t, all[len(all)-2], `{"type":"result","result":{"output":3}}`)
	return words
}

// printed returns the standard output of a command that succeeds, without the line of the result.
func (s *site) printed(args ...string) string {
	s.t.Helper()
	skipIfShort(s.t)
	stdout, stderr, code := process.Run(s.t, nil, append(args, "-s", s.mesh.URL())...)
	check.True(s.t, code == 0, "it exits with %d: %s", code, stderr)
	before, after, found := strings.Cut(stdout, "output: 3\n")
	check.True(s.t, found, "there is no result in %s", stdout)
	return before + after
}

// The doors A11, A2A and /ws have this test in their own packages.
func TestAMoveIsInvisible(t *testing.T) {
	t.Parallel()
	const (
		text      = `{"text":"a b c"}`
		arguments = `{"arguments":` + text + `}`
		result    = `{"output":3,"words":["a","b","c"]}`
		lines     = "words: a\nwords: b\nwords: c\n"
	)
	stored := func(s *site) string { return "GET /calls/" + s.submit("spell", text) }
	for name, door := range map[string]struct {
		want string
		use  func(*site) string
	}{
		"result":   {result, func(s *site) string { return s.invoke("spell", text).result() }},
		"events":   {"abc", func(s *site) string { return wordsIn(s.events("POST /invoke/spell", arguments)) }},
		"download": {"abc", func(s *site) string { return s.do("POST /invoke/spell?download=words", arguments).is(200).body }},
		"upload":   {result, func(s *site) string { return s.do("POST /invoke/spell?upload=text", "a b c").result() }},
		"nats":     {result, func(s *site) string { return s.request("am.invoke.spell", arguments).result() }},
		"mcp": {result, func(s *site) string {
			answer, err := s.model("").try("spell", text, nil)
			check.OK(s.t, err)
			return jsonOf(s.t, answer.StructuredContent)
		}},
		"stored events":   {"abc", func(s *site) string { return wordsIn(s.events(stored(s)+"/events", "")) }},
		"stored result":   {result, func(s *site) string { return s.do(stored(s)+"/result", "").result() }},
		"stored download": {"abc", func(s *site) string { return s.do(stored(s)+"/result?download=words", "").is(200).body }},
		"call":            {lines, func(s *site) string { return s.printed("call", "spell", "text=a b c") }},
		"attach":          {lines, func(s *site) string { return s.printed("attach", s.submit("spell", text)) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check.Equal(t, door.use(join(t, moving.Mesh(t), gateway.Config{})), door.want)
		})
	}
}
