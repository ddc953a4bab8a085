package job

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/exchange"
	"github.com/actionmesh/actionmesh/internal/jet"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/internal/steer"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/internal/wire"
	"github.com/actionmesh/actionmesh/mesh"
)

// inlineBytes bounds the inputs that are stored with the request.
const inlineBytes = 16 << 10

// A Submission is a call to store.
type Submission struct {
	// ID is used unless there is a Key.
	ID, Key, Owner string
	Action         string
	// Group and Late are as in a [Summary].
	Group, Late string
	// Schema is the submitter's, or nil.
	Schema      *mesh.Schema
	Headers     map[string]string
	Inputs      []*queue.Queue
	Outputs     []string // that its worker must have
	Deadline    time.Time
	MaxAttempts int
	Steering    steer.Options
}

// Submit reads the inputs to their end, stores the call, and returns its id.
func (s *Store) Submit(ctx context.Context, sub Submission) (_ string, err error) {
	c := &Call{ID: sub.ID, writer: s.writer(s.logOf(sub.ID), Position{})}
	if sub.Key != "" {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q%s", sub.Owner, sub.Key))
		c, err = s.load(ctx, hex.EncodeToString(sum[:16]))
	}
	if err == nil {
		err = s.ensureQueue(ctx, queueOf(sub.Action, sub.Steering).Name(), sub.Steering.Version)
	}
	if err != nil {
		return "", err
	}
	u := &upload{store: s, id: rand.Text(), keyed: sub.Key != "", known: c.State != ""}
	orphaned := true
	defer func() {
		if orphaned && u.journalled {
			s.purge(ctx, s.journals, s.inputOf(u.id, "*"))
		}
	}()
	if err := u.run(ctx, sub.Inputs); err != nil {
		return "", err
	}
	request, summary := sub.request(u), sub.summary(u)
	// A submitter that gives up now would leave a call that no worker hears of.
	ctx, release := outlast(ctx, jet.RequestTimeout)
	defer release()
	for c.State == "" {
		c.creates, orphaned = true, false
		if err = c.Append(ctx, request, summary); err == ErrReplaced {
			orphaned = true
			c, err = s.load(ctx, c.ID)
		}
		if err != nil {
			return "", err
		}
	}
	if orphaned && (sub.Key == "" || c.Digest != summary.Digest) {
		return "", mesh.Errorf(mesh.AlreadyExists, "the key or id belongs to call %s, which has another action, other inputs or other headers", c.ID)
	}
	// The first submitter may have died before it queued the call.
	if c.State == Waiting {
		err = c.enqueue(ctx)
	}
	if err != nil {
		return "", fmt.Errorf("call %s is stored, and may not be queued; attach to it, which queues it: %w", c.ID, err)
	}
	return c.ID, nil
}

// outlast returns a context that ends some time after ctx, with its cause.
func outlast(ctx context.Context, by time.Duration) (_ context.Context, release func()) {
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		wait.Sleep(longer, by)
		cancel(backstage.ContextError(ctx))
	})
	return longer, func() { stop(); cancel(nil) }
}

func (s *Store) inputOf(upload, port string) string {
	return s.subjects + "input." + upload + "." + port
}

func (sub *Submission) request(u *upload) []byte {
	shape := wire.Shape{Action: sub.Action, Inputs: queue.Names(nil, sub.Inputs), Outputs: sub.Outputs}
	shape.Pin(sub.Steering.Version)
	f := wire.Frame{
		Kind: wire.Submitted, Shape: shape.Append(nil), Idempotent: sub.Schema == nil || sub.Schema.Idempotent,
		Call: wire.Invocation{ID: u.id, Headers: sub.Headers, Inputs: u.inline},
	}
	if sub.Schema != nil {
		f.Schema, _ = json.Marshal(mesh.Description{Schema: sub.Schema}) // it is only informative
	}
	return f.Append(nil)
}

