package mcpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/stepjson"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	backgroundNote = "This tool runs in the background and returns a task_id at once. Give that to task_result for the result."
	taskSchema     = `{"type":"object","required":["task_id","state"],"properties":{"task_id":{"type":"string"},"state":{"type":"string"},"error":{"type":"object"},"waits":{"type":"array","items":{"type":"object"}}}}`
)

// A task is a durable call as a model sees it.
type task struct {
	ID    string           `json:"task_id"`
	State dispatcher.State `json:"state"`
	Error *door.Problem    `json:"error,omitempty"`
	Waits []stepjson.Step  `json:"waits,omitempty"`
}

type taskArguments struct {
	ID          string   `json:"task_id"`
	WaitSeconds *float64 `json:"wait_seconds"`
	Name        string   `json:"name"`
	Value       string   `json:"value"`
}

// A taskTool is a tool of the gateway's own.
type taskTool struct {
	entry *door.Entry
	run   func(context.Context, *client, *mcp.CallToolRequest, taskArguments) *mcp.CallToolResult
}

var (
	taskIDPort = mesh.Port{Name: "task_id", Type: mesh.TypeText, Unary: true, Required: true, Description: "The id that a background tool returned."}
	waitPort   = mesh.Port{
		Name: "wait_seconds", Type: mesh.TypeJSON, Unary: true, Description: "How long to wait for a task that has not finished.",
		JSONSchema: fmt.Appendf(nil, `{"type":"number","minimum":0,"maximum":%v,"default":%v}`, limit.MaxTaskWait.Seconds(), limit.TaskWait.Seconds()),
	}
	signalPorts = []mesh.Port{
		taskIDPort,
		{Name: "name", Type: mesh.TypeText, Unary: true, Required: true, Description: "The name of the wait."},
		{Name: "value", Type: mesh.TypeText, Unary: true, Required: true, Description: "The answer, as JSON text that fits the schema of the wait."},
	}
	// signalTool is offered only beside a tool that has steps.
	signalTool = &taskTool{taskEntry("task_signal", false, "Answers one of the waits that the state of a task lists, and returns the new state.", signalPorts...), signalTask}
	taskTools  = []*taskTool{
		signalTool,
		{taskEntry("task_cancel", false, "Cancels a task, and returns its final state.", taskIDPort), cancelTask},
		{taskEntry("task_result", true, "Returns the result of a task. If the state is still waiting or running after the wait, call it again.", taskIDPort, waitPort), taskResult},
		{taskEntry("task_status", true, "Returns the state of a task: waiting, running, succeeded, failed, cancelled or exhausted.", taskIDPort), taskStatus},
	}
)

func taskEntry(name string, readOnly bool, description string, inputs ...mesh.Port) *door.Entry {
	return door.NewEntry(mesh.Description{Runnable: true, Schema: &mesh.Schema{
		Name: name, Description: description, Inputs: inputs, ReadOnly: readOnly, Idempotent: true, OpenWorld: new(false),
	}})
}

func taskToolNamed(name string) *taskTool {
	if at := slices.IndexFunc(taskTools, func(tool *taskTool) bool { return tool.entry.ToolName() == name }); at >= 0 {
		return taskTools[at]
	}
	return nil
}

func (t *taskTool) call(ctx context.Context, c *client, request *mcp.CallToolRequest) *mcp.CallToolResult {
	inputs, err := t.entry.Decode(request.Params.Arguments)
	if err == nil {
		err = t.entry.Check(inputs)
	}
	if err != nil {
		return failure(err)
	}
	var arguments taskArguments
	_ = json.Unmarshal(request.Params.Arguments, &arguments) // they have been checked
	return t.run(ctx, c, request, arguments)
}

func (c *client) startTask(ctx context.Context, a *mesh.Action) *mcp.CallToolResult {
	id, err := c.caller.Submit(ctx, a, "")
	return stateResult(dispatcher.Status{ID: id, State: dispatcher.Waiting}, err)
}

func taskStatus(ctx context.Context, c *client, _ *mcp.CallToolRequest, arguments taskArguments) *mcp.CallToolResult {
	return stateResult(c.caller.Status(ctx, arguments.ID))
}

func cancelTask(ctx context.Context, c *client, _ *mcp.CallToolRequest, arguments taskArguments) *mcp.CallToolResult {
	return stateResult(c.caller.Cancel(ctx, arguments.ID))
}

func signalTask(ctx context.Context, c *client, _ *mcp.CallToolRequest, arguments taskArguments) *mcp.CallToolResult {
	status, err := c.caller.Status(ctx, arguments.ID)
	var value json.RawMessage
	if err == nil {
		value, err = stepjson.Answer(status.Waits(), arguments.Name, arguments.Value)
	}
	if err == nil {
		err = c.caller.Signal(ctx, status.ID, arguments.Name, value)
	}
	if err != nil {
		return failure(err)
	}
	return stateResult(c.caller.Status(ctx, status.ID))
}

// taskResult answers as the tool itself would have, or with the state of a task
// that outlasts the wait or needs a signal.
func taskResult(ctx context.Context, c *client, request *mcp.CallToolRequest, arguments taskArguments) *mcp.CallToolResult {
	status, err := c.caller.Status(ctx, arguments.ID)
	if err == nil && !status.State.Final() && len(status.Waits()) == 0 {
		patience := limit.TaskWait
		if arguments.WaitSeconds != nil {
			patience = time.Duration(*arguments.WaitSeconds * float64(time.Second))
		}
		waiting, stop := context.WithTimeout(ctx, patience)
		defer stop()
		if result := c.follow(waiting, request, status.ID, stop); waiting.Err() == nil {
			return result
		}
		status, err = c.caller.Status(ctx, status.ID)
		request.Params.Meta = nil // the progress has been sent
	}
	if err != nil || !status.State.Final() {
		return stateResult(status, err)
	}
	return c.follow(ctx, request, status.ID, func() {})
}

// follow calls asks when the task has come to need a signal.
func (c *client) follow(ctx context.Context, request *mcp.CallToolRequest, id string, asks func()) *mcp.CallToolResult {
	g := c.newGathering(ctx, request)
	_, err := c.caller.Follow(ctx, id, dispatcher.Cursor{}, func(event dispatcher.Event) error {
		if door.BeginsWait(event) {
			if status, _ := c.caller.Status(ctx, id); len(status.Waits()) > 0 { // else it has been answered
				asks()
			}
		}
		return g.add(event)
	})
	if err != nil && g.values != nil {
		g.values.Reset() // the request may follow the call again
	}
	return g.result(id, nil, err)
}

func stateResult(status dispatcher.Status, err error) *mcp.CallToolResult {
	if err != nil {
		return failure(err)
	}
	text, _ := json.Marshal(task{status.ID, status.State, door.ProblemOrNil(status.Err), stepjson.List(status.Waits())}) // a stored schema is JSON
	return &mcp.CallToolResult{StructuredContent: json.RawMessage(text), Content: []mcp.Content{&mcp.TextContent{Text: string(text)}}}
}
