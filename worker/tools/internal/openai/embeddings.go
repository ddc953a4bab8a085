package openai

import (
	"context"
	"encoding/json"
	"io"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/model"
	"github.com/actionmesh/actionmesh/mesh"
)

type embedding struct {
	Index  int
	Vector json.RawMessage `json:"embedding"`
}

func (s *Server) embed(ctx context.Context, a *mesh.Action) error {
	r, err := s.readRequest(ctx, a, model.Input)
	if err != nil {
		return err
	}
	r.drop("encoding_format") // the port has numbers
	body, err := s.post(ctx, "embeddings", r)
	if err != nil {
		return err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, limit.Value+1))
	if err != nil {
		return err
	} else if len(data) > limit.Value {
		return errTooLarge
	}
	var answer struct {
		Data  []embedding
		Usage json.RawMessage
	}
	if json.Unmarshal(data, &answer) != nil || len(answer.Data) != countTexts(r[model.Input]) {
		return s.malformed("something other than a vector for each text", data)
	}
	slices.SortStableFunc(answer.Data, func(a, b embedding) int { return a.Index - b.Index })
	for _, item := range answer.Data {
		if len(item.Vector) == 0 || item.Vector[0] != '[' {
			return s.malformed("a vector that is not a list", item.Vector)
		}
		if err := a.Output(model.Embeddings).Put(ctx, mesh.Chunk{Data: item.Vector}); err != nil {
			return err
		}
	}
	return putUsage(ctx, a, answer.Usage)
}

// countTexts returns how many texts an input has. A list of numbers is the tokens of one.
func countTexts(input json.RawMessage) int {
	if list := gjson.ParseBytes(input); list.IsArray() && list.Get("0").Type != gjson.Number {
		return int(list.Get("#").Int())
	}
	return 1
}
