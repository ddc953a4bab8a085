package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/portio"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/job"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/internal/stepjson"
)

func (a *app) attachCommand() *cobra.Command {
	var (
		out      outputFlags
		from     string
		asEvents bool
	)
	command := a.idCommand("attach", "Print the outputs of a durable call, to its end", func(ctx context.Context, n *node, id string) error {
		cursor, err := dispatcher.ParseCursor(from)
		if err != nil {
			return usageError{err}
		}
		if asEvents && (out.asJSON || len(out.targets) > 0) {
			return usagef("--events goes with neither --json nor -o")
		}
		if asEvents {
			return a.printEvents(n.dispatcher.Attach(ctx, id, cursor))
		}
		resumes := cursor != dispatcher.Cursor{}
		for _, target := range out.targets {
			port, path, _ := strings.Cut(target, "=")
			if info, err := os.Stat(path); resumes && path != "-" && err == nil && info.Mode().IsRegular() && info.Size() > 0 {
				return usagef("--from would replace %s with only the rest of the output; to add to it, use -o %s=- and >>", path, port)
			}
		}
		return a.printOutputs(n.dispatcher.Attach(ctx, id, cursor), out, resumes)
	})
	out.declare(command.Flags())
	command.Flags().BoolVar(&asEvents, "events", false, "print each event as a line of JSON, with its cursor")
	command.Flags().StringVar(&from, "from", "", "resume after the event that had this `CURSOR`")
	return command
}

func (a *app) printOutputs(events iter.Seq2[dispatcher.Event, error], flags outputFlags, resumes bool) (err error) {
	var outputs *portio.Outputs
	for event, failure := range events {
		err = failure
		if err != nil {
			break
		}
		if outputs == nil {
			if outputs, err = portio.PlanOutputs(event.Schema, flags.targets, flags.asJSON, nil, a.Terminal); err != nil {
				return usageError{err}
			}
		}
		if err = a.deliverEvent(event, outputs, resumes); err != nil {
			break
		}
	}
	if outputs == nil {
		return err
	}
	return outputs.Finish(err)
}

func (a *app) deliverEvent(event dispatcher.Event, outputs *portio.Outputs, resumes bool) error {
	switch event.Kind {
	case dispatcher.EventAttempt:
		if resumes || !outputs.Restart() {
			return job.ErrVoided(event.Attempt)
		}
		if event.Attempt > 1 {
			fmt.Fprintf(a.Err, "note: this is attempt %d\n", event.Attempt)
		}
	case dispatcher.EventRewind:
		return job.ErrVoided(event.Attempt)
	case dispatcher.EventStep:
		if step := event.Step; step.Kind == dispatcher.StepWait && step.Ended.IsZero() {
			fmt.Fprintln(a.Err, oneLine(strings.TrimSpace(fmt.Sprintf("note: the call waits for the signal %q. %s", step.Name, step.Prompt))))
		}
	case dispatcher.EventValue:
		return outputs.Write(event.Port, event.Chunk)
	case dispatcher.EventLog:
		fmt.Fprintln(a.Err, oneLine(event.Chunk.Attributes["level"]+": "+string(event.Chunk.Data)))
	}
	return event.Err
}

var eventNames = map[dispatcher.EventKind]string{
	dispatcher.EventAttempt: "attempt", dispatcher.EventValue: "value", dispatcher.EventEnd: "end",
	dispatcher.EventLog: "log", dispatcher.EventFinish: "finish", dispatcher.EventStep: "step", dispatcher.EventRewind: "rewind",
}

func (a *app) printEvents(events iter.Seq2[dispatcher.Event, error]) error {
	encoder := json.NewEncoder(a.Out)
	encoder.SetEscapeHTML(false)
	for event, status := range events {
		if event.Kind == 0 {
			return status
		}
		line := struct {
			Event      string            `json:"event"`
			Cursor     string            `json:"cursor"`
			Attempt    int               `json:"attempt"`
			Port       string            `json:"port,omitempty"`
			Value      json.RawMessage   `json:"value,omitempty"`
			Attributes map[string]string `json:"attributes,omitempty"`
			Error      *errorJSON        `json:"error,omitempty"`
			Step       *stepjson.Step    `json:"step,omitempty"`
			Kept       map[string]int64  `json:"kept,omitempty"`
		}{eventNames[event.Kind], event.Cursor.String(), event.Attempt, event.Port, nil, event.Chunk.Attributes, jsonOfError(cmp.Or(status, event.Err)), nil, event.Kept}
		if event.Step != nil {
			line.Step = new(stepjson.Of(*event.Step))
		}
		var err error
		if event.Kind == dispatcher.EventValue || event.Kind == dispatcher.EventLog {
			line.Value, err = portjson.Value(event.Chunk)
		}
		if err = cmp.Or(err, encoder.Encode(line), status); err != nil {
			return err
		}
	}
	return nil
}
