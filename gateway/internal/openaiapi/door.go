// Package openaiapi is the door for clients of OpenAI's API. It offers each chat action
// and each embeddings action as a model of its name, under /v1.
package openaiapi

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/model"
	"github.com/actionmesh/actionmesh/internal/suggest"
	"github.com/actionmesh/actionmesh/mesh"
)

type api struct {
	core *door.Core
	// opened stands for the time at which a model was created, which the mesh does not know.
	opened int64
}

// Mount is a [door.Mount].
func Mount(_ context.Context, core *door.Core) error {
	h := api{core, time.Now().Unix()}
	core.WordErrors("/v1/", func(problem door.Problem) any { return errorBodyOf(problem) })
	core.Handle("GET /v1/models", h.listModels)
	core.Handle("GET /v1/models/{model...}", h.describeModel)
	core.Handle("POST /v1/chat/completions", h.chat)
	core.Handle("POST /v1/embeddings", h.embed)
	core.Handle("/v1/", noRoute)
	return nil
}

func noRoute(_ http.ResponseWriter, r *http.Request, _ *door.Caller) error {
	return door.Refuse(mesh.NotFound, "the gateway has no %.20s %.140q; it has GET /v1/models, POST /v1/chat/completions and POST /v1/embeddings", r.Method, r.URL.Path)
}

type modelCard struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
}

func (h api) cardOf(entry *door.Entry) modelCard {
	return modelCard{entry.Schema.Name, "model", h.opened, "actionmesh"}
}

func (h api) listModels(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	entries, err := caller.Entries(r.Context())
	if err != nil {
		return err
	}
	list := struct {
		Object string      `json:"object"`
		Data   []modelCard `json:"data"`
	}{"list", []modelCard{}}
	for _, entry := range entries {
		if chats.has(entry) || embedders.has(entry) {
			list.Data = append(list.Data, h.cardOf(entry))
		}
	}
	door.WriteJSON(w, http.StatusOK, list)
	return nil
}

func (h api) describeModel(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	entry, err := chats.find(r.Context(), caller, r.PathValue("model"))
	if mesh.CodeOf(err) == mesh.NotFound {
		entry, err = embedders.find(r.Context(), caller, r.PathValue("model"))
	}
	if err == nil {
		door.WriteJSON(w, http.StatusOK, h.cardOf(entry))
	}
	return err
}

// A kind is the tag and the ports that make an action a model.
type kind struct{ tag, input, output string }

var (
	chats     = kind{model.ChatTag, model.Messages, model.Text}
	embedders = kind{model.EmbeddingsTag, model.Input, model.Embeddings}
)

func (k kind) has(entry *door.Entry) bool {
	_, hasInput := door.PortNamed(entry.Schema.Inputs, k.input)
	_, hasOutput := door.PortNamed(entry.Schema.Outputs, k.output)
	return hasInput && hasOutput && slices.Contains(entry.Schema.Tags, k.tag)
}

// find also takes a model's title. Clients have names such as "org/model-3.1", which no action can.
func (k kind) find(ctx context.Context, caller *door.Caller, name string) (*door.Entry, error) {
	entries, err := caller.Entries(ctx)
	if err != nil {
		return nil, err
	}
	var (
		names, titled []string
		byTitle       *door.Entry
	)
	for _, entry := range entries {
		switch {
		case !k.has(entry):
			continue
		case entry.Schema.Name == name:
			return entry, nil
		case entry.Schema.Title == name:
			byTitle = entry
			titled = append(titled, entry.Schema.Name)
		}
		names = append(names, entry.Schema.Name)
	}
	// A name goes before a title also while its pool is at zero.
	entry, err := caller.Callable(ctx, name)
	switch {
	case err == nil && k.has(entry):
		return entry, nil
	case err != nil && mesh.CodeOf(err) != mesh.NotFound:
		return nil, err
	case len(titled) == 1:
		return byTitle, nil
	case len(titled) > 1:
		return nil, door.Refuse(mesh.InvalidArgument, "several models have the title %.140q; name one of %s", name, strings.Join(titled, ", "))
	}
	return nil, &mesh.Error{
		Code: mesh.NotFound, NotStarted: true, Details: map[string]string{model.CodeDetail: "model_not_found", model.ParamDetail: "model"},
		Message: fmt.Sprintf("there is no %s model %.140q%s", k.tag, name, suggest.Nearest(name, names)),
	}
}
