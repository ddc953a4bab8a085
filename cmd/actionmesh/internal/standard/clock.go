package standard

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

func clockActions() []mesh.Binding {
	return []mesh.Binding{
		define("ticker", ports{control}, ports{stream("ticks", mesh.TypeJSON), one("skipped", mesh.TypeJSON), one("count", mesh.TypeJSON)},
			tickerOptions{Every: duration(time.Second), For: forever}, tick),
		define("sleep_for", ports{optional("duration"), control}, ports{one("woke", mesh.TypeJSON)}, noOptions{}, sleep),
	}
}

// A duration is written as in a flow, or as a number of seconds.
type duration time.Duration

const forever = duration(math.MaxInt64)

func (d *duration) UnmarshalJSON(data []byte) error {
	text := string(data)
	_ = json.Unmarshal(data, &text) // a number stays as it is
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		text = fmt.Sprintf("%.9fs", seconds)
	}
	switch parsed, err := time.ParseDuration(strings.ReplaceAll(text, " ", "")); {
	case text == "null":
	case text == "forever":
		*d = forever
	case err != nil || parsed < 0:
		return fmt.Errorf("%.40s is not a duration such as 250ms or 1m30s", data)
	default:
		*d = duration(parsed)
	}
	return nil
}

// pause reports whether all of d has passed before ctx has ended.
func pause(ctx context.Context, d time.Duration) bool {
	return wait.Sleep(ctx, d) && ctx.Err() == nil
}

type tickerOptions struct {
	Every     duration `json:"every"`
	For       duration `json:"for"`
	Count     uint     `json:"count"`
	Immediate bool     `json:"immediate"`
	CatchUp   bool     `json:"catch_up"`
}

// tick schedules each tick from the start, so that a slow reader causes no drift.
func tick(c *call, o tickerOptions) error {
	every, running, start := time.Duration(o.Every), c.untilStopped(nil), time.Now()
	if every < time.Millisecond {
		return invalidf("the option every is %v; want 1ms or more", every)
	}
	offset := every
	if o.Immediate {
		offset = 0
	}
	var given, skipped uint
	for ; offset <= time.Duration(o.For) && (o.Count == 0 || given < o.Count); offset += every {
		due := start.Add(offset)
		if !pause(running, time.Until(due)) {
			break
		}
		late := time.Since(due)
		if late >= every && !o.CatchUp {
			skipped++
			continue
		}
		given++
		if err := c.put("ticks", map[string]any{"number": given, "at": due.Add(late).UTC(), "scheduled": due.UTC(), "late_ms": late.Milliseconds()}); err != nil {
			return err
		}
	}
	return cmp.Or(context.Cause(c.ctx), c.give("skipped", skipped), c.give("count", given))
}

func sleep(c *call, _ noOptions) error {
	var wanted duration
	if err := c.read("duration", &wanted); err != nil {
		return err
	}
	start := time.Now()
	whole := pause(c.untilStopped(nil), time.Duration(wanted))
	return cmp.Or(context.Cause(c.ctx), c.give("woke", map[string]any{"at": time.Now().UTC(), "elapsed_ms": time.Since(start).Milliseconds(), "interrupted": !whole}))
}
