package a11

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/semaphore"

	"github.com/actionmesh/actionmesh/gateway/internal/a11/a11wire"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/wait"
	"github.com/actionmesh/actionmesh/mesh"
)

// A client aborts when it is 100 messages or 32 MiB behind. So fragments are
// merged into messages of up to batchBytes, and after each window of them the
// writer waits for the pong that shows that they have been read.
const (
	batchBytes     = 256 << 10
	windowMessages = 64
	windowBytes    = 8 << 20
	// windowFragments bounds the work that a client has before it gets to a status.
	windowFragments = 2048
	// queueBytes is how far the ports run ahead of the socket, and refusalBytes how
	// far refusals do, which cannot wait.
	queueBytes   = 2 * batchBytes
	refusalBytes = 16 << 20
	// actionBytes is the room that an action takes in the queue, whatever its size.
	actionBytes = 4 << 10
)

// padding goes with messages for which no pong can be awaited. It keeps one read
// of the client's socket from holding 100 of them.
var padding = map[string]string{"x-actionmesh-padding": strings.Repeat(" ", 2<<10)}

// A parcel is fragments that go in one message.
type parcel struct {
	fragments []a11wire.Fragment
	size      int64
	from      *semaphore.Weighted
	// held is the memory that the parcel holds until it has been written.
	held int64
	// action begins or cancels a call of the client.
	action *a11wire.Action
}

func sizeOf(fragments ...a11wire.Fragment) (size int) {
	for i := range fragments {
		size += len(fragments[i].Node) + fragments[i].Chunk.Size()
	}
	return size
}

// An outbox is all that a session sends.
type outbox struct {
	socket         *websocket.Conn
	patience       time.Duration
	memory         door.Memory
	room, refusals *semaphore.Weighted
	// open ends when nothing more is sent.
	open    context.Context
	abandon context.CancelFunc
	woken   wait.Signal
	ended   chan struct{}
	// deaf says that the socket is not being read, so that no pong can come.
	deaf atomic.Bool
	// starved says the same of a reader that waits for memory.
	starved atomic.Bool

	mu      sync.Mutex
	parcels []parcel
	last    *a11wire.Message

	// The writer's own.
	sent                       uint64
	messages, fragments, bytes int // since the last pong
	pong                       chan error
}

func newOutbox(socket *websocket.Conn, patience time.Duration, memory door.Memory) *outbox {
	o := &outbox{
		socket: socket, patience: patience, memory: memory, woken: wait.NewSignal(), ended: make(chan struct{}),
		room: semaphore.NewWeighted(queueBytes), refusals: semaphore.NewWeighted(refusalBytes),
	}
	o.open, o.abandon = context.WithCancel(context.Background())
	return o
}

// send waits for room, and queues fragments. Once the client has gone, it drops them.
func (o *outbox) send(fragments ...a11wire.Fragment) { o.sendHeld(0, fragments...) }

// sendValue is send for a value, which first waits for memory.
func (o *outbox) sendValue(ctx context.Context, value a11wire.Fragment) error {
	held := messageCopies * int64(len(value.Chunk.Data))
	if err := o.memory.HoldOutput(ctx, held); err != nil {
		return err
	}
	o.sendHeld(held, value)
	return nil
}

func (o *outbox) sendHeld(held int64, fragments ...a11wire.Fragment) {
	size := int64(min(sizeOf(fragments...), queueBytes))
	if o.room.Acquire(o.open, size) != nil {
		o.memory.Output.Adjust(-held)
		return
	}
	o.queue(parcel{fragments: fragments, size: size, from: o.room, held: held})
}

// sendAction is send for a call of the client.
func (o *outbox) sendAction(action *a11wire.Action) {
	if o.room.Acquire(o.open, actionBytes) == nil {
		o.queue(parcel{action: action, size: actionBytes, from: o.room})
	}
}

// sendNow is send for the session's loop, which must not wait.
func (o *outbox) sendNow(fragments ...a11wire.Fragment) error {
	size := int64(sizeOf(fragments...))
	if !o.refusals.TryAcquire(size) {
		return mesh.Errorf(mesh.ResourceExhausted, "the client has left over %d bytes of refusals unread", refusalBytes)
	}
	o.queue(parcel{fragments: fragments, size: size, from: o.refusals})
	return nil
}

