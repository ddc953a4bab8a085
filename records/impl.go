package records

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/internal/suggest"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/records/internal/plan"
	"github.com/actionmesh/actionmesh/records/internal/store"
)

// firstBackoff is the wait before a second attempt. Each later one doubles it.
const firstBackoff = 250 * time.Millisecond

// longestWait bounds the wait that an error can ask for.
const longestWait = time.Minute

// An impl is a step with the action that it names.
type impl struct {
	*plan.Step
	ex     mesh.Executor
	schema *mesh.Schema
	// A plain action is neither kind of tool: fields go to its ports by name.
	recordTool, fileTool bool
	// validator judges the rows of a model step, or is nil.
	validator *impl
}

// findImpls reports every step whose action is absent or cannot serve it.
func (w *Workflow) findImpls(ctx context.Context, ex mesh.Executor) ([]*impl, error) {
	steps := w.plan.Steps
	impls, problems := make([]*impl, len(steps)), make([]error, len(steps))
	var lookups sync.WaitGroup
	for i, step := range steps {
		lookups.Go(func() { impls[i], problems[i] = w.findImpl(ctx, ex, step) })
	}
	lookups.Wait()
	// Steps that share a model from the defaults have the same problem.
	seen := map[string]bool{}
	for i, problem := range problems {
		if problem != nil && seen[problem.Error()] {
			problems[i] = nil
		} else if problem != nil {
			seen[problem.Error()] = true
		}
	}
	return impls, errors.Join(problems...)
}

func (w *Workflow) findImpl(ctx context.Context, ex mesh.Executor, step *plan.Step) (t *impl, err error) {
	switch {
	case step.Review != nil:
		return &impl{Step: step}, nil
	case step.Model != nil:
		t, err = findModel(ctx, ex, step, cmp.Or(w.model, step.Impl))
	default:
		t, err = findTool(ctx, ex, step)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", step.ImplAt, err)
	}
	if step.Model != nil && step.Model.Validation != "" {
		if t.validator, err = findValidator(ctx, ex, step.Model.Validation); err != nil {
			return nil, fmt.Errorf("%s: %w", step.Model.ValidationAt, err)
		}
	}
	return t, nil
}

func findTool(ctx context.Context, ex mesh.Executor, step *plan.Step) (*impl, error) {
	schema, err := findSchema(ctx, ex, step.Impl)
	if err != nil {
		return nil, err
	}
	t := &impl{
		Step: step, ex: ex, schema: schema,
		recordTool: isRecordTool(schema),
		fileTool:   isOnly(schema.Inputs, portItems, false) && isOnly(schema.Outputs, portOutputs, false),
	}
	switch {
	case t.fileTool && !step.ByFile:
		return nil, fmt.Errorf("%s is a file tool, so %s needs granularity: file", schema.Name, step.Name)
	case t.fileTool || t.recordTool:
		return t, nil
	case step.ByFile:
		return nil, fmt.Errorf("%s is not a file tool, which has the JSON streams %q and %q", schema.Name, portItems, portOutputs)
	}
	for _, port := range schema.Inputs {
		if port.Required && !step.Scope.MayShow(port.Name) && !isOnly(schema.Inputs, "input", true) {
			return nil, fmt.Errorf("%s needs the input %q, and %s observes no field of that name", schema.Name, port.Name, step.Name)
		}
	}
	return t, nil
}

func isRecordTool(schema *mesh.Schema) bool {
	return isOnly(schema.Inputs, portData, true) && isOnly(schema.Outputs, portResult, true)
}

func isOnly(ports []mesh.Port, name string, unary bool) bool {
	return len(ports) == 1 && ports[0].Name == name && ports[0].Unary == unary && portjson.KindOf(ports[0].Type) == portjson.JSON
}

// findSchema finds an action by its name in any letter case.
func findSchema(ctx context.Context, ex mesh.Executor, name string) (*mesh.Schema, error) {
	for _, spelling := range slices.Compact([]string{name, strings.ToLower(name)}) {
		if schema, err := ex.Schema(ctx, spelling); mesh.CodeOf(err) != mesh.NotFound {
			return schema, err
		}
	}
	var known []string
	for _, listed := range listedActions(ctx, ex) {
		if strings.EqualFold(listed.Name, name) {
			return listed, nil
		}
		known = append(known, listed.Name)
	}
	message := fmt.Sprintf("FunctionNotFoundError: no worker serves %q", name)
	if len(known) > 0 {
		message += fmt.Sprintf(" (known: %.1000s)", strings.Join(known, ", "))
	}
	return nil, errors.New(message + suggest.Nearest(name, known))
}

// listedActions returns none if it fails, since a mesh may have no discovery.
func listedActions(ctx context.Context, ex mesh.Executor) (schemas []*mesh.Schema) {
	listed, err := mesh.ListActions.Invoke(ctx, ex, mesh.ListRequest{})
	if err != nil {
		return nil
	}
	for _, action := range listed.Document.Actions {
		schemas = append(schemas, action.Schema)
	}
	return schemas
}

// attempt runs call until its outcome is final. The error is for what stops the
// whole run, and says nothing of the record: a cancellation or a lost mesh.
func (t *impl) attempt(ctx context.Context, key string, call func(context.Context, *store.Outcome) error) (*store.Outcome, error) {
	for attempt := 1; ; attempt++ {
		outcome := &store.Outcome{Key: key}
		err := t.withTimeout(ctx, func(ctx context.Context) error { return call(ctx, outcome) })
		code := mesh.CodeOf(err)
		unserved := mesh.NotStarted(err) && (code == mesh.NotFound || code == mesh.Unavailable)
		transient := unserved || code == mesh.Unavailable || code == mesh.ResourceExhausted
		switch _, local := errors.AsType[folderError](err); {
		case err == nil:
			return outcome, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case local || unserved && attempt == t.Attempts:
			return nil, err
		case !transient || attempt == t.Attempts:
			return &store.Outcome{Key: key, Error: err.Error(), Exhausted: transient && t.Attempts > 1}, nil
		}
		select {
		case <-time.After(max(firstBackoff<<(attempt-1), askedWait(err))):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// askedWait returns the wait that an error asks for, as a model's rate limit does.
func askedWait(err error) time.Duration {
	refusal, ok := errors.AsType[*mesh.Error](err)
	if !ok {
		return 0
	}
	wait, _ := time.ParseDuration(refusal.Details["retry_after"]) // without one, there is no wait
	return min(wait, longestWait)
}

// A folderError is a failure of the run folder during a call.
type folderError struct{ error }

func (t *impl) withTimeout(ctx context.Context, call func(context.Context) error) error {
	if t.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, t.Timeout)
		defer cancel()
	}
	return call(ctx)
}
