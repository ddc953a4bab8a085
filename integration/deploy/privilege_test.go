package deploy

import (
	"cmp"
	"context"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/internal/samples"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/step"
	"github.com/actionmesh/actionmesh/transport"
	"github.com/actionmesh/actionmesh/worker"
)

func TestLeastPrivilege(t *testing.T) {
	t.Parallel()
	url := startBroker(t, shipped("deploy/nats/least-privilege.conf"), "WORKER_PASSWORD=worker", "CALLER_PASSWORD=caller", "SUBMITTER_PASSWORD=submitter")
	as := func(name string) user {
		return user{"-s", url, "--user", name, "--password", name, "--inbox-prefix", "_IN." + name}
	}
	worker, discovery := as("worker").serves(t, "worker", "--samples"), as("worker").serves(t, "discovery")
	caller, submitter := as("caller").with("--id", "caller"), as("submitter").with("--id", "submitter")

	t.Run("is enough", func(t *testing.T) {
		caller.callsLive(t)
		check.Contains(t, caller.does(t, "list"), "upper")
		submitter.callsLive(t)
		id := submitter.callsDurably(t)
		check.Contains(t, submitter.does(t, "calls"), id)
		check.Contains(t, submitter.does(t, "cancel", submitter.does(t, "submit", "sleep", "duration=1h")), "cancelled")
		check.Contains(t, submitter.does(t, "attach", submitter.does(t, "submit", "upper", "text=later", "--after", "200ms")), "LATER")
		serveSteps(t, url)
		asking := submitter.does(t, "submit", "review")
		submitter.does(t, "signal", asking, "text", "approved")
		check.Contains(t, submitter.does(t, "attach", asking), "APPROVED")
		submitter.does(t, "schedule", "add", "often", "@every 1s", "upper", "text=a")
		check.Eventually(t, "the schedule has ticked", func() bool { return strings.Contains(submitter.does(t, "schedule", "list", "--json"), "last_call") })
		check.Contains(t, submitter.does(t, "doctor"), "a call to worker")
		logs := worker.Err.String() + discovery.Err.String()
		check.True(t, !strings.Contains(logs, "Violation"), "a worker lacks a permission:\n%s", logs)
	})

	t.Run("is enough for a gateway", func(t *testing.T) {
		gateway := submitter.serves(t, "gateway", "--http", "127.0.0.1:0")
		gateway.Signal(syscall.SIGTERM)
		check.True(t, gateway.Exit() == 0 && !strings.Contains(gateway.Err.String(), "Violation"), "a gateway lacks a permission:\n%s", gateway.Err)
	})

	t.Run("a refused command says why", func(t *testing.T) {
		check.Contains(t, caller.cannot(t, "worker", "--samples"), "PERMISSION_DENIED")
		check.Contains(t, as("caller").with("--id", "other").cannot(t, "call", "upper", "text=x"), "PERMISSION_DENIED")
		check.Contains(t, caller.cannot(t, "submit", "upper", "text=x"), "PERMISSION_DENIED")
		check.Contains(t, caller.cannot(t, "doctor"), "may not publish on am.inspect", "to mend: allow them")
	})

	t.Run("is no more", func(t *testing.T) {
		for _, forbidden := range []struct{ user, verb, subject string }{
			{"caller", "subscribe", "am.call.upper"},
			{"caller", "subscribe", "am.peer.submitter.*"},
			{"caller", "subscribe", "am.port.>"},
			{"caller", "subscribe", "_IN.worker.>"},
			{"caller", "publish", "am.peer.any.submitter"},
			{"caller", "publish", "am.announce"},
			{"caller", "publish", "$JS.API.CONSUMER.MSG.NEXT.am_port_local.submitter"},
			{"caller", "publish", "$JS.API.CONSUMER.CREATE.am_port_local.caller.am.port.local.submitter.>"},
			{"caller", "publish", "$JS.API.DIRECT.GET.am_job_main"},
			{"worker", "subscribe", "_IN.caller.>"},
			{"worker", "publish", "$JS.API.STREAM.DELETE.am_job_main"},
			{"worker", "publish", "$JS.API.STREAM.PURGE.am_port_local"},
			{"submitter", "subscribe", "am.call.upper"},
			{"submitter", "publish", "$JS.API.STREAM.DELETE.am_job_main"},
		} {
			nc, err := nats.Connect(url, nats.UserInfo(forbidden.user, forbidden.user), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
			check.OK(t, err)
			t.Cleanup(nc.Close)
			if forbidden.verb == "publish" {
				err = nc.Publish(forbidden.subject, nil)
			} else {
				_, err = nc.SubscribeSync(forbidden.subject)
			}
			check.OK(t, err)
			check.OK(t, nc.Flush())
			check.True(t, nc.LastError() != nil && strings.Contains(nc.LastError().Error(), "Permissions Violation"), "%v is allowed", forbidden)
		}
	})
}

func TestAListWorksWhereDiscoveryMayNotReadTheCalls(t *testing.T) {
	t.Parallel()
	ledger := regexp.MustCompile(`# Discovery's ledger.*\n(.*_job_main.*\n){3}`)
	config := read(t, shipped("deploy/nats/least-privilege.conf"))
	url := startBroker(t, write(t, "released.conf", ledger.ReplaceAllString(config, "")), "WORKER_PASSWORD=worker", "CALLER_PASSWORD=caller", "SUBMITTER_PASSWORD=submitter")
	discovery := user{"-s", url, "--user", "worker", "--password", "worker", "--inbox-prefix", "_IN.worker"}.serves(t, "discovery")
	submitter := user{"-s", url, "--user", "submitter", "--password", "submitter", "--inbox-prefix", "_IN.submitter", "--id", "submitter"}
	id := submitter.does(t, "submit", "upper", "text=x")
	check.Contains(t, submitter.does(t, "calls"), id)
	check.Eventually(t, "discovery says what it lacks", func() bool { return strings.Contains(discovery.Err.String(), "may not read the durable calls") })
}

// serveSteps serves, as the user "worker", an action that has a step of each kind.
func serveSteps(t *testing.T, url string) {
	nc, err := nats.Connect(url, nats.UserInfo("worker", "worker"), nats.CustomInboxPrefix("_IN.worker"))
	check.OK(t, err)
	t.Cleanup(nc.Close)
	conn, err := transport.New(check.Context(t), nc, transport.Config{})
	check.OK(t, err)
	t.Cleanup(func() {
		check.OK(t, nc.LastError())
		_ = conn.Close()
	})
	_, err = worker.Start(check.Context(t), conn, mesh.NewRegistry(mesh.Func("review", func(ctx context.Context, _ struct{}) (samples.UpperOut, error) {
		text, err := step.Wait[string](ctx, "text")
		if err = cmp.Or(err, step.Sleep(ctx, "nap", 100*time.Millisecond)); err != nil {
			return samples.UpperOut{}, err
		}
		return step.Call(ctx, "upper", samples.Upper, samples.UpperIn{Text: text})
	}, mesh.WithSteps())), worker.Config{})
	check.OK(t, err)
}

func TestTheReleasedPermissionsAreEnoughForPlainCalls(t *testing.T) {
	t.Parallel()
	released := process.Released(t)
	url := startBroker(t, filepath.Join(process.ReleasedSource(t), "deploy/nats/least-privilege.conf"), "WORKER_PASSWORD=worker", "CALLER_PASSWORD=caller", "SUBMITTER_PASSWORD=submitter")
	as := func(name string) user {
		return user{"-s", url, "--user", name, "--password", name, "--inbox-prefix", "_IN." + name}
	}
	as("worker").serves(t, "worker", "--samples")
	submitter := as("submitter").with("--id", "submitter")
	first := process.Other(t, released, append([]string{"submit", "upper", "text=makes the store"}, submitter...)...).Begin()
	check.Equal(t, first.Exit(), 0)
	submitter.callsLive(t)
	id := submitter.callsDurably(t)
	check.Contains(t, submitter.does(t, "calls"), id)
	check.Contains(t, submitter.cannot(t, "submit", "upper", "text=a", "--after", "30d"), "FAILED_PRECONDITION", "update the streams")
}
