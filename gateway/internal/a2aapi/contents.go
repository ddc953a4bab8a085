package a2aapi

import (
	"context"
	"encoding/json"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/portjson"
)

// sdkBytes is the longest text or raw content that the SDK reads itself.
const sdkBytes = 64

// A content is the JSON of a part's members that the SDK has not seen. It would
// copy them many times, and round the large integers in data.
type content struct{ data, text, raw []byte }

// withoutContents returns a body with stand-ins for the contents of its message's parts.
func withoutContents(ctx context.Context, body []byte, isRPC bool) (envelope []byte, contents []content, err error) {
	var request []byte
	if json.Valid(body) {
		request = body
	}
	if isRPC {
		request = portjson.Member(request, "params")
	}
	var cuts []door.Cut
	for part := range portjson.Items(portjson.Member(request, "message", "parts")) {
		var c content
		for name, value := range portjson.Members(part) {
			long := value[0] == '"' && len(value) > sdkBytes
			switch {
			case name == "data" && c.data == nil && string(value) != "null":
				c.data, cuts = value, append(cuts, door.Cut{Part: value, StandIn: "{}"})
			case name == "text" && c.text == nil && long:
				c.text, cuts = value, append(cuts, door.Cut{Part: value, StandIn: `"-"`})
			case name == "raw" && c.raw == nil && long:
				c.raw, cuts = value, append(cuts, door.Cut{Part: value, StandIn: `"AA=="`})
			}
		}
		contents = append(contents, c)
		if len(contents) > limit.GatewayEnvelopeValues {
			break // the envelope will be refused
		}
	}
	envelope, err = door.Envelope(ctx, body, cuts...)
	return envelope, contents, err
}

// restore gives a part the text or the bytes that the SDK has not seen.
func (c content) restore(part *a2a.Part) error {
	switch part.Content.(type) {
	case a2a.Text:
		if c.text != nil {
			part.Content = a2a.Text(portjson.Unquote(c.text))
		}
	case a2a.Raw:
		if c.raw != nil {
			var raw []byte
			if json.Unmarshal(c.raw, &raw) != nil {
				return refuse(a2a.ErrInvalidParams, "a raw part must be in base64")
			}
			part.Content = a2a.Raw(raw)
		}
	}
	return nil
}
