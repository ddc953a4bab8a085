// Package doctor checks a deployment from where one peer stands.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/mod/semver"

	"github.com/actionmesh/actionmesh/discovery"
	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/bus"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

// oldestServer is the oldest nats-server that works. Durable calls read their
// logs in batches, which it was the first to offer.
const oldestServer = "2.11.0"

const patience = 5 * time.Second

var ping = mesh.Define[mesh.Reader[string], string]("__ping")

// A Level is how bad a finding is.
type Level string

const (
	OK      Level = "ok"
	Warning Level = "warning"
	Problem Level = "problem"
)

// A Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	// Advice says how to mend it.
	Advice string `json:"advice,omitempty"`
}

type doctor struct {
	*bus.Conn
	conn       *transport.Conn
	dispatcher *dispatcher.Dispatcher
	findings   []Finding
}

func (d *doctor) note(check string, level Level, advice, format string, args ...any) {
	d.findings = append(d.findings, Finding{check, level, fmt.Sprintf(format, args...), advice})
}

// Examine runs every check. That conn exists shows that JetStream works.
func Examine(ctx context.Context, conn *transport.Conn, calls *dispatcher.Dispatcher) []Finding {
	d := &doctor{Conn: connection.Bus(conn), conn: conn, dispatcher: calls}
	if version := d.NATS.ConnectedServerVersion(); semver.Compare("v"+version, "v"+oldestServer) < 0 {
		d.note("version", Problem, "upgrade to "+oldestServer+" or later", "nats-server %s", version)
	} else {
		d.note("version", OK, "", "nats-server %s, with a max_payload of %d", version, d.NATS.MaxPayload())
	}
	d.note("jetstream", OK, "", "peer %s has a mailbox", d.ID)
	d.note("home", OK, "", "%s, in the namespace %s; durable calls are in %s", d.Home, d.Namespace, d.JobHome)
	d.checkStream(ctx, "mailboxes", d.Domain, d.Namespace.Stream(d.Home))
	d.checkStream(ctx, "durable calls", d.JobDomain, connection.Jobs(conn).Name())
	d.checkHistory(ctx)
	d.checkPermissions(ctx)
	d.checkWorkers(ctx)
	return d.findings
}

func (d *doctor) checkStream(ctx context.Context, check, domain, name string) {
	ctx, cancel := context.WithTimeout(ctx, patience/2)
	defer cancel()
	stream, err := d.JetStream(domain).Stream(ctx, name)
	if jet.IsMissing(err) {
		d.note(check, OK, "", "the stream %s is made on first use", name)
		return
	} else if err != nil {
		d.note(check, Warning, "check the JetStream domain, and allow $JS.API.STREAM.INFO."+name, "cannot read the stream %s: %v", name, err)
		return
	}
	info := stream.CachedInfo()
	cfg, state := info.Config, info.State
	switch lags := func(replica *jetstream.PeerInfo) bool { return replica.Offline || !replica.Current }; {
	case cfg.MaxBytes > 0 && int64(state.Bytes) > cfg.MaxBytes/10*7:
		d.note(check, Problem, "raise its size: nats stream edit "+name+" --max-bytes=SIZE", "%s holds %d of %d bytes", name, state.Bytes, cfg.MaxBytes)
	case cfg.MaxAge > 0 && strings.HasPrefix(name, string(d.Namespace)+"_job_"):
		d.note(check, Warning, "submit a call as a user who may update the streams of durable calls", "%s deletes each record after %v, even of a call that is unfinished", name, cfg.MaxAge)
	case cfg.MaxConsumers > 0 && state.Consumers > cfg.MaxConsumers/10*8:
		d.note(check, Warning, "spread the peers over more homes, with --home", "%s has %d of %d consumers", name, state.Consumers, cfg.MaxConsumers)
	case info.Cluster != nil && slices.ContainsFunc(info.Cluster.Replicas, lags):
		d.note(check, Warning, "bring the server back before another fails", "a replica of %s is offline or behind", name)
	case info.Cluster != nil && info.Cluster.Name != "" && len(d.NATS.Servers()) > 1 && cfg.Replicas < 3:
		d.note(check, Warning, "with three servers: nats stream edit "+name+" --replicas=3", "%s has %d replica, so it stops with its server", name, cfg.Replicas)
	default:
		d.note(check, OK, "", "%s, replicas: %d, %s storage, %d bytes", name, cfg.Replicas, strings.ToLower(cfg.Storage.String()), state.Bytes)
	}
}

func (d *doctor) checkHistory(ctx context.Context) {
	if d.DisableHistory {
		d.note("history", OK, "", "it is turned off for this peer")
	} else if err := connection.History(d.conn).Check(ctx); err != nil {
		d.note("history", Warning, "give it room, and the permissions in deploy/nats/least-privilege.conf", "%v", err)
	} else {
		d.note("history", OK, "", "this peer stores how its calls end")
	}
}

// checkPermissions publishes empty messages, which every peer drops.
func (d *doctor) checkPermissions(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var denied []string
	n := d.Namespace
	for _, subject := range []string{n.Call("__ping"), n.Want("__ping"), n.Peer(d.ID, d.ID), n.Port(d.Home, d.ID, d.ID), n.Survey(), n.Demand(), n.Inspect()} {
		err := errors.Join(d.NATS.Publish(subject, nil), d.NATS.FlushWithContext(ctx), d.NATS.LastError())
		if jet.DeniedPublish(err) == subject {
			denied = append(denied, subject)
		}
	}
	if denied != nil {
		d.note("permissions", Problem, "allow them, as in deploy/nats/least-privilege.conf", "this user may not publish on %s", strings.Join(denied, ", "))
	} else {
		d.note("permissions", OK, "", "this user may publish on the subjects of a caller")
	}
}

