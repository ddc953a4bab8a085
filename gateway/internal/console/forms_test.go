package console_test

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

// orderSchema is as Pydantic writes one.
const orderSchema = `{"type":"object","required":["address"],"properties":{
	"address":{"$ref":"#/$defs/Address"}, "note":{"anyOf":[{"type":"string"},{"type":"null"}]}, "items":{"type":"array","items":{"$ref":"#/$defs/Item"}}},
	"$defs":{"Address":{"type":"object","properties":{"city":{"type":"string"}}}, "Item":{"type":"object","properties":{"count":{"type":"integer","maximum":10}}}}}`

func order(description string) mesh.Binding {
	return mesh.Func("order", func(_ context.Context, data map[string]any) (map[string]any, error) { return data, nil },
		mesh.WithJSONSchema("input", orderSchema), mesh.WithDescription(description))
}

func TestForms(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t, samples.Bindings()...)
	first := m.AddWorker(worker.Config{}, order("As it was."))
	_, url := serve(t, m, gateway.Config{})
	b := open(t, url)

	b.step("nested values get controls, and an error marks its own", func(t *testing.T, b browser) {
		b.fills("order", "city", "Oslo", "note", "plain text")
		b.click(`[name="items.add"]`)
		b.sets("[name=count]", "11")
		b.click(".primary")
		b.sees(".mark", "“items[].count” must be at most 10, not 11")
		b.until("$('[name=count]').ariaInvalid == 'true' && $('.mark').getBoundingClientRect().bottom < innerHeight")
		b.sets("[name=count]", "2")
		b.click(".primary")
		b.sees(state, "succeeded")
		check.Equal(t, b.download("output")[1], `{"address":{"city":"Oslo"},"items":[{"count":2}],"note":"plain text"}`)
		b.sees(".snippet", `"city":"Oslo"`, `"count":2`)
	})
	b.step("a page follows its action, and keeps what was typed", func(t *testing.T, b browser) {
		check.OK(t, first.Close())
		m.AddWorker(worker.Config{}, order("As it is now."))
		b.sees("main", "As it is now.")
		check.Equal(t, eval[string](b, "$('[name=city]').value"), "Oslo")
	})
	b.step("Enter runs", func(_ *testing.T, b browser) {
		b.fills("tick", "count", "1")
		b.types("[name=every]", "1ms"+kb.Enter)
		b.sees(state, "succeeded")
	})
	b.step("a file can change, and be removed", func(t *testing.T, b browser) {
		path := fileOf(t, "one")
		b.runs("wordcount", "lines.file", path)
		b.sees(state, "succeeded")
		check.OK(t, os.WriteFile(path, []byte("edited since"), 0o600))
		check.OK(t, os.Chtimes(path, time.Time{}, time.Now().Add(time.Hour)))
		b.click(".primary")
		b.sees(".mark", "has changed since it was chosen")
		b.click(`[name="lines.remove"]`)
		b.sets("[name=lines]", "a b c")
		b.click(".primary")
		b.sees("[data-port=counts]", "words: 3")
	})
}
