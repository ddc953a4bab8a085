package telemetry

import (
	"context"
	"maps"
	"strings"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// HeaderPrefix begins the headers that carry the W3C trace context and baggage.
const HeaderPrefix = "x-otel-"

var propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})

// A carrier copies its headers before the first change.
type carrier struct {
	headers map[string]string
	copied  bool
}

func (c *carrier) Get(key string) string { return c.headers[HeaderPrefix+key] }

func (c *carrier) Set(key, value string) {
	if !c.copied {
		headers := make(map[string]string, len(c.headers)+1)
		maps.Copy(headers, c.headers)
		c.headers, c.copied = headers, true
	}
	c.headers[HeaderPrefix+key] = value
}

func (c *carrier) Keys() []string {
	var keys []string
	for name := range c.headers {
		if key, ok := strings.CutPrefix(name, HeaderPrefix); ok {
			keys = append(keys, key)
		}
	}
	return keys
}

// Inject returns headers with the trace context and baggage of ctx, if any.
func Inject(ctx context.Context, headers map[string]string) map[string]string {
	if !trace.SpanContextFromContext(ctx).IsValid() && baggage.FromContext(ctx).Len() == 0 {
		return headers
	}
	c := carrier{headers: headers}
	propagator.Inject(ctx, &c)
	return c.headers
}

// Extract returns ctx with the trace context and baggage in headers, if any.
func Extract(ctx context.Context, headers map[string]string) context.Context {
	if headers[HeaderPrefix+"traceparent"] == "" && headers[HeaderPrefix+"baggage"] == "" {
		return ctx
	}
	return propagator.Extract(ctx, &carrier{headers: headers})
}

// ExtractNested is Extract for a nested call. What it only forwards of its
// parent's headers is older than the trace context of ctx, if that has one.
func ExtractNested(ctx context.Context, headers, parents map[string]string) context.Context {
	if headers[HeaderPrefix+"traceparent"] != "" && trace.SpanContextFromContext(ctx).IsValid() {
		headers = maps.Clone(headers)
		for _, name := range []string{HeaderPrefix + "traceparent", HeaderPrefix + "baggage"} {
			if headers[name] == parents[name] {
				delete(headers, name)
			}
		}
	}
	return Extract(ctx, headers)
}

// Detach returns ctx with no span and no baggage.
func Detach(ctx context.Context) context.Context {
	return baggage.ContextWithoutBaggage(trace.ContextWithSpanContext(ctx, trace.SpanContext{}))
}

// TraceID returns the id of the trace in headers, or "".
func TraceID(headers map[string]string) string {
	if span := trace.SpanContextFromContext(Extract(context.Background(), headers)); span.HasTraceID() {
		return span.TraceID().String()
	}
	return ""
}
