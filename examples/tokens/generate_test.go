package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
)

// addWorker starts a one-slot worker, and the model server behind it.
func addWorker(t *testing.T, m *meshtest.Mesh, handler http.HandlerFunc) *meshtest.Worker {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return m.AddWorker(worker.Config{Slots: 1}, Generate.Bind(model(server.URL).generate))
}

func into(text *strings.Builder) mesh.Writer[string] {
	return mesh.Each(func(_ context.Context, token string) error {
		_, err := text.WriteString(token)
		return err
	})
}

func TestWorkersOfUnequalSpeedShareTheCalls(t *testing.T) {
	m := meshtest.Start(t, meshtest.Config{})
	for _, pace := range []time.Duration{0, time.Millisecond, 20 * time.Millisecond} {
		addWorker(t, m, mockModel(pace))
	}
	var calls sync.WaitGroup
	for i := range 30 {
		calls.Go(func() {
			var answer, reasoning strings.Builder
			prompt := fmt.Sprint("this is call ", i, " ")
			out, err := Generate.Invoke(t.Context(), m, In{Prompt: prompt, Tokens: into(&answer), Reasoning: into(&reasoning)})
			if err != nil || answer.String() != prompt || reasoning.Len() == 0 || out.Usage.CompletionTokens != 4 {
				t.Errorf("got %q, %q, %+v, %v", &answer, &reasoning, out, err)
			}
		})
	}
	calls.Wait()
}

func TestACallerThatLeavesStopsTheModel(t *testing.T) {
	m, stopped := meshtest.Start(t, meshtest.Config{}), make(chan struct{})
	addWorker(t, m, func(w http.ResponseWriter, r *http.Request) {
		defer close(stopped)
		mockModel(time.Hour)(w, r)
	})
	ctx, leave := context.WithCancel(t.Context())
	_, err := Generate.Invoke(ctx, m, In{Prompt: "a long answer", Tokens: mesh.Each(func(context.Context, string) error {
		leave()
		return nil
	})})
	if leave(); mesh.CodeOf(err) != mesh.Canceled {
		t.Fatalf("got %v", err)
	}
	<-stopped
}

func TestAKilledWorkerCutsTheAnswerWithAnError(t *testing.T) {
	m := meshtest.Start(t, meshtest.Config{Lease: time.Second})
	w := addWorker(t, m, mockModel(time.Hour))
	_, err := Generate.Invoke(t.Context(), m, In{Prompt: "a long answer", Tokens: mesh.Each(func(context.Context, string) error {
		w.Kill()
		return nil
	})})
	if mesh.CodeOf(err) != mesh.Unavailable || mesh.NotStarted(err) {
		t.Fatalf("got %v", err)
	}
}

func TestAModelThatStopsEarlyIsAnError(t *testing.T) {
	for _, end := range []string{"", `data: {"error":{"message":"out of memory"}}` + "\n\ndata: [DONE]\n\n"} {
		m := meshtest.Start(t, meshtest.Config{})
		addWorker(t, m, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"half"}}]}`+"\n\n"+end)
		})
		var answer strings.Builder
		_, err := Generate.Invoke(t.Context(), m, In{Prompt: "x", Tokens: into(&answer)})
		if mesh.CodeOf(err) != mesh.Unavailable || answer.String() != "half" {
			t.Fatalf("after %q: got %q, %v", end, &answer, err)
		}
	}
}
