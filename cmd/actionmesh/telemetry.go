package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"
	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/actionmesh/actionmesh/internal/limit"
)

// flushTime bounds the export of what is left when a command ends.
const flushTime = 3 * time.Second

// exports reports whether the standard variables ask for an export of signal,
// TRACES or METRICS. With none of them set, nothing leaves the process.
func exports(signal string) bool {
	return !strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") &&
		os.Getenv("OTEL_"+signal+"_EXPORTER")+os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT") != ""
}

// startTelemetry installs the global providers that anybody will read.
// withMetrics says that /metrics is served.
func (n *node) startTelemetry(ctx context.Context, withMetrics bool) error {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { n.log.Warn("telemetry", "error", err) }))
	info, _ := debug.ReadBuildInfo() // every module build has it
	// WithService gives the instance id that keeps the series of replicas apart.
	identity, err := resource.New(ctx, resource.WithService(),
		resource.WithAttributes(attribute.String("service.name", "actionmesh"), attribute.String("service.version", info.Main.Version)),
		resource.WithTelemetrySDK(), resource.WithProcessPID(), resource.WithFromEnv())
	if err != nil && !errors.Is(err, resource.ErrPartialResource) { // a provider reports that itself
		return fmt.Errorf("read the OTEL_ variables: %w", err)
	}
	if exports("TRACES") {
		exporter, err := autoexport.NewSpanExporter(ctx)
		if err != nil {
			return fmt.Errorf("export traces: %w", err)
		}
		provider := trace.NewTracerProvider(trace.WithResource(identity), trace.WithBatcher(exporter))
		otel.SetTracerProvider(provider)
		n.flushOnClose(provider.Shutdown)
	}
	readers, err := n.metricReaders(ctx, withMetrics)
	if len(readers) > 0 {
		provider := metric.NewMeterProvider(append(readers, metric.WithResource(identity), metric.WithCardinalityLimit(limit.Series))...)
		otel.SetMeterProvider(provider)
		n.flushOnClose(provider.Shutdown)
	}
	return err
}

// gather fails where the demand is due and not known, since a scaler may read its absence as zero.
func (n *node) gather() ([]*dto.MetricFamily, error) {
	families, err := n.metrics.Gather()
	known := slices.ContainsFunc(families, func(f *dto.MetricFamily) bool { return f.GetName() == "actionmesh_demand_known" })
	if err == nil && n.reportsDemand && !known {
		return nil, errors.New("the demand is not known just now: the broker is out of reach, or a queue has no leader")
	}
	return families, err
}

func (n *node) metricReaders(ctx context.Context, withMetrics bool) (readers []metric.Option, _ error) {
	if exports("METRICS") {
		reader, err := autoexport.NewMetricReader(ctx)
		if err != nil {
			return nil, fmt.Errorf("export metrics: %w", err)
		}
		readers = append(readers, metric.WithReader(reader))
	}
	if withMetrics {
		n.metrics = prometheus.NewRegistry()
		n.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		reader, err := otelprometheus.New(otelprometheus.WithRegisterer(n.metrics), otelprometheus.WithoutScopeInfo())
		if err != nil {
			return nil, fmt.Errorf("serve metrics: %w", err)
		}
		readers = append(readers, metric.WithReader(reader))
	}
	return readers, nil
}

func (n *node) flushOnClose(shutdown func(context.Context) error) {
	n.onClose(func() {
		ctx, cancel := context.WithTimeout(context.Background(), flushTime)
		defer cancel()
		if err := shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	})
}
