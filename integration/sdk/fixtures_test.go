package sdk

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

// The ports of the table's actions.
type (
	none    = struct{}
	greetIn struct {
		Name  string `json:"name"`
		Times int    `json:"times" default:"1"`
	}
	greetOut struct {
		Greeting string `json:"greeting"`
		Length   int    `json:"length"`
	}
	countIn struct {
		To     int              `json:"to"`
		Cut    bool             `json:"cut,omitempty"`
		Output mesh.Writer[int] `json:"output"`
	}
	relayIn struct {
		Input  mesh.Reader[[]byte] `json:"input"`
		Output mesh.Writer[[]byte] `json:"output"`
	}
	totalIn struct {
		Numbers mesh.Reader[int64] `json:"numbers"`
		Running mesh.Writer[int64] `json:"running"`
		Scale   int64              `json:"scale" default:"1"`
	}
	labelled struct {
		Label string `json:"label"`
	}
	holdIn struct {
		Label string              `json:"label"`
		State mesh.Writer[string] `json:"state"`
	}
	holdOut struct {
		Usage int `json:"usage"`
	}
	surroundings struct {
		Tenant      string `json:"tenant"`
		HasDeadline bool   `json:"has_deadline"`
		Attempt     int    `json:"attempt"`
	}
)

var (
	relayAction   = mesh.Define[relayIn, none]("relay")
	holdAction    = mesh.Define[holdIn, holdOut]("hold")
	narrateAction = mesh.Define[none, none]("narrate")
	inspectAction = mesh.Define[none, surroundings]("inspect")
)

// serveFixtures serves the table's actions in Go.
func (s *site) serveFixtures(t *testing.T) {
	var labels cancellations
	registry := mesh.NewRegistry(
		mesh.Func("greet", greet, mesh.Idempotent(), mesh.WithDescription("Greets someone.")),
		mesh.Func("count", count), relayAction.Bind(relay), mesh.Func("total", total), mesh.Func("refuse", refuse),
		holdAction.Bind(labels.hold), mesh.Func("released", labels.released),
		narrateAction.Bind(narrate), inspectAction.Bind(inspect), mesh.Func("nest", nest),
	)
	w, err := worker.Start(check.Context(t), s.conn, registry, worker.Config{})
	check.OK(t, err)
	t.Cleanup(func() { _ = w.Close() })
}

func greet(_ context.Context, in greetIn) (greetOut, error) {
	return greetOut{strings.Repeat("hello "+in.Name, in.Times), len(in.Name)}, nil
}

func count(ctx context.Context, in countIn) (_ none, err error) {
	for i := 0; i < in.To && err == nil; i++ {
		err = in.Output.Put(ctx, i)
	}
	if err == nil && in.Cut {
		err = mesh.Errorf(mesh.DataLoss, "the count was cut")
	}
	return none{}, err
}

func relay(ctx context.Context, in relayIn) (none, error) {
	for value, err := range in.Input.All(ctx) {
		if err == nil {
			err = in.Output.Put(ctx, value)
		}
		if err != nil {
			return none{}, err
		}
	}
	return none{}, nil
}

func total(ctx context.Context, in totalIn) (sum int64, _ error) {
	for number, err := range in.Numbers.All(ctx) {
		if err == nil {
			sum += number * in.Scale
			err = in.Running.Put(ctx, sum)
		}
		if err != nil {
			return 0, err
		}
	}
	return sum, nil
}

func refuse(context.Context, none) (none, error) {
	return none{}, &mesh.Error{Code: mesh.ResourceExhausted, Message: "over quota", Details: map[string]string{"retry_after": "3"}}
}

// cancellations has a channel for each label, which closes when its hold is cancelled.
type cancellations struct{ byLabel sync.Map }

func (c *cancellations) of(label string) chan none {
	signal, _ := c.byLabel.LoadOrStore(label, make(chan none))
	return signal.(chan none)
}

func (c *cancellations) hold(ctx context.Context, in holdIn) (holdOut, error) {
	defer close(c.of(in.Label))
	err := in.State.Put(ctx, "holding")
	<-ctx.Done()
	return holdOut{Usage: 7}, err
}

func (c *cancellations) released(ctx context.Context, in labelled) (bool, error) {
	select {
	case <-c.of(in.Label):
		return true, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

func narrate(ctx context.Context, _ none) (none, error) {
	mesh.Logger(ctx).Warn("once upon a time")
	mesh.ReportProgress(ctx, mesh.Progress{Done: 1, Total: 2, Message: "halfway"})
	return none{}, nil
}

func inspect(ctx context.Context, _ none) (surroundings, error) {
	a := mesh.FromContext(ctx)
	tenant, _ := a.Header("x-a11-tenant")
	_, hasDeadline := ctx.Deadline()
	return surroundings{tenant, hasDeadline, a.Attempt()}, nil
}

func nest(ctx context.Context, _ none) (surroundings, error) {
	if _, err := narrateAction.Invoke(ctx, nil, none{}); err != nil {
		return surroundings{}, err
	}
	return inspectAction.Invoke(ctx, nil, none{})
}
