// Package openai serves a model server that speaks OpenAI's API as a chat action or an
// embeddings action, by a YAML manifest.
package openai

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/actionmesh/actionmesh/internal/model"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/toolfile"
)

type manifest struct {
	OpenAI settings

	Name, Description, Version, Title string
	Tags                              []string
	Slots                             *int
	Timeout                           time.Duration
	Idempotent, Resumable             bool
}

type settings struct {
	toolfile.Endpoint `yaml:",inline"`

	Model, Kind string
	// Health is the path that says whether the server is well.
	Health string
	// Silence is how long the server may send nothing.
	Silence time.Duration
}

// A Server is one model of a model server.
type Server struct {
	manifest
	remote *toolfile.Remote
	health *url.URL
}

// Load reads the manifest at path. It does not need the server to be up. silence is the
// default of the key of that name.
func Load(path string, source []byte, silence time.Duration) (*Server, error) {
	m := manifest{Name: toolfile.Name(path), Idempotent: true, OpenAI: settings{Kind: model.ChatTag, Silence: silence}}
	if err := toolfile.Decode(source, &m); err != nil {
		return nil, err
	}
	remote, err := m.OpenAI.Open()
	if err = cmp.Or(err, m.check()); err != nil {
		return nil, err
	}
	s := &Server{manifest: m, remote: remote, health: remote.URL.JoinPath("models")}
	if m.OpenAI.Health != "" {
		s.health = remote.URL.ResolveReference(&url.URL{Path: m.OpenAI.Health})
	}
	return s, nil
}

func (m *manifest) check() error {
	switch kind := m.OpenAI.Kind; {
	case m.OpenAI.Model == "":
		return errors.New(`"openai" needs "model", the name that the server has for it`)
	case kind != model.ChatTag && kind != model.EmbeddingsTag:
		return fmt.Errorf(`"kind" is %q, not chat or embeddings`, kind)
	case m.Resumable && kind != model.ChatTag:
		return errors.New("only a chat can be resumable")
	case m.OpenAI.Silence <= 0:
		return errors.New(`"silence" must be positive`)
	}
	return toolfile.CheckSlots(m.Slots)
}

// Close closes the connections that no call uses.
func (s *Server) Close() { s.remote.Close() }

// Binding returns the server's action.
func (s *Server) Binding() mesh.Binding {
	schema := &mesh.Schema{
		Name: s.Name, Version: s.Version, Title: cmp.Or(s.Title, s.OpenAI.Model), Tags: append([]string{s.OpenAI.Kind}, s.Tags...),
		Timeout: s.Timeout, Idempotent: s.Idempotent, Resumable: s.Resumable, ReadOnly: true,
	}
	if s.OpenAI.Kind == model.EmbeddingsTag {
		schema.Description = cmp.Or(s.Description, "Turns texts into vectors.")
		schema.Inputs = []mesh.Port{inputPort, optionsPort}
		schema.Outputs = []mesh.Port{embeddingsPort, usagePort}
		return mesh.Bind(schema, movable(s.embed), toolfile.SlotOptions(s.Slots)...)
	}
	schema.Description = cmp.Or(s.Description, "Answers the last of the messages.")
	schema.Inputs = []mesh.Port{messagesPort, optionsPort}
	schema.Outputs = []mesh.Port{textPort, deltasPort, usagePort, finishReasonPort}
	return mesh.Bind(schema, movable(s.chat), toolfile.SlotOptions(s.Slots)...)
}

var (
	messagesPort = mesh.Port{
		Name: model.Messages, Type: mesh.TypeJSON, Unary: true, Required: true, Description: "The conversation, as OpenAI's API takes it.",
		JSONSchema: json.RawMessage(`{"type":"array","minItems":1,"items":{"type":"object"}}`),
	}
	inputPort   = mesh.Port{Name: model.Input, Type: mesh.TypeJSON, Unary: true, Required: true, Description: "A text, or a list of texts."}
	optionsPort = mesh.Port{
		Name: model.Options, Type: mesh.TypeJSON, Unary: true, Description: "The rest of the request.", JSONSchema: json.RawMessage(`{"type":"object"}`),
	}
	textPort         = mesh.Port{Name: model.Text, Type: mesh.TypeText, Description: "The pieces of the answer."}
	deltasPort       = mesh.Port{Name: model.Deltas, Type: mesh.TypeJSON, Description: "The pieces of tool calls and reasoning."}
	embeddingsPort   = mesh.Port{Name: model.Embeddings, Type: mesh.TypeJSON, Description: "A vector for each text, in their order."}
	usagePort        = mesh.Port{Name: model.Usage, Type: mesh.TypeJSON, Unary: true, Description: "The counts of tokens."}
	finishReasonPort = mesh.Port{Name: model.FinishReason, Type: mesh.TypeText, Unary: true, Description: "Why the answer has ended."}
)
