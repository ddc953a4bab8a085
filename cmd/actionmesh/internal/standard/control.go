package standard

import (
	"context"
	"encoding/json"

	"github.com/actionmesh/actionmesh/mesh"
)

// control is the input on which a flow asks an endless action to finish.
var control = stream("control_events", mesh.TypeAny)

type command struct {
	Command string `json:"command"`
	Signal  string `json:"signal"`
}

// untilStopped returns a context that also ends with the command "stop". Other commands go
// to obey, which may be nil. One that fails, fails the call.
func (c *call) untilStopped(obey func(command) error) context.Context {
	running, stop := context.WithCancel(c.ctx)
	var fail context.CancelCauseFunc
	c.ctx, fail = context.WithCancelCause(c.ctx)
	ctx := c.ctx
	context.AfterFunc(ctx, stop)
	go func() {
		for chunk, err := range c.Input(control.Name).All(ctx) {
			var next command
			if err == nil && decode(chunk, &next.Command) != nil {
				err = json.Unmarshal(chunk.Data, &next)
			}
			switch {
			case err != nil:
			case next.Command == "stop":
				stop()
			case obey == nil || next.Command != "signal":
				err = invalidf(`%s has no command %.40q; want {"command": "stop"}`, c.Name(), next.Command)
			default:
				err = obey(next)
			}
			if err != nil {
				fail(err)
				return
			}
		}
	}()
	return running
}
