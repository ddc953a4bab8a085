package mesh

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/actionmesh/actionmesh/internal/telemetry"
)

// spanValueLimit bounds the input or output recorded on a span.
const spanValueLimit = 64 << 10

// An observation is the span and the metrics of one side of a call. It is nil
// while OpenTelemetry is off.
type observation struct {
	span         trace.Span
	metrics      *telemetry.Instruments
	side, action string
	began        time.Time
}

func observe(ctx context.Context, a *Action, kind trace.SpanKind) (context.Context, *observation) {
	tracer, metrics := telemetry.Tracer(), telemetry.Metrics()
	if tracer == nil && metrics == nil {
		return ctx, nil
	}
	o := &observation{metrics: metrics, side: "handler", action: a.schema.Name, began: time.Now()}
	name := o.action
	if kind == trace.SpanKindClient {
		o.side, name = "caller", "call "+name
	}
	if tracer != nil {
		ctx, o.span = tracer.Start(ctx, name, trace.WithSpanKind(kind),
			trace.WithAttributes(telemetry.ActionKey.String(o.action), telemetry.CallKey.String(a.id)))
	}
	return ctx, o
}

func (o *observation) end(ctx context.Context, err error) {
	if o == nil {
		return
	}
	code := CodeOf(err).String()
	o.metrics.Call(ctx, o.side, o.action, code, time.Since(o.began))
	if o.span != nil {
		o.span.SetAttributes(telemetry.CodeKey.String(code))
		if err != nil {
			o.span.SetStatus(codes.Error, shorten(err.Error(), spanValueLimit))
		}
		o.span.End()
	}
}

func (o *observation) endSubmission(ctx context.Context) {
	if o != nil {
		o.side = "submitter"
		o.end(ctx, nil)
	}
}

// SetSpanInput records value, as JSON unless it is a string, as the input of
// the handler's span. Nothing of a call's data is traced unless a handler asks.
// Set the span's name, attributes and status through [trace.SpanFromContext].
func SetSpanInput(ctx context.Context, value any) { setSpanValue(ctx, "actionmesh.input", value) }

// SetSpanOutput is [SetSpanInput] for the output.
func SetSpanOutput(ctx context.Context, value any) { setSpanValue(ctx, "actionmesh.output", value) }

func setSpanValue(ctx context.Context, key attribute.Key, value any) {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(key.String(shorten(display(value), spanValueLimit)))
	}
}

func display(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	if data, err := json.Marshal(value); err == nil {
		return string(data)
	}
	return fmt.Sprint(value)
}