func (d *doctor) checkWorkers(ctx context.Context) {
	catalog, err := discovery.Get(ctx, d.conn)
	if err != nil {
		d.note("workers", Problem, "check the connection", "%v", err)
		return
	}
	if len(catalog.Workers) == 0 {
		d.note("workers", Warning, "start one with `actionmesh worker --samples`, or check the namespace", "none has announced itself")
	}
	for _, action := range catalog.Actions {
		if action.Conflicts != nil {
			d.note("schemas", Warning, "finish the rollout, or give each its own version",
				"workers disagree on %q, in %s", action.Schema.Name, strings.Join(action.Differences, ", and in "))
		}
	}
	d.checkReach(ctx, catalog.Actions)
	var homes []string
	for _, w := range catalog.Workers {
		if w.Unhealthy != "" {
			d.note("workers", Problem, "mend the cause; the worker then takes calls again by itself", "worker %s takes no calls: %s", w.ID, w.Unhealthy)
		}
		if !slices.Contains(homes, w.Home) {
			homes = append(homes, w.Home)
			d.checkRoundTrip(ctx, w)
		}
	}
	announced := d.survey(ctx, catalog.Workers)
	d.checkStores(announced)
	homes = nil
	for _, a := range announced {
		if a.Direct != "" && !slices.Contains(homes, a.Home) {
			homes = append(homes, a.Home)
			d.checkDirectPath(ctx, a)
		}
	}
}

// checkReach finds actions that are announced, and whose subject reaches no worker.
func (d *doctor) checkReach(ctx context.Context, actions []discovery.Action) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	deaf := make([]string, len(actions))
	var asking sync.WaitGroup
	for i, action := range actions {
		asking.Go(func() {
			if _, err := d.dispatcher.Schema(ctx, action.Schema.Name); action.Workers > 0 && mesh.CodeOf(err) == mesh.NotFound {
				deaf[i] = action.Schema.Name
			}
		})
	}
	asking.Wait()
	if deaf = slices.DeleteFunc(deaf, func(name string) bool { return name == "" }); len(deaf) > 0 {
		d.note("workers", Problem, "check the workers' max_subs and their permission to subscribe",
			"%d listed actions reach no worker: %.200s", len(deaf), strings.Join(deaf, ", "))
	}
}

// survey returns the announcements of as many of the workers as answer in time.
func (d *doctor) survey(ctx context.Context, workers []discovery.Worker) (heard []wire.Announcement) {
	ctx, cancel := context.WithTimeout(ctx, patience/2)
	defer cancel()
	announcements, err := d.NATS.SubscribeSync(d.Namespace.Announce())
	if err != nil {
		return nil // other checks tell of a closed connection
	}
	defer announcements.Unsubscribe()             //nolint:errcheck // likewise
	_ = d.NATS.Publish(d.Namespace.Survey(), nil) // workers also announce unasked
	unheard := map[string]bool{}
	for _, w := range workers {
		unheard[w.ID] = true
	}
	for len(unheard) > 0 {
		message, err := announcements.NextMsgWithContext(ctx)
		if err != nil {
			break
		}
		var a wire.Announcement
		if a.Read(message.Data) == nil && unheard[a.Worker] {
			heard = append(heard, a)
			delete(unheard, a.Worker)
		}
	}
	return heard
}

// checkStores finds a worker that takes durable calls from another store than
// this peer's, and so would never see those that it submits.
func (d *doctor) checkStores(workers []wire.Announcement) {
	for _, a := range workers {
		if a.JobHome != "" && a.JobHome != d.JobHome {
			d.note("durable calls", Problem, "give the peers at each leaf the hub's domain, with --job-domain",
				"this peer stores them in %s, and worker %s takes them from %s", d.JobHome, a.Worker, a.JobHome)
			return
		}
	}
}

// checkDirectPath sends a worker enough to be invited, until the link is direct or has failed to be.
func (d *doctor) checkDirectPath(ctx context.Context, w wire.Announcement) {
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	peer, _, _ := wire.ParseWorkerID(w.Worker) // an announcement has a valid one
	for bulk := strings.Repeat("x", 2<<20); ; wait.Sleep(ctx, 50*time.Millisecond) {
		_, err := ping.Invoke(ctx, d.dispatcher.Worker(w.Worker), mesh.Values(bulk))
		isDirect, failure := connection.Peer(d.conn).PathTo(peer)
		if isDirect {
			d.note("direct path", OK, "", "a busy link to worker %s goes straight to %s", w.Worker, w.Direct)
			return
		} else if err = cmp.Or(failure, err); err != nil {
			d.note("direct path", Warning, "let this host reach "+w.Direct+", or give the worker another --direct",
				"a busy link to worker %s stays with the broker: %v", w.Worker, err)
			return
		}
	}
}

func (d *doctor) checkRoundTrip(ctx context.Context, w discovery.Worker) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began, large := time.Now(), strings.Repeat("x", 100<<10) // it passes through both mailboxes
	if _, err := ping.Invoke(ctx, d.dispatcher.Worker(w.ID), mesh.Values(large)); err != nil {
		d.note("home "+w.Home, Problem, fmt.Sprintf("let %s and %s pass between the sites, and give each home its own name",
			d.Namespace.Peer("*", "*"), d.Namespace.Port("*", "*", "*")), "worker %s does not answer: %v", w.ID, err)
	} else {
		d.note("home "+w.Home, OK, "", "a call to worker %s took %v", w.ID, time.Since(began).Round(10*time.Microsecond))
	}
}