func (sub *Submission) summary(u *upload) Summary {
	summary := Summary{
		Action: sub.Action, State: Waiting, Submitted: time.Now().UnixMilli(), Owner: sub.Owner, MaxAttempts: cmp.Or(sub.MaxAttempts, limit.Attempts),
		Group: sub.Group, Late: sub.Late,
		Priority: sub.Steering.Priority, Tenant: sub.Steering.Tenant, Weight: sub.Steering.Weight, Affinity: sub.Steering.Affinity, Version: sub.Steering.Version,
	}
	if !sub.Deadline.IsZero() {
		summary.Deadline = max(sub.Deadline.UnixMilli(), 1)
	}
	if u.keyed {
		// A trace and a token differ each time that the same call is made.
		headers := maps.Clone(sub.Headers)
		maps.DeleteFunc(headers, func(name, _ string) bool {
			return strings.HasPrefix(name, "x-otel-") || strings.HasPrefix(name, "x-a11-auth")
		})
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %x %x%s", sub.Action, headers, u.digests, sub.Steering.Version))
		summary.Digest = hex.EncodeToString(sum[:16])
	}
	return summary
}

// An upload stores the inputs of one submission, each large one on a journal.
type upload struct {
	store *Store
	id    string
	// known says that the call is stored already, so that only digests are needed.
	keyed, known bool

	inline     []byte
	journalled bool

	mu      sync.Mutex
	digests map[string][]byte // of the ports that have values
}

func (u *upload) run(ctx context.Context, inputs []*queue.Queue) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var ports sync.WaitGroup
	u.digests = map[string][]byte{}
	for i, input := range inputs {
		var rides bool
		u.inline, rides = exchange.AppendInline(u.inline, i, input, inlineBytes)
		journal := u.store.writer(u.store.inputOf(u.id, strconv.Itoa(i)), Position{})
		stores := !rides && !u.known
		journal.creates, journal.alone = true, true
		u.journalled = u.journalled || stores
		if stores || u.keyed {
			ports.Go(func() {
				if err := u.copyPort(ctx, input, &journal, stores); err != nil {
					fail(err)
				}
			})
		}
	}
	ports.Wait()
	return context.Cause(ctx)
}

func (u *upload) copyPort(ctx context.Context, input *queue.Queue, journal *writer, stores bool) error {
	var digest hash.Hash
	var visit func(queue.Segment)
	if u.keyed {
		digest = sha256.New()
		visit = func(run queue.Segment) { digestValues(digest, run) }
	}
	ready := wait.NewSignal()
	for frames, ended := []byte(nil), false; !ended; {
		frames, ended = Gather(frames[:0], input, ready, visit)
		if ended && input.State().Err != nil {
			return input.State().Err
		}
		if len(frames) == 0 {
			select {
			case <-ready:
			case <-ctx.Done():
				return backstage.ContextError(ctx)
			}
		} else if stores {
			if err := journal.write(ctx, frames, Summary{}, Summary{}); err != nil {
				return err
			}
		}
	}
	if u.keyed && input.State().Written > 0 {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.digests[input.Port().Name] = digest.Sum(nil)
	}
	return nil
}

// digestValues gives the same digest however the values are packed.
func digestValues(digest hash.Hash, run queue.Segment) {
	var head []byte
	for value := range run.Values {
		head = append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(head[:0], uint32(len(value.Data))), uint32(len(value.Type))), value.Type...)
		if value.Meta != nil {
			head = fmt.Appendf(head, "%x", value.Meta.Attributes)
		}
		digest.Write(append(head, 0))
		digest.Write(value.Data)
	}
}

// Resubmit stores a new call with the request of one that has not succeeded.
// Doing that again gives the same new call.
func (s *Store) Resubmit(ctx context.Context, id string) (string, error) {
	c, err := s.Status(ctx, id)
	if err != nil {
		return "", err
	}
	if !c.State.Final() || c.State == Succeeded {
		return "", mesh.Errorf(mesh.FailedPrecondition, "call %s is in the state %q; only one that has ended in an error can be resubmitted", id, c.State)
	}
	request, err := c.Request(ctx)
	if err != nil {
		return "", err
	}
	sub := Submission{
		Key: "\x00resubmit " + id, Owner: c.Owner, Action: c.Action, Schema: request.schema(), Headers: request.Headers, MaxAttempts: c.MaxAttempts,
		Group: c.Group, Late: c.Late, Outputs: request.Outputs, Steering: c.Steering(),
	}
	sub.Steering.Version = request.Version
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for i, name := range request.Inputs {
		input := new(queue.Queue)
		input.Init(queue.Port{Name: name, Type: mesh.TypeAny})
		sub.Inputs = append(sub.Inputs, input)
		go request.Feed(ctx, i, input)
	}
	return s.Submit(ctx, sub)
}
