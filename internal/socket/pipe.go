package socket

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

const lengthBytes = 4

// pipes carries each batch behind its length.
type pipes struct {
	from    *bufio.Reader
	in      io.Closer
	out     io.WriteCloser
	message []byte // reused by each Write
}

// Pipes returns the carrier over a pair of byte streams. Closing them must end a
// read or a write that waits.
func Pipes(in io.ReadCloser, out io.WriteCloser) Carrier {
	return &pipes{from: bufio.NewReaderSize(in, 64<<10), in: in, out: out}
}

func (p *pipes) Read() ([]byte, error) {
	var length [lengthBytes]byte
	if _, err := io.ReadFull(p.from, length[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > limit.SocketBatch {
		return nil, mesh.Errorf(mesh.InvalidArgument, "a batch of %d bytes is over the limit of %d", size, limit.SocketBatch)
	}
	batch := make([]byte, size)
	_, err := io.ReadFull(p.from, batch)
	return batch, err
}

func (p *pipes) Write(batch []byte) error {
	p.message = append(binary.BigEndian.AppendUint32(p.message[:0], uint32(len(batch))), batch...)
	_, err := p.out.Write(p.message)
	return err
}

func (p *pipes) Close() error { return errors.Join(p.in.Close(), p.out.Close()) }
