package integration

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"syscall"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/check"
	"github.com/actionmesh/actionmesh/internal/process"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/mesh"
)

// These tests are not parallel: they replace the global tracer provider.

func traceTo(t *testing.T, exporter sdk.SpanExporter) {
	provider := sdk.NewTracerProvider(sdk.WithSyncer(exporter))
	otel.SetTracerProvider(provider)
	t.Cleanup(func() {
		otel.SetTracerProvider(noop.NewTracerProvider())
		check.OK(t, provider.Shutdown(context.Background()))
	})
}

func TestAHandlerShapesItsSpan(t *testing.T) {
	binding := wait.Bind(func(ctx context.Context, _ none) (none, error) {
		trace.SpanFromContext(ctx).SetName("renamed")
		mesh.SetSpanInput(ctx, map[string]int{"n": 1})
		mesh.SetSpanOutput(ctx, "text")
		return none{}, errFlaky
	})
	for _, ex := range []mesh.Executor{mesh.NewRegistry(binding), meshtest.New(t, binding)} {
		exporter := tracetest.NewInMemoryExporter()
		traceTo(t, exporter)
		_, err := wait.Invoke(check.Context(t), ex, none{})
		check.Fails(t, err, mesh.Unavailable)
		spans := exporter.GetSpans()
		handler, caller := spans[0], spans[1]
		check.Equal(t, []string{handler.Name, caller.Name}, []string{"renamed", "call wait"})
		check.Equal(t, handler.Parent.SpanID(), caller.SpanContext.SpanID())
		check.Equal(t, handler.Status, sdk.Status{Code: codes.Error, Description: "UNAVAILABLE: flaky"})
		attributes := attribute.NewSet(handler.Attributes...)
		check.Contains(t, attributes.Encoded(attribute.DefaultEncoder()), `actionmesh.input={"n":1}`, "actionmesh.output=text", "actionmesh.code=UNAVAILABLE")
	}
}

func TestATraceOfThreeProcessesIsOneTree(t *testing.T) {
	var mu sync.Mutex
	var spans []*otlp.Span
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var request collector.ExportTraceServiceRequest
		if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, &request) != nil {
			t.Errorf("a malformed export: %v", err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, resource := range request.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				spans = append(spans, scope.GetSpans()...)
			}
		}
	}))
	t.Cleanup(server.Close)
	m := meshtest.New(t, mesh.Func("shout", func(ctx context.Context, in samples.UpperIn) (samples.UpperOut, error) {
		return samples.Upper.Invoke(ctx, nil, in)
	}))
	exporter, err := otlptracehttp.New(t.Context(), otlptracehttp.WithEndpointURL(server.URL+"/v1/traces"))
	check.OK(t, err)
	traceTo(t, exporter)
	traced := func(args ...string) *process.Process {
		p := process.Command(t, append(args, "-s", m.URL())...)
		p.Env = append(p.Env, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+server.URL+"/v1/traces")
		return p.Begin()
	}
	w := traced("worker", "--samples")
	w.Await("is ready")
	check.Equal(t, traced("call", "shout", "text=hi").Exit(), 0)
	w.Signal(syscall.SIGTERM)
	check.Equal(t, w.Exit(), 0)

	mu.Lock()
	defer mu.Unlock()
	byID, byName := map[string]*otlp.Span{}, map[string]*otlp.Span{}
	for _, span := range spans {
		byID[string(span.GetTraceId())+string(span.GetSpanId())], byName[span.GetName()] = span, span
	}
	var path []string
	for span := byName["upper"]; span != nil; span = byID[string(span.GetTraceId())+string(span.GetParentSpanId())] {
		path = append(path, span.GetName())
	}
	check.Equal(t, path, []string{"upper", "call upper", "shout", "call shout"})
}
