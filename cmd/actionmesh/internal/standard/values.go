package standard

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"os"
	"slices"

	"github.com/google/uuid"

	"github.com/actionmesh/actionmesh/mesh"
)

const mostRandomBytes, mostUUIDs = 1 << 20, 100_000

func (h *Host) valueActions() []mesh.Binding {
	return []mesh.Binding{
		define("env_get", ports{required("names")}, ports{one("values", mesh.TypeJSON), one("missing", mesh.TypeJSON)}, noOptions{}, h.getEnv),
		define("random_bytes", nil, ports{one("bytes", mesh.TypeBytes), one("text", mesh.TypeText)}, randomOptions{32, "hex"}, randomBytes),
		define("new_uuid", nil, ports{stream("ids", mesh.TypeText)}, uuidOptions{1}, newUUIDs),
	}
}

func (h *Host) getEnv(c *call, _ noOptions) error {
	var wanted names
	if err := c.read("names", &wanted); err != nil {
		return err
	}
	values, missing := map[string]string{}, []string{}
	for _, name := range wanted {
		if !slices.Contains(h.Env, name) {
			return denied("read the variable "+name, "--allow-env "+name)
		}
		if value, isSet := os.LookupEnv(name); isSet {
			values[name] = value
		} else {
			missing = append(missing, name)
		}
	}
	return cmp.Or(c.give("values", values), c.give("missing", missing))
}

type randomOptions struct {
	Count  int    `json:"count"`
	Format string `json:"format"`
}

var formats = map[string]func([]byte) string{
	"hex": hex.EncodeToString, "base64": base64.StdEncoding.EncodeToString, "base64url": base64.RawURLEncoding.EncodeToString, "raw": nil,
}

func randomBytes(c *call, o randomOptions) error {
	encode, known := formats[o.Format]
	if !known {
		return invalidf("the option format is %.40q; want hex, base64, base64url or raw", o.Format)
	}
	if o.Count < 1 || o.Count > mostRandomBytes {
		return invalidf("the option count is %d; want 1 to %d", o.Count, mostRandomBytes)
	}
	drawn := make([]byte, o.Count)
	rand.Read(drawn)
	if encode == nil {
		return c.give("bytes", drawn)
	}
	return cmp.Or(c.give("bytes", drawn), c.give("text", encode(drawn)))
}

type uuidOptions struct {
	Count int `json:"count"`
}

func newUUIDs(c *call, o uuidOptions) (err error) {
	if o.Count < 1 || o.Count > mostUUIDs {
		return invalidf("the option count is %d; want 1 to %d", o.Count, mostUUIDs)
	}
	for i := 0; err == nil && i < o.Count; i++ {
		err = c.put("ids", uuid.NewString())
	}
	return err
}
