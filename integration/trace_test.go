package integration

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker"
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

func TestForwardedHeadersKeepANestedCallUnderItsHandler(t *testing.T) {
	m := meshtest.New(t, append(samples.Bindings(), mesh.Func("shout", func(ctx context.Context, in samples.UpperIn) (samples.UpperOut, error) {
		return samples.Upper.Invoke(ctx, nil, in, mesh.ForwardPrefix("x-"))
	}))...)
	exporter := tracetest.NewInMemoryExporter()
	traceTo(t, exporter)
	_, err := mesh.Define[samples.UpperIn, samples.UpperOut]("shout").Invoke(check.Context(t), m, samples.UpperIn{Text: "hi"})
	check.OK(t, err)
	byName := map[string]tracetest.SpanStub{}
	for _, span := range exporter.GetSpans() {
		byName[span.Name] = span
	}
	check.True(t, byName["shout"].SpanContext.IsValid(), "the handler has no span")
	check.Equal(t, byName["call upper"].Parent.SpanID(), byName["shout"].SpanContext.SpanID())
}

func TestCallsDoNotJoinTheTraceThatStartedTheirWorker(t *testing.T) {
	m := meshtest.Start(t, meshtest.Config{})
	bag, err := baggage.Parse("phase=start")
	check.OK(t, err)
	starting := trace.ContextWithSpanContext(baggage.ContextWithBaggage(check.Context(t), bag),
		trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}}))
	traced := mesh.Define[none, bool]("traced")
	_, err = worker.Start(starting, m.Connect(), mesh.NewRegistry(traced.Bind(func(ctx context.Context, _ none) (bool, error) {
		return trace.SpanContextFromContext(ctx).IsValid() || baggage.FromContext(ctx).Len() > 0, nil
	})), worker.Config{})
	check.OK(t, err)
	joined, err := traced.Invoke(check.Context(t), m, none{})
	check.OK(t, err)
	check.Equal(t, joined, false)
}

func TestAProviderNeedNotBeComparable(t *testing.T) {
	type wrapper struct {
		trace.TracerProvider
		_ []string
	}
	exporter := tracetest.NewInMemoryExporter()
	traceTo(t, exporter)
	otel.SetTracerProvider(wrapper{TracerProvider: otel.GetTracerProvider()})
	_, err := samples.Upper.Invoke(check.Context(t), mesh.NewRegistry(samples.Bindings()...), samples.UpperIn{Text: "hi"})
	check.OK(t, err)
	check.Equal(t, len(exporter.GetSpans()), 2)
}

func TestMetricsNameTheirProcessAndCoverManyActions(t *testing.T) {
	var many []mesh.Binding
	for i := range 600 {
		many = append(many, mesh.Func(fmt.Sprint("a", i), func(context.Context, none) (none, error) { return none{}, nil }))
	}
	p := process.Command(t, "discovery", "-s", meshtest.New(t, many...).URL(), "--http", "127.0.0.1:0")
	p.Env = append(p.Env, "OTEL_RESOURCE_ATTRIBUTES=site=edge,malformed")
	site := p.Begin().Await(`(http://\S+)\n`)
	p.Await("is ready")
	var metrics string
	check.Eventually(t, "the demand is known", func() bool {
		_, metrics = get(t, site+"/metrics")
		return strings.Contains(metrics, "actionmesh_demand{")
	})
	check.Equal(t, strings.Count(metrics, "actionmesh_demand{"), 4*len(many))
	_, target, _ := strings.Cut(metrics, "\ntarget_info{")
	check.Contains(t, target, `service_name="actionmesh"`, "service_instance_id=", "service_version=", `site="edge"`)
	check.Eventually(t, "the malformed pair is reported", func() bool { return strings.Contains(p.Err.String(), "missing value") })
}

func TestAMoveShowsInTheTraceAndTheMetrics(t *testing.T) {
	exporter, reader := tracetest.NewInMemoryExporter(), sdkmetric.NewManualReader()
	traceTo(t, exporter)
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	t.Cleanup(func() { otel.SetMeterProvider(metricnoop.NewMeterProvider()) })
	m := meshtest.New(t, reciter(1))
	l := listen(t, m, false, 2)
	l.hears(t, 0, 1)
	next := m.AddWorker(worker.Config{}, reciter(1))
	check.OK(t, m.Workers()[0].Drain(check.Context(t)))
	l.hears(t, 1, 2)
	l.endsAt(t, next)
	var events []string
	for _, span := range exporter.GetSpans() {
		for _, event := range span.Events {
			events = append(events, span.Name+" "+event.Name)
		}
	}
	check.Contains(t, strings.Join(events, ";"), "recite resumed", "call recite moved")
	check.Eventually(t, "the move is counted", func() bool {
		var metrics metricdata.ResourceMetrics
		check.OK(t, reader.Collect(t.Context(), &metrics))
		return strings.Contains(fmt.Sprint(metrics), "actionmesh.call.moves")
	})
}
