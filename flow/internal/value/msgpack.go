package value

import (
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// A packable writes a value as MessagePack, with its keys in order.
type packable struct{ Value }

func (p packable) EncodeMsgpack(encoder *msgpack.Encoder) error {
	switch v := p.Value.(type) {
	case Bytes, *Chunk:
		return encoder.EncodeBytes([]byte(Text(v)))
	case time.Duration:
		return encoder.EncodeString(Text(v))
	case int64:
		return encoder.EncodeInt(v)
	case *List:
		return packAll(encoder, encoder.EncodeArrayLen(len(v.Items)), v.Items...)
	case *Record:
		err := encoder.EncodeMapLen(v.Len())
		for key, field := range v.All() {
			err = packAll(encoder, err, key, field)
		}
		return err
	}
	return encoder.Encode(p.Value)
}

// packAll writes values unless an earlier write gave err.
func packAll(encoder *msgpack.Encoder, err error, values ...Value) error {
	for i := 0; err == nil && i < len(values); i++ {
		err = packable{values[i]}.EncodeMsgpack(encoder)
	}
	return err
}
