package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/portio"
	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/demand"
	"github.com/actionmesh/actionmesh/internal/history"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	topInterval = time.Second
	// topPatience is how long a screen waits for each of its parts.
	topPatience = 3 * time.Second
	// topWindow is the time that rates and percentiles cover, and topFailures how many failures are shown.
	topWindow, topFailures = 2 * history.Step, 5

	clearScreen = "\x1b[H\x1b[2J"
)

func (a *app) topCommand() *cobra.Command {
	var once bool
	command := &cobra.Command{
		Use: "top", Short: "Show the mesh's actions, workers and latest failures, live", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withMesh(command.Context(), clientFlags{}, func(n *node) error { return n.top(command.Context(), once) })
		},
	}
	command.Flags().BoolVar(&once, "once", false, "print one screen and stop, as when the output is not a terminal")
	return command
}

func (n *node) top(ctx context.Context, once bool) error {
	meter, err := demand.Start(n.conn)
	if err != nil {
		return err
	}
	defer meter.Close()
	terminal, isFile := n.Out.(*os.File)
	if once || !isFile || !term.IsTerminal(int(terminal.Fd())) {
		_, err := fmt.Fprint(n.Out, n.topScreen(ctx, meter))
		return err
	}
	for {
		screen := n.topScreen(ctx, meter)
		if ctx.Err() != nil {
			return nil // an interrupt is how it ends
		}
		if width, height, err := term.GetSize(int(terminal.Fd())); err == nil && width > 0 && height > 1 {
			screen = fitScreen(screen, width, height)
		}
		if _, err := fmt.Fprint(n.Out, clearScreen, screen); err != nil {
			return err
		}
		wait.Sleep(ctx, topInterval)
	}
}

// fitScreen cuts lines and columns, and says so if it has cut lines.
func fitScreen(screen string, width, height int) string {
	lines := strings.Split(strings.TrimRight(screen, "\n"), "\n")
	if len(lines) > height {
		lines = append(lines[:height-1], fmt.Sprintf("(%d more lines; --once prints them all)", len(lines)-height+1))
	}
	for i, line := range lines {
		lines[i] = fmt.Sprintf("%.*s", width, line)
	}
	return strings.Join(lines, "\n")
}

// A topView is what one screen shows. Each part may be unknown, for its error.
type topView struct {
	catalog  *discovery.Catalog
	demand   map[string]demand.Counts
	figures  map[string][]history.Point
	failures []history.Record

	catalogErr, demandErr, figuresErr, failuresErr error
}

func (n *node) readTop(ctx context.Context, meter *demand.Meter) (v topView) {
	ctx, cancel := context.WithTimeout(ctx, topPatience)
	defer cancel()
	store := connection.History(n.conn)
	var reading sync.WaitGroup
	reading.Go(func() { v.catalog, v.catalogErr = discovery.Get(ctx, n.conn) })
	reading.Go(func() { v.demand, _, v.demandErr = meter.Read(ctx) })
	reading.Go(func() {
		v.figures, v.figuresErr = store.Chart(ctx, 1, topWindow, func(action string) (string, bool) { return action, true })
	})
	reading.Go(func() {
		v.failures, _, v.failuresErr = store.Search(ctx, history.Query{State: "failed", Since: time.Now().Add(-time.Hour), Limit: topFailures})
	})
	reading.Wait()
	return v
}

func (n *node) topScreen(ctx context.Context, meter *demand.Meter) string {
	var screen bytes.Buffer
	out := &app{Terminal: portio.Terminal{Out: &screen}}
	if err := n.conn.Err(); err != nil {
		return fmt.Sprintln(time.Now().Format(time.TimeOnly), "nothing is known:", oneLine(mesh.ErrorOf(err).Message))
	}
	v := n.readTop(ctx, meter)
	fmt.Fprintln(&screen, time.Now().Format(time.TimeOnly), v.summary())
	for i, err := range []error{v.catalogErr, v.demandErr, v.figuresErr, v.failuresErr} {
		if err != nil {
			part := []string{"workers", "waiting calls", "rates", "failures"}[i]
			fmt.Fprintf(&screen, "The %s are not known: %s\n", part, oneLine(mesh.ErrorOf(err).Message))
		}
	}
	// A buffer takes everything.
	fmt.Fprintln(&screen)
	_ = out.printTable("ACTION\tWORKERS\tRUNNING\tWAITING\tCALLS/S\tERRORS/S\tP50\tP99", v.actionRows())
	fmt.Fprintln(&screen)
	_ = out.printFinished(strings.Replace(finishedHeading, "FINISHED", "LATEST FAILURES", 1), v.failures)
	fmt.Fprintln(&screen)
	_ = out.printTable("WORKER\tHOME\tSLOTS\tSTATE", v.workerRows())
	return strings.ReplaceAll(screen.String(), "\n\n\n", "\n\n")
}

func (v *topView) summary() string {
	if v.catalog == nil {
		return ""
	}
	used, slots := 0, 0
	for _, w := range v.catalog.Workers {
		used, slots = used+w.Running, slots+w.Slots
	}
	return fmt.Sprintf("workers: %d, actions: %d, slots in use: %d of %d", len(v.catalog.Workers), len(v.catalog.Actions), used, slots)
}

// actionRows has the busiest actions first.
func (v *topView) actionRows() (rows [][]any) {
	actions := map[string]discovery.Action{}
	for name, counts := range v.demand {
		if counts.LiveWaiting+counts.DurableWaiting+counts.DurableRunning > 0 {
			actions[name] = discovery.Action{}
		}
	}
	for name := range v.figures {
		actions[name] = discovery.Action{}
	}
	for _, action := range cmp.Or(v.catalog, new(discovery.Catalog)).Actions {
		actions[action.Schema.Name] = action
	}
	recent := func(name string) history.Point {
		if points := v.figures[name]; len(points) > 0 {
			return points[0]
		}
		return history.Point{Length: topWindow}
	}
	load := func(name string) int {
		return int(recent(name).Calls) + actions[name].Running + v.demand[name].LiveWaiting + v.demand[name].DurableWaiting
	}
	unless := func(err error, cell any) any {
		if err != nil {
			return "?"
		}
		return cell
	}
	for _, name := range slices.SortedFunc(maps.Keys(actions), func(a, b string) int { return cmp.Or(load(b)-load(a), cmp.Compare(a, b)) }) {
		p, counts := recent(name), v.demand[name]
		rows = append(rows, []any{
			cmp.Or(name, "(unknown)"), unless(v.catalogErr, actions[name].Workers), unless(v.catalogErr, actions[name].Running+counts.DurableRunning),
			unless(v.demandErr, counts.LiveWaiting+counts.DurableWaiting),
			unless(v.figuresErr, fmt.Sprintf("%.1f", p.PerSecond(p.Calls))), unless(v.figuresErr, fmt.Sprintf("%.1f", p.PerSecond(p.Failed))),
			unless(v.figuresErr, brief(p.Quantile(0.5))), unless(v.figuresErr, brief(p.Quantile(0.99))),
		})
	}
	return rows
}

func (v *topView) workerRows() (rows [][]any) {
	for _, w := range cmp.Or(v.catalog, new(discovery.Catalog)).Workers {
		rows = append(rows, []any{w.ID, w.Home, fmt.Sprintf("%d of %d", w.Running, w.Slots), workerState(w)})
	}
	return rows
}
