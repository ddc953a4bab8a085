package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/timetext"
	"github.com/actionmesh/actionmesh/mesh"
)

const finishedHeading = "FINISHED\tCALL\tACTION\tCALLER\tWORKER\tWAITED\tRAN\tRESULT"

func (f *callsFlags) query() history.Query {
	return history.Query{Action: f.Action, State: string(f.State), Caller: f.caller, Parent: f.Parent, Limit: cmp.Or(f.Limit, 100)}
}

// listFinished gives a list by a final state, or by a caller, the live calls that have finished.
func (n *node) listFinished(ctx context.Context, f callsFlags) ([]history.Record, error) {
	if wanted := f.State.Final() || f.State == "" && f.caller != ""; !wanted || f.NeedsSignal || f.After != "" {
		return nil, nil
	}
	q := f.query()
	q.Live = true
	records, more, err := connection.History(n.conn).Search(ctx, q)
	if code := mesh.CodeOf(err); code == mesh.PermissionDenied || code == mesh.FailedPrecondition {
		fmt.Fprintln(n.Err, "note: live calls that have finished are not listed:", printable(err.Error()))
		return nil, nil
	}
	if more {
		fmt.Fprintln(n.Err, "note: more live calls have finished than are listed; search them with --since")
	}
	return records, err
}

func (n *node) searchHistory(ctx context.Context, f callsFlags) (err error) {
	q := f.query()
	if f.NeedsSignal || f.State != "" && !f.State.Final() {
		return usagef("--since and --follow list calls that have finished, so the state must be succeeded, failed, cancelled or exhausted")
	}
	if f.since != "" {
		if q.Since, err = timetext.Since(f.since, time.Local); err != nil {
			return usagef("--since: %w", err)
		}
	}
	if f.After != "" {
		nanos, err := strconv.ParseInt(f.After, 10, 64)
		if err != nil {
			return usagef("--after: %q is not a place that a search has given", f.After)
		}
		q.Before = time.Unix(0, nanos)
	}
	if f.follow {
		return n.followHistory(ctx, q, f.asJSON)
	}
	records, more, err := connection.History(n.conn).Search(ctx, q)
	if err != nil {
		return err
	}
	page := map[string]any{"finished": history.JSON(records)}
	if more {
		page["next"] = strconv.FormatInt(records[len(records)-1].Ended.UnixNano(), 10)
	}
	if f.asJSON {
		return n.printJSON(page)
	} else if more {
		fmt.Fprintln(n.Err, "note: for the calls that finished before these, add --after", page["next"])
	}
	return n.printFinished(finishedHeading, records)
}

// followHistory prints a line for each call, which with asJSON is an object.
func (n *node) followHistory(ctx context.Context, q history.Query, asJSON bool) error {
	heading, begun := finishedHeading, false
	err := connection.History(n.conn).Follow(ctx, q, func(records []history.Record) error {
		if !begun {
			begun = true
			fmt.Fprintln(n.Err, "following the calls that finish; interrupt to stop")
		}
		if asJSON {
			for _, call := range history.JSON(records) {
				if err := json.NewEncoder(n.Out).Encode(call); err != nil {
					return err
				}
			}
			return nil
		}
		err := n.printFinished(heading, records)
		if len(records) > 0 {
			heading = ""
		}
		return err
	})
	if ctx.Err() != nil {
		return nil //nolint:nilerr // an interrupt is how it ends
	}
	return err
}

func (a *app) printFinished(heading string, records []history.Record) error {
	var rows [][]any
	for _, r := range records {
		result := r.State()
		if err := r.Err(); err != nil {
			result = err.Error()
		}
		rows = append(rows, []any{
			r.Ended.Local().Format(time.DateTime), r.ID, cmp.Or(r.Action, "-"), cmp.Or(r.Owner, r.Caller, "-"), cmp.Or(r.Worker, "-"),
			brief(r.Waited), brief(r.Ran), result,
		})
	}
	return a.printTable(heading, rows)
}

// brief rounds a duration to about three digits.
func brief(d time.Duration) time.Duration {
	unit := time.Microsecond
	for d >= 1000*unit && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit)
}
