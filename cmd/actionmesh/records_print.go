package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/portio"
	"github.com/actionmesh/actionmesh/records"
)

// recordsProgress draws a bar for the action that runs, on a terminal.
type recordsProgress struct {
	terminal io.Writer // or nil
	action   string
	bar      *progressbar.ProgressBar
}

func newRecordsProgress(w io.Writer) *recordsProgress {
	if !portio.IsTerminal(w) {
		w = nil
	}
	return &recordsProgress{terminal: w}
}

func (p *recordsProgress) show(action string, done, total int) {
	if p.terminal == nil || total == 0 {
		return
	}
	if action != p.action {
		p.clear()
		p.action, p.bar = action, progressbar.NewOptions(total, progressbar.OptionSetWriter(p.terminal), progressbar.OptionSetDescription(action),
			progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("records"),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
	}
	_ = p.bar.Set(done) // a bar that cannot be drawn stops nothing
}

func (p *recordsProgress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

func (a *app) printSummary(summary *records.Summary, out string) error {
	var (
		rows    [][]any
		remarks []string
		reused  int
	)
	for _, w := range summary.Warnings {
		remarks = append(remarks, fmt.Sprintf("warning: %s (%s, first %s)", w.Message, countOf(w.Rows, "row"), placeOf(w.File, w.Line)))
	}
	for _, action := range summary.Actions {
		count := action.Counts
		rows = append(rows, []any{
			action.Name, action.State, count[records.Success], action.Failures(),
			count[records.Filtered], count[records.Skipped], count[records.Unprocessed], action.Rows,
		})
		reused += action.Reused
		if action.Warnings > 0 {
			remarks = append(remarks, fmt.Sprintf("%s: %s went on despite a guard or a check of the answer; see %s",
				action.Name, countOf(action.Warnings, "record"), filepath.Join(out, action.Name+".status.jsonl")))
		}
	}
	if reused > 0 {
		remarks = append(remarks, fmt.Sprintf("%s came from an earlier run; `records run --fresh` calls the tools again", countOf(reused, "result")))
	}
	if err := a.printTable("ACTION\tSTATE\tSUCCESS\tFAILED\tFILTERED\tSKIPPED\tUNPROCESSED\tROWS", rows); err != nil {
		return err
	}
	remarks = append(remarks, fmt.Sprintf("%s: %s read; the results are in %s", summary.Workflow, countOf(summary.Records, "record"), out))
	_, err := fmt.Fprintln(a.Out, printable(strings.Join(remarks, "\n")))
	return err
}

func countOf(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}

func describeFailures(summary *records.Summary, out, retry string) string {
	var lines []string
	advice := ""
	for _, action := range summary.Actions {
		if action.Error != "" {
			lines = append(lines, action.Name+": "+action.Error)
		}
		if first := action.FirstFailure; first != nil {
			lines = append(lines, fmt.Sprintf("%s: %s failed, first %s", action.Name, countOf(action.Failures(), "record"), describeNote(first)))
			advice = fmt.Sprintf("\nThe failures are in %s; %s.", filepath.Join(out, "*.status.jsonl"), retry)
		}
	}
	return strings.Join(lines, "\n") + advice
}

func describeNote(note *records.Note) string {
	cause, _, _ := strings.Cut(cmp.Or(note.Error, note.Reason), "\n")
	return placeOf(note.File, note.Line) + ": " + cause
}

func placeOf(file string, line int) string {
	if line == 0 {
		return file
	}
	return fmt.Sprint(file, ":", line)
}

func (a *app) printLineage(stages []records.Stage) error {
	var rows [][]any
	for _, stage := range stages {
		for _, row := range stage.Rows {
			var content map[string]json.RawMessage
			if err := json.Unmarshal(row.Content, &content); err != nil {
				return err
			}
			rows = append(rows, []any{stage.Action, row.SourceGUID, originOf(stage.Action, row), fmt.Sprintf("%.200s", content[stage.Action])})
		}
		for _, note := range stage.Notes {
			rows = append(rows, []any{stage.Action, note.SourceGUID, note.Status, describeNote(note)})
		}
	}
	return a.printTable("ACTION\tSOURCE_GUID\tEVENT\tDETAIL", rows)
}

func originOf(action string, row *records.Envelope) string {
	switch last := len(row.Splits) - 1; {
	case row.NodeID == "":
		return placeOf(row.File, row.Line)
	case row.AggregatedBy == action:
		return "aggregate"
	case len(row.FoldedSources) > 0:
		return "folds in " + countOf(len(row.FoldedSources), "record")
	case last >= 0 && row.Splits[last].Action == action:
		return fmt.Sprint("one of ", row.Splits[last].Pieces, " pieces")
	case len(row.MergedTargetIDs) > 0:
		return "merged"
	}
	return "row"
}
