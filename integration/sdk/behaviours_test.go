package sdk

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

type behaviour struct {
	Name  string
	Steps []map[string]any
}

// decode keeps numbers as their text, so that none is rounded.
func decode[T any](t *testing.T, data []byte) (value T) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	check.OK(t, decoder.Decode(&value))
	return value
}

// expand writes out the shorthands of the table.
func expand(value any, unique string) any {
	switch value := value.(type) {
	case string:
		return strings.ReplaceAll(value, "$unique", unique)
	case []any:
		expanded := make([]any, len(value))
		for i := range value {
			expanded[i] = expand(value[i], unique)
		}
		return expanded
	case map[string]any:
		expanded := map[string]any{}
		for key, member := range value {
			if number, ok := member.(json.Number); ok && strings.HasPrefix(key, "$") {
				size, _ := number.Int64()
				return generate(key, int(size))
			}
			expanded[key] = expand(member, unique)
		}
		return expanded
	}
	return value
}

func generate(shorthand string, size int) any {
	if shorthand == "$bytes" {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
		return map[string]any{"base64": base64.StdEncoding.EncodeToString(data)}
	}
	numbers := make([]any, size)
	for i := range numbers {
		numbers[i] = json.Number(strconv.Itoa(i))
	}
	return numbers
}

// sameNumbers writes 1.0 as 1, since languages differ in that.
func sameNumbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		return json.Number(strings.TrimSuffix(string(value), ".0"))
	case []any:
		for i := range value {
			value[i] = sameNumbers(value[i])
		}
	}
	return value
}

// play does one step, and checks what it sees.
func play(t *testing.T, run runner, step map[string]any) {
	t.Helper()
	wanted, _ := step["sees"].(map[string]any)
	delete(step, "sees")
	encoded, err := json.Marshal(step)
	check.OK(t, err)
	seen := decode[map[string]any](t, run(t, encoded))
	failure, _ := seen["error"].(map[string]any)
	check.True(t, (failure != nil) == (wanted["error"] != nil), "%.200s saw the error %v, and wants %v", encoded, failure, wanted["error"])
	for key, want := range wanted {
		if key != "error" {
			check.True(t, reflect.DeepEqual(sameNumbers(seen[key]), want), "%.200s saw the %s %.300v, and wants %.300v", encoded, key, jsonOf(seen[key]), jsonOf(want))
			continue
		}
		for field, want := range want.(map[string]any) {
			if field == "message" {
				check.Contains(t, failure[field].(string), want.(string))
			} else {
				check.True(t, reflect.DeepEqual(failure[field], want), "%.200s saw %v, and wants the %s %v", encoded, failure, field, want)
			}
		}
	}
}

func jsonOf(value any) string {
	text, _ := json.Marshal(value) // it came from JSON
	return string(text)
}

func playTable(t *testing.T, run runner) {
	text, err := os.ReadFile(filepath.Join(check.Root(), "sdk", "testdata", "behaviours.json"))
	check.OK(t, err)
	for _, b := range decode[struct{ Behaviours []behaviour }](t, text).Behaviours {
		t.Run(b.Name, func(t *testing.T) {
			for _, step := range b.Steps {
				play(t, run, expand(step, t.Name()).(map[string]any))
			}
		})
	}
}

// playFromEveryCaller plays the table from Go, and from each language on each carrier.
func playFromEveryCaller(t *testing.T, s *site) {
	t.Run("from go", func(t *testing.T) { playTable(t, s.runner(t)) })
	for _, l := range languages {
		for _, c := range l.carriers {
			t.Run("from "+l.name+" by "+string(c), func(t *testing.T) {
				t.Parallel()
				playTable(t, processRunner(t, l.runner(t, s.urls[c])))
			})
		}
	}
}

func TestTheBehavioursOfAGoWorker(t *testing.T) {
	t.Parallel()
	s := startSite(t, 0)
	s.serveFixtures(t)
	playFromEveryCaller(t, s)
}

func TestTheBehavioursOfAnSDKsWorker(t *testing.T) {
	onEachCarrier(t, func(t *testing.T, l language, c carrier) {
		s := startSite(t, 0)
		serve(l.fixtures(t, s.urls[c]))
		playFromEveryCaller(t, s)
	})
}
