package telemetry

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Instruments are the metrics of the mesh. Methods on nil do nothing.
type Instruments struct {
	calls, bytes, policies, moves metric.Int64Counter
	duration, queueWait           metric.Float64Histogram
}

func newInstruments(provider metric.MeterProvider) *Instruments {
	meter := provider.Meter(scope)
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		report(err)
		return c
	}
	seconds := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
			metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300))
		report(err)
		return h
	}
	return &Instruments{
		calls:     counter("actionmesh.calls", "{call}", "Finished calls."),
		bytes:     counter("actionmesh.link.io", "By", "Bytes of the batches on links."),
		policies:  counter("actionmesh.policy.events", "{event}", "Decisions taken by policies."),
		moves:     counter("actionmesh.call.moves", "{move}", "Calls that went on at another worker."),
		duration:  seconds("actionmesh.call.duration", "Time from the start of a call to its status."),
		queueWait: seconds("actionmesh.call.queue_wait", "Time that a call waited for a worker."),
	}
}

func report(err error) {
	if err != nil {
		otel.Handle(err)
	}
}

// Call records a finished call. side is "caller" or "handler".
func (m *Instruments) Call(ctx context.Context, side, action, code string, took time.Duration) {
	if m == nil {
		return
	}
	labels := metric.WithAttributeSet(attribute.NewSet(ActionKey.String(action), CodeKey.String(code), SideKey.String(side)))
	m.calls.Add(ctx, 1, labels)
	m.duration.Record(ctx, took.Seconds(), labels)
}

// QueueWait records how long a call waited for a worker.
func (m *Instruments) QueueWait(ctx context.Context, action string, took time.Duration) {
	if m != nil {
		m.queueWait.Record(ctx, took.Seconds(), metric.WithAttributes(ActionKey.String(action)))
	}
}

// Moved records, in the process log too, that a call has left a worker that was "lost", "cut off" or "drained".
func Moved(action, id, from, reason string) {
	slog.Info("actionmesh: a call has moved to another worker", "action", action, "call_id", id, "from", from, "reason", reason)
	if m := Metrics(); m != nil {
		m.moves.Add(context.Background(), 1, metric.WithAttributes(ActionKey.String(action), ReasonKey.String(reason)))
	}
}

// ReasonKey says why a call has moved.
const ReasonKey = attribute.Key("actionmesh.reason")

// LinkBytes records traffic. direction is "sent" or "received", and path "broker" or "direct".
func (m *Instruments) LinkBytes(direction, path string, bytes int) {
	if m != nil && bytes > 0 {
		m.bytes.Add(context.Background(), int64(bytes), metric.WithAttributes(attribute.String("actionmesh.direction", direction), attribute.String("actionmesh.path", path)))
	}
}

// Policy records a decision of a policy, such as "cache" and "hit".
func (m *Instruments) Policy(ctx context.Context, action, policy, event string) {
	if m != nil {
		m.policies.Add(ctx, 1, metric.WithAttributes(ActionKey.String(action),
			attribute.String("actionmesh.policy", policy), attribute.String("actionmesh.event", event)))
	}
}

// ObserveSlots reports a worker's slots until stop is called.
func ObserveSlots(worker string, read func() (used, free int)) (stop func()) {
	return gauge("actionmesh.worker.slots", "{slot}", "Slots of a worker, used and free.", func(_ context.Context, set setter) error {
		used, free := read()
		set(used, WorkerKey.String(worker), stateKey.String("used"))
		set(free, WorkerKey.String(worker), stateKey.String("free"))
		return nil
	})
}

// A DemandObserver takes the calls of one action and kind, "live" or "durable".
type DemandObserver func(action, kind string, waiting, running int)

// ObserveDemand reports the demand of the mesh until stop is called. A collection in
// which read succeeds also has actionmesh.demand.known, which tells no demand from no figure.
func ObserveDemand(read func(context.Context, DemandObserver) error) (stop func()) {
	known, err := otel.Meter(scope).Int64ObservableGauge("actionmesh.demand.known", metric.WithDescription("1, and absent while the demand is not known."))
	report(err)
	return gaugeBeside([]metric.Observable{known}, "actionmesh.demand", "{call}", "Unfinished calls of the whole mesh.", func(ctx context.Context, set setter, o metric.Observer) error {
		err := read(ctx, func(action, kind string, waiting, running int) {
			set(waiting, ActionKey.String(action), kindKey.String(kind), stateKey.String("waiting"))
			set(running, ActionKey.String(action), kindKey.String(kind), stateKey.String("running"))
		})
		if err == nil {
			o.ObserveInt64(known, 1)
		}
		report(err)
		return nil // an exporter that pushes still sends the other metrics
	})
}

// A QueueObserver takes the waiting calls of one action that are steered alike.
type QueueObserver func(action string, durable bool, priority int, tenant, version string, waiting int)

// ObserveQueues reports the queues of the mesh until stop is called.
func ObserveQueues(read func(context.Context, QueueObserver) error) (stop func()) {
	return gauge("actionmesh.waiting", "{call}", "Waiting calls of the whole mesh, by how they are steered.", func(ctx context.Context, set setter) error {
		report(read(ctx, func(action string, durable bool, priority int, tenant, version string, waiting int) {
			kind := "live"
			if durable {
				kind = "durable"
			}
			set(waiting, ActionKey.String(action), kindKey.String(kind), attribute.Int("actionmesh.priority", priority),
				attribute.String("actionmesh.tenant", tenant), attribute.String("actionmesh.version", version))
		}))
		return nil // other metrics are still good
	})
}

const stateKey, kindKey = attribute.Key("actionmesh.state"), attribute.Key("actionmesh.kind")

type setter func(value int, labels ...attribute.KeyValue)

// gauge has read called at each collection. A provider makes no instrument while it
// collects, and read may wait for a call, which uses the instruments. So those must
// exist before read first runs.
func gauge(name, unit, description string, read func(context.Context, setter) error) (stop func()) {
	return gaugeBeside(nil, name, unit, description, func(ctx context.Context, set setter, _ metric.Observer) error { return read(ctx, set) })
}

// gaugeBeside is gauge for a read that also observes others.
func gaugeBeside(others []metric.Observable, name, unit, description string, read func(context.Context, setter, metric.Observer) error) (stop func()) {
	Metrics()
	meter := otel.Meter(scope)
	instrument, err := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
	report(err)
	registration, err := meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		if meters.outdated(otel.GetMeterProvider()) { // it was installed after the gauge was made
			go Metrics()
			return nil
		}
		return read(ctx, func(value int, labels ...attribute.KeyValue) {
			o.ObserveInt64(instrument, int64(value), metric.WithAttributes(labels...))
		}, o)
	}, append(others, instrument)...)
	if err != nil {
		report(err)
		return func() {}
	}
	return func() { report(registration.Unregister()) }
}
