package telemetry

import (
	"context"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

func TestTheFirstScrapeCanWaitForACall(t *testing.T) {
	reader := metric.NewManualReader()
	otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(reader)))
	finished := false
	defer ObserveDemand(func(ctx context.Context, _ DemandObserver) error {
		called := make(chan struct{})
		go func() {
			Metrics().Call(ctx, "caller", "upper", "OK", time.Second)
			close(called)
		}()
		select {
		case <-called:
			finished = true
		case <-time.After(time.Minute):
		}
		return nil
	})()
	if err := reader.Collect(t.Context(), new(metricdata.ResourceMetrics)); err != nil || !finished {
		t.Fatalf("the call waits for the scrape that waits for it: %v", err)
	}
}