func (o *outbox) queue(p parcel) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.parcels = append(o.parcels, p)
	o.woken.Wake()
}

func (o *outbox) setDeaf(deaf bool) {
	if o.deaf.Swap(deaf) != deaf {
		o.woken.Wake()
	}
}

// close sends what is queued and then the last message, and closes the socket.
func (o *outbox) close(trailers map[string]string) {
	o.setDeaf(false)
	o.mu.Lock()
	o.last = &a11wire.Message{Headers: trailers}
	o.mu.Unlock()
	o.woken.Wake()
	<-o.ended
}

// drop cuts the socket of a client that stalls. It does not wait.
func (o *outbox) drop() { go o.socket.CloseNow() } //nolint:errcheck // reads and writes fail

// run writes until the outbox is closed or abandoned, or the client stalls.
func (o *outbox) run(ctx context.Context) {
	defer close(o.ended)
	err := o.pump(ctx)
	o.abandon()
	if err == nil {
		_ = o.socket.Close(websocket.StatusNormalClosure, "") // the client may have closed first
	}
}

func (o *outbox) pump(ctx context.Context) (err error) {
	heartbeat := time.Tick(min(limit.Lease, o.patience))
	for err == nil && o.open.Err() == nil {
		switch next, held, last := o.take(); {
		case !next.Terminal():
			err = o.write(ctx, &next)
			o.memory.Output.Adjust(-held)
		case last != nil:
			// An abort voids the messages that a client has not got to.
			if _, aborts := last.Headers[abortStatusHeader]; aborts && o.messages > 0 {
				_ = o.confirm(ctx) // the write then fails too
			}
			return o.write(ctx, last)
		default:
			select {
			case <-o.woken:
			case <-o.open.Done():
			case <-heartbeat:
				err = o.confirm(ctx)
			}
		}
	}
	return err
}

func (o *outbox) take() (next a11wire.Message, held int64, last *a11wire.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for size := int64(0); len(o.parcels) > 0 && (size == 0 || size+o.parcels[0].size <= batchBytes); {
		p := o.parcels[0]
		o.parcels[0], o.parcels = parcel{}, o.parcels[1:]
		next.Fragments = append(next.Fragments, p.fragments...)
		size += p.size
		if p.action != nil {
			next.Actions = append(next.Actions, *p.action)
		}
		held += p.held
		p.from.Release(p.size)
	}
	return next, held, o.last
}

func (o *outbox) behind() bool {
	return o.messages >= windowMessages || o.fragments >= windowFragments || o.bytes >= windowBytes
}

func (o *outbox) write(ctx context.Context, m *a11wire.Message) error {
	if o.behind() && !m.Terminal() {
		m.Headers = padding
	}
	data := m.Encode()
	for packet := range a11wire.Packets(data, o.sent) {
		step, cancel := context.WithTimeout(ctx, o.patience)
		done := o.memory.Output.AwaitClient(o.drop)
		err := o.socket.Write(step, websocket.MessageBinary, packet)
		done()
		cancel()
		if err != nil {
			return err
		}
	}
	o.sent++
	o.messages++
	o.fragments += len(m.Fragments)
	o.bytes += len(data)
	if o.behind() && !m.Terminal() {
		return o.confirm(ctx)
	}
	return nil
}

// confirm waits until the client has read what was sent, unless the session is deaf.
func (o *outbox) confirm(ctx context.Context) error {
	if o.pong == nil {
		pong := make(chan error, 1)
		go func() { pong <- o.socket.Ping(ctx) }()
		o.pong = pong
	}
	defer o.woken.Wake()
	defer o.memory.Output.AwaitClient(o.drop)()
	for timeout := time.After(o.patience); !o.deaf.Load() && !o.starved.Load() || len(o.pong) > 0; {
		select {
		case err := <-o.pong:
			o.pong, o.messages, o.fragments, o.bytes = nil, 0, 0, 0
			return err
		case <-o.woken:
		case <-o.open.Done():
			return nil
		case <-timeout:
			return context.DeadlineExceeded
		}
	}
	return nil
}
