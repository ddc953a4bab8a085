// Package jet is what the mesh's users of JetStream share: creating streams,
// repeating requests through an election, and telling the broker's errors apart.
package jet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// RequestTimeout is short because a cluster with a server down leaves some
	// requests unanswered for good, and answers their repeats.
	RequestTimeout = 2 * time.Second
	// RetryDelay is the pause before a request is repeated.
	RetryDelay = 100 * time.Millisecond
	// replicaPatience is how long a cluster gets to offer three servers.
	replicaPatience = 5 * time.Second
)

// A Config sets up a Client.
type Config struct {
	// Domain is empty for the broker's own.
	Domain string
	// Replicas is for new streams. 0 is three where there are that many servers.
	Replicas int
	// RequiredBytes is the size of a stream that has none, where the account
	// requires one. It may be 0.
	RequiredBytes int64
	// Patience is how long [Client.Retry] goes on.
	Patience time.Duration
}

// A Client reaches one JetStream domain. It is safe for concurrent use.
type Client struct {
	jetstream.JetStream
	config Config
}

// New returns a client on nc. It asks nothing of the broker.
func New(nc *nats.Conn, cfg Config) *Client {
	// Neither constructor fails without options, once the domain is not empty.
	js, _ := jetstream.New(nc)
	if cfg.Domain != "" {
		js, _ = jetstream.NewWithDomain(nc, cfg.Domain)
	}
	return &Client{js, cfg}
}

// API returns the subject of a request that the client library does not offer.
func (c *Client) API(request string) string {
	if c.config.Domain != "" {
		return "$JS." + c.config.Domain + ".API." + request
	}
	return jetstream.DefaultAPIPrefix + request
}

// EnsureStream creates a stream unless it exists, and gives up on settings that
// the broker cannot offer. waited is how long the caller has tried.
func (c *Client) EnsureStream(ctx context.Context, cfg jetstream.StreamConfig, waited time.Duration) error {
	cfg.Replicas = c.config.Replicas
	if cfg.Replicas == 0 && (c.Conn().ConnectedClusterName() != "" || c.config.Domain != "") {
		cfg.Replicas = 3
	}
	for {
		attempt, cancel := context.WithTimeout(ctx, RequestTimeout)
		_, err := c.CreateStream(attempt, cfg)
		cancel()
		replicasAreOptional := c.config.Replicas == 0 && cfg.Replicas > 1
		switch code := codeOf(err); {
		case IsDuplicate(err):
			return nil
		case code == tooManyConsumers && cfg.MaxConsumers > 0:
			cfg.MaxConsumers = -1 // the account's own limit is lower
		case code == sizeRequired && c.config.RequiredBytes == 0:
			return mesh.Errorf(mesh.FailedPrecondition, "the account requires a size for the stream %s; set --job-bytes, or JobBytes", cfg.Name)
		case code == sizeRequired && cfg.MaxBytes <= 0:
			cfg.MaxBytes = c.config.RequiredBytes
		case code == notClustered && replicasAreOptional:
			cfg.Replicas = 1
		case code == noSuitablePeers && replicasAreOptional && waited > replicaPatience:
			slog.Warn("actionmesh: the cluster has no three servers for a stream, so it gets one", "stream", cfg.Name)
			cfg.Replicas = 1
		default:
			return err
		}
	}
}

// Retry repeats a request for as long as an election or a restart may take. It
// returns at once a *mesh.Error, a refusal that will not pass, and a denial of
// permission that mentions one of names: the request's subjects and streams.
func (c *Client) Retry(ctx context.Context, names []string, request func(context.Context) error) error {
	earlier := c.Conn().LastError()
	for began := time.Now(); ; wait.Sleep(ctx, RetryDelay) {
		// The time grows, for a slow way on which a large record takes longer.
		attempt, cancel := context.WithTimeout(ctx, RequestTimeout+time.Since(began)/4)
		err := request(attempt)
		cancel()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return backstage.ContextError(ctx)
		case IsFull(err), IsPermanent(err), IsDenied(err), errors.As(err, new(*mesh.Error)):
			return err
		}
		// A denied request is never answered. The broker tells only the connection.
		if denial := c.Conn().LastError(); denial != earlier && !IsRefusal(err) && IsDenied(denial) && mentions(denial, names) {
			return denial
		}
		if c.Conn().IsClosed() || time.Since(began) > c.config.Patience {
			return err
		}
	}
}

// Request makes one request of the JetStream API, and decodes its answer into response,
// which may be nil. Unlike the client library, it notices at once that it is denied.
func (c *Client) Request(ctx context.Context, api string, request, response any) error {
	msg := &nats.Msg{Subject: c.API(api)}
	if request != nil {
		var err error
		if msg.Data, err = json.Marshal(request); err != nil {
			return err
		}
	}
	return c.Send(ctx, msg, response)
}

// Send is [Client.Request] for any message that JetStream answers.
func (c *Client) Send(ctx context.Context, msg *nats.Msg, response any) error {
	nc := c.Conn()
	answers := make(chan *nats.Msg, 1) // a synchronous subscription would allocate room for thousands
	sub, err := nc.ChanSubscribe(nc.NewInbox(), answers)
	if err != nil {
		return err
	}
	defer sub.Unsubscribe() //nolint:errcheck // fails only on a closed connection
	earlier := nc.LastError()
	msg.Reply = sub.Subject
	if err := nc.PublishMsg(msg); err != nil {
		return err
	}
	if err := nc.FlushWithContext(ctx); err != nil {
		return err
	}
	if denial := nc.LastError(); denial != earlier && DeniedPublish(denial) == msg.Subject {
		return denial
	}
	answer, err := nextAnswer(ctx, answers)
	if err != nil {
		return err
	}
	if err := PublishError(answer.Data); err != nil || response == nil {
		return err
	}
	return json.Unmarshal(answer.Data, response)
}

func nextAnswer(ctx context.Context, answers <-chan *nats.Msg) (*nats.Msg, error) {
	select {
	case answer := <-answers:
		if NoResponders(answer) {
			return nil, nats.ErrNoResponders
		}
		return answer, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func mentions(err error, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(err.Error(), name) })
}

// PullSize returns wanted, or as many messages as the broker lets one pull ask for.
func PullSize(consumer jetstream.Consumer, wanted int) int {
	return min(wanted, cmp.Or(consumer.CachedInfo().Config.MaxRequestBatch, wanted))
}
