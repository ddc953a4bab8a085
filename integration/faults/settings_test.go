//go:build unix

package faults

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

// withLimits starts a broker whose one account has limits, which reload replaces.
func withLimits(t *testing.T, limits string) (url string, reload func(limits string)) {
	path := filepath.Join(t.TempDir(), "limits.conf")
	write := func(limits string) {
		config := "jetstream {}\nno_auth_user: u\naccounts {A {users: [{user: u}], jetstream: enabled, limits {" + limits + "}}}"
		check.OK(t, os.WriteFile(path, []byte(config), 0o600))
	}
	write(limits)
	broker, url := process.Broker(t, "--config", path)
	return url, func(limits string) {
		write(limits)
		broker.Signal(syscall.SIGHUP)
	}
}

func TestAPeerKnowsItsAccountsMaxPayloadFromTheStart(t *testing.T) {
	t.Parallel()
	url, _ := withLimits(t, "max_payload: 131072")
	serve(t, url, transport.Config{}, serveLength)
	data := make([]byte, 3e6)
	for range 10 {
		conn := connect(t, url, transport.Config{})
		d, err := dispatcher.New(conn, dispatcher.Config{})
		check.OK(t, err)
		size, err := length.Invoke(check.Context(t), d, data)
		check.OK(t, err)
		check.Equal(t, size, len(data))

		// The first INFO of each reconnect has the server's larger limit again.
		check.OK(t, connection.Bus(conn).NATS.ForceReconnect())
		_, err = length.Invoke(check.Context(t), d, data, mesh.WaitForWorker())
		check.OK(t, err)
	}
}

func numberedActions(from, to int) (bindings []mesh.Binding) {
	for n := from; n < to; n++ {
		bindings = append(bindings, mesh.Func(fmt.Sprint("action", n), func(context.Context, none) (int, error) { return n, nil }))
	}
	return bindings
}

func TestAWorkerThatCannotSubscribeDoesNotStart(t *testing.T) {
	t.Parallel()
	url, _ := withLimits(t, "max_subs: 16")
	_, err := worker.Start(check.Context(t), connect(t, url, transport.Config{}), mesh.NewRegistry(numberedActions(0, 10)...), worker.Config{})
	check.Fails(t, err, mesh.ResourceExhausted, "max_subs")
	_, stderr, code := process.Run(t, nil, "worker", "--samples", "-s", url)
	check.Equal(t, code, 1)
	check.Contains(t, stderr, "max_subs")
}

func TestAWorkerThatLosesSubscriptionsSaysSoAndRecovers(t *testing.T) {
	t.Parallel()
	url, reload := withLimits(t, "max_subs: 40")
	ctx, cfg, registry := check.Context(t), transport.Config{Lease: time.Second}, mesh.NewRegistry(numberedActions(0, 1)...)
	w, err := worker.Start(ctx, connect(t, url, cfg), registry, worker.Config{})
	check.OK(t, err)
	check.OK(t, registry.Register(numberedActions(1, 30)...))
	for catalog, err := range discovery.Watch(ctx, connect(t, url, cfg)) {
		check.OK(t, err)
		if len(catalog.Workers) > 0 && catalog.Workers[0].Unhealthy != "" {
			break
		}
	}
	check.Fails(t, w.Ready(ctx), mesh.ResourceExhausted, "max_subs")
	report, _, code := process.Run(t, nil, "doctor", "-s", url)
	check.Equal(t, code, 1)
	check.Contains(t, report, "takes no calls", "reach no worker")

	reload("max_subs: 400")
	d := caller(t, url, cfg)
	for n := range 30 {
		got, err := mesh.Define[none, int](fmt.Sprint("action", n)).Invoke(ctx, d, none{}, mesh.WaitForWorker())
		check.OK(t, err)
		check.Equal(t, got, n)
	}
}
