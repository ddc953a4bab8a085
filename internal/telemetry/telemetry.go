// Package telemetry reports to the global OpenTelemetry providers. While a
// program has installed none, a call pays two atomic loads for it.
package telemetry

import (
	"reflect"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

const scope = "github.com/actionmesh/actionmesh"

// Attribute keys of spans and metrics.
const (
	ActionKey = attribute.Key("actionmesh.action")
	CallKey   = attribute.Key("actionmesh.call.id")
	CodeKey   = attribute.Key("actionmesh.code")
	SideKey   = attribute.Key("actionmesh.side")
	WorkerKey = attribute.Key("actionmesh.worker")
)

// A derived caches what is made from a global provider until that is replaced.
type derived[P comparable, T any] struct {
	last atomic.Pointer[derivation[P, T]]
}

type derivation[P comparable, T any] struct {
	provider P
	// comparable is false for a provider on which == panics.
	comparable bool
	value      T
}

// from returns the zero T for OpenTelemetry's placeholder and no-op providers.
func (d *derived[P, T]) from(provider P, derive func(P) T) T {
	last := d.last.Load()
	if last == nil || !last.comparable || last.provider != provider {
		last = &derivation[P, T]{provider: provider, comparable: reflect.ValueOf(provider).Comparable()}
		path := reflect.Indirect(reflect.ValueOf(provider)).Type().PkgPath()
		if path != "go.opentelemetry.io/otel/internal/global" && !strings.HasSuffix(path, "/noop") {
			last.value = derive(provider)
		}
		d.last.Store(last)
	}
	return last.value
}

// outdated reports whether the cached value is known to be another provider's.
func (d *derived[P, T]) outdated(provider P) bool {
	last := d.last.Load()
	return last.comparable && last.provider != provider
}

var (
	tracers derived[trace.TracerProvider, trace.Tracer]
	meters  derived[metric.MeterProvider, *Instruments]
)

// Tracer returns nil while tracing is off.
func Tracer() trace.Tracer {
	return tracers.from(otel.GetTracerProvider(), func(p trace.TracerProvider) trace.Tracer { return p.Tracer(scope) })
}

// Metrics returns nil while metrics are off.
func Metrics() *Instruments { return meters.from(otel.GetMeterProvider(), newInstruments) }
