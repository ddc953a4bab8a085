package job

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/internal/portfile"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/internal/queue"
	"github.com/actionmesh/actionmesh/mesh"
)

// lasting returns headers without the trace and the token, which differ each time that
// the same call is made.
func lasting(headers map[string]string) map[string]string {
	headers = maps.Clone(headers)
	maps.DeleteFunc(headers, func(name, _ string) bool {
		return strings.HasPrefix(name, "x-otel-") || strings.HasPrefix(name, "x-a11-auth")
	})
	return headers
}

// digest covers a keyed call as it was sent, byte for byte.
func (sub *Submission) digest(u *upload) string {
	if !u.keyed {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %x %x%s", sub.Action, lasting(sub.Headers), u.digests, sub.Steering.Version))
	return hex.EncodeToString(sum[:16])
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

func (c *Call) taken() error {
	return mesh.Errorf(mesh.AlreadyExists, "the key or id belongs to call %s, which has another action, other inputs or other headers", c.ID)
}

// repeat returns the id of c, whose key sub has, if they are the same call. Their values
// count, and not how these were spelled.
func (c *Call) repeat(ctx context.Context, sub *Submission, u *upload) (string, error) {
	request, err := c.Request(ctx)
	if ignoreLoss(err) != nil {
		return "", err
	}
	schema := sub.Schema
	if schema == nil && request != nil {
		schema = request.schema()
	}
	given := map[string]*meaning{}
	for _, input := range sub.Inputs {
		given[input.Port().Name] = newMeaning(schema, input.Port().Name)
	}
	u.compare = func(port string, run queue.Segment) { given[port].add(run) }
	err = u.run(ctx, sub.Inputs)
	for _, m := range given {
		m.close()
	}
	same := sub.digest(u) == c.Digest
	if err == nil && !same && request != nil && sub.Action == c.Action && sub.Steering.Version == request.Version && maps.Equal(lasting(sub.Headers), lasting(request.Headers)) {
		same, err = request.means(ctx, schema, given)
	}
	if err != nil {
		return "", err
	} else if !same {
		return "", c.taken()
	}
	return c.announce(ctx)
}

// means reports whether the request's inputs have the given meanings.
func (r *Request) means(ctx context.Context, schema *mesh.Schema, given map[string]*meaning) (bool, error) {
	for name, m := range given {
		if !slices.Contains(r.Inputs, name) && !m.agrees(newMeaning(schema, name)) {
			return false, nil
		}
	}
	for i, name := range r.Inputs {
		stored := newMeaning(schema, name)
		_, err := r.Read(ctx, i, func(value queue.Segment) error {
			stored.add(value)
			return nil
		})
		stored.close()
		if err != nil || !stored.agrees(cmp.Or(given[name], newMeaning(schema, name))) {
			return false, err
		}
	}
	return true, nil
}

// A meaning is a digest of the values that an input's handler would get. Where the
// port's type is not known, it has one for each type that the port may have.
type meaning struct{ readings []*reading }

type reading struct {
	typer  *portfile.Typer
	digest hash.Hash
	err    error
}

func newMeaning(schema *mesh.Schema, input string) *meaning {
	var ports []mesh.Port
	if schema != nil {
		ports = slices.DeleteFunc(slices.Clone(schema.Inputs), func(port mesh.Port) bool { return port.Name != input })
	}
	if len(ports) == 0 {
		for _, mediaType := range []string{mesh.TypeText, mesh.TypeJSON, mesh.TypeBytes} {
			ports = append(ports, mesh.Port{Name: input, Type: mediaType, Unary: true}, mesh.Port{Name: input, Type: mediaType})
		}
	}
	m := new(meaning)
	for _, port := range ports {
		r := &reading{digest: sha256.New()}
		r.typer = portfile.NewTyper(port, r.put)
		m.readings = append(m.readings, r)
	}
	return m
}

func (r *reading) put(chunk mesh.Chunk) (err error) {
	kind, data := "bytes", chunk.Data
	if k := portjson.KindOf(chunk.Type); k != portjson.Bytes && k != portjson.Any {
		data, err = portjson.Value(chunk)
		kind, data = "json", canonicalJSON(data)
	}
	fmt.Fprintf(r.digest, "%s %d %x ", kind, len(data), chunk.Attributes)
	r.digest.Write(data)
	return err
}

func (m *meaning) add(run queue.Segment) {
	for value := range run.Values {
		for _, r := range m.readings {
			if r.err == nil {
				r.err = r.typer.Put(ChunkOf(value))
			}
		}
	}
}

func (m *meaning) close() {
	for _, r := range m.readings {
		r.err = r.typer.Close(r.err)
	}
}

func (m *meaning) agrees(other *meaning) bool {
	for i, r := range m.readings {
		if o := other.readings[i]; r.err == nil && o.err == nil && bytes.Equal(r.digest.Sum(nil), o.digest.Sum(nil)) {
			return true
		}
	}
	return false
}

// ChunkOf returns a single stored value.
func ChunkOf(value queue.Segment) mesh.Chunk {
	chunk := mesh.Chunk{Type: value.Type, Data: value.Data}
	if value.Meta != nil {
		chunk.Time, chunk.Attributes = value.Meta.Time, value.Meta.Attributes
	}
	return chunk
}

// canonicalJSON gives one text for all spellings of a value. Anything else it leaves alone.
func canonicalJSON(text []byte) []byte {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return text
	}
	canonical, _ := json.Marshal(withPlainNumbers(value)) // it has just been decoded
	return canonical
}

// withPlainNumbers makes 2.0 and 2e0 into 2. Integers keep all their digits.
func withPlainNumbers(value any) any {
	switch value := value.(type) {
	case json.Number:
		if number, err := value.Float64(); err == nil && strings.ContainsAny(string(value), ".eE") {
			return number
		}
	case []any:
		for i, item := range value {
			value[i] = withPlainNumbers(item)
		}
	case map[string]any:
		for key, member := range value {
			value[key] = withPlainNumbers(member)
		}
	}
	return value
}
