package openaiapi

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/model"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

func (h api) embed(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	q, err := h.readRequest(w, r, caller, embedders)
	if err != nil {
		return err
	}
	format := q.take("encoding_format").String()
	if format != "" && format != "float" && format != "base64" {
		return q.refuse(r, caller, `"encoding_format" must be "float" or "base64"`)
	}
	a, err := q.action(w, r, caller, "", model.Embeddings, model.Usage)
	if err != nil {
		return err
	}
	list := &vectors{packed: format == "base64", count: counter(r, caller, h.core)}
	if err := caller.Run(r.Context(), a, list.add); err != nil {
		return err
	}
	name, _ := json.Marshal(q.model) // a string can be written
	pieces := [][]byte{fmt.Appendf(nil, `{"object":"list","model":%s,"data":[`, name)}
	pieces = append(append(pieces, list.items...), []byte("]"))
	if list.usage != nil {
		pieces = append(pieces, []byte(`,"usage":`), list.usage)
	}
	door.WritePieces(w, http.StatusOK, append(pieces, []byte("}")))
	return nil
}

// vectors gathers the outputs of an embeddings action.
type vectors struct {
	// packed asks for each as 32-bit floats in base64, as the official clients do by default.
	packed bool
	count  func(size int) error

	items [][]byte
	usage json.RawMessage
}

// add is a [door.Sink].
func (v *vectors) add(event dispatcher.Event) (err error) {
	if event.Kind != dispatcher.EventValue {
		return nil
	}
	if event.Port == model.Usage {
		v.usage, err = objectOf(event.Port, event.Chunk)
		return err
	}
	var item bytes.Buffer
	separate(&item, len(v.items))
	fmt.Fprintf(&item, `{"object":"embedding","index":%d,"embedding":`, len(v.items))
	if err := v.write(&item, event.Chunk); err != nil {
		return mesh.Errorf(mesh.Internal, "a value of the output %q is not a list of numbers: %v", event.Port, err)
	}
	item.WriteByte('}')
	v.items = append(v.items, item.Bytes())
	return v.count(item.Len())
}

func (v *vectors) write(item *bytes.Buffer, chunk mesh.Chunk) error {
	vector, err := portjson.Value(chunk)
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(vector, []byte("[")) {
		return fmt.Errorf("it is %.40s", vector)
	}
	if !v.packed {
		item.Write(vector)
		return nil
	}
	var numbers []float32
	if err := json.Unmarshal(vector, &numbers); err != nil {
		return err
	}
	packed, _ := binary.Append(nil, binary.LittleEndian, numbers) // they have a fixed size
	return portjson.WriteBase64(item, packed)
}
