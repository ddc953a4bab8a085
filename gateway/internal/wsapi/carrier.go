package wsapi

import (
	"context"
	"io"
	"time"

	"github.com/coder/websocket"

	"github.com/actionmesh/actionmesh/gateway/internal/budget"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

const firstBuffer = 512

// A carrier is a WebSocket as package socket uses it. A message counts against
// the gateway's budget while it is read. After that its values count as streams.
type carrier struct {
	conn *websocket.Conn
	idle time.Duration
	// life ends with the connection.
	life context.Context
	cut  context.CancelFunc

	// These belong to the reader.
	account *budget.Account
	charged int64
}

func (c *carrier) open(conn *websocket.Conn) {
	conn.SetReadLimit(-1) // Read has the limit, and says why
	c.conn = conn
	c.life, c.cut = context.WithCancel(context.Background())
}

func (c *carrier) chargeTo(account *budget.Account) { c.account, c.charged = account, 0 }

func (c *carrier) Read() ([]byte, error) {
	c.account.Adjust(-c.charged)
	c.charged = 0
	kind, message, err := c.conn.Reader(c.life)
	if err != nil {
		return nil, io.EOF // however the client has gone
	}
	if kind != websocket.MessageBinary {
		return nil, mesh.Errorf(mesh.InvalidArgument, "/ws takes binary messages, as the SDKs send them")
	}
	var batch []byte
	for {
		if len(batch) == cap(batch) {
			if batch, err = c.grow(batch); err != nil {
				return nil, err
			}
		}
		done := c.account.AwaitClient(c.cut)
		count, err := message.Read(batch[len(batch):cap(batch)])
		done()
		batch = batch[:len(batch)+count]
		if err == io.EOF && len(batch) <= limit.SocketBatch {
			return batch, nil
		} else if err != nil && err != io.EOF {
			return nil, io.EOF
		}
	}
}

func (c *carrier) grow(batch []byte) ([]byte, error) {
	const most = limit.SocketBatch + 1 // the last byte shows the end
	if len(batch) == most {
		return nil, mesh.Errorf(mesh.ResourceExhausted, "a message is over the limit of %d bytes", limit.SocketBatch)
	}
	size := int64(min(max(4*len(batch), firstBuffer), most))
	if err := c.account.Reserve(c.life, size-c.charged, most-size); err != nil {
		return nil, door.NoRoom(err, false)
	}
	c.charged = size
	return append(make([]byte, 0, size), batch...), nil
}

func (c *carrier) Write(batch []byte) error {
	ctx, cancel := context.WithTimeout(c.life, c.idle)
	defer cancel()
	return c.conn.Write(ctx, websocket.MessageBinary, batch)
}

// Close says goodbye if the client listens. Dropping the connection at once could
// reset it before the client has read the last frame.
func (c *carrier) Close() error {
	defer c.cut()
	defer time.AfterFunc(time.Second, c.cut).Stop()
	return c.conn.Close(websocket.StatusNormalClosure, "")
}
