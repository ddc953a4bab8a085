package a2aapi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

const (
	// extensionURI names our conventions, and is the version of their parameters.
	extensionURI         = "urn:actionmesh:a2a:v1"
	extensionDescription = "A message names its skill in metadata.skill, and has the arguments in one data part. " +
		"A task in the state AUTH_REQUIRED takes the answer to its request for a grant in the same way."
	bearerScheme = "bearer"
)

// skillDetails are what A2A has no place for in a skill.
type skillDetails struct {
	InputSchema     json.RawMessage `json:"input_schema"`
	OutputSchema    json.RawMessage `json:"output_schema"`
	Headers         []string        `json:"headers,omitempty"`
	TimeoutSeconds  float64         `json:"timeout_seconds,omitempty"`
	Agent           string          `json:"agent,omitempty"`
	MayRequestGrant bool            `json:"may_request_grant,omitempty"`
}

// cardHandler gives a client with no credential a card that says which one to get.
func cardHandler(core *door.Core) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{core: core, agent: r.PathValue("agent"), request: r}
		card, credential := x.publicCard(), door.Credential(r.Header.Get)
		var err error
		if credential != "" || !core.Authenticates() {
			if x.caller, err = core.Authenticate(r.Context(), credential); err == nil {
				card, err = x.card(r.Context())
			}
		}
		// Skills come and go with their workers, so a client asks each time whether its copy stands.
		w.Header().Set("Cache-Control", "private, no-cache, max-age=0")
		if err != nil {
			door.WriteError(w, err)
			return
		}
		text, _ := json.Marshal(card) // its schemas came from JSON
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
		w.Header().Set("ETag", fmt.Sprintf(`"%.16x"`, sha256.Sum256(text)))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(text))
	})
}

func (x *exchange) GetExtendedAgentCard(context.Context, *a2a.GetExtendedAgentCardRequest) (*a2a.AgentCard, error) {
	card, err := x.card(x.request.Context())
	if mesh.CodeOf(err) == mesh.NotFound {
		return nil, refuse(a2a.ErrExtendedCardNotConfigured, "%s", mesh.ErrorOf(err).Message)
	}
	return card, protocolError(err)
}

// publicCard tells nothing of the mesh, not even whether the agent exists.
func (x *exchange) publicCard() *a2a.AgentCard {
	url := door.BaseURL(x.request) + agentPath(x.agent) + endpoint
	card := &a2a.AgentCard{
		Name: cmp.Or(x.agent, "actionmesh"), Description: "Actions that run on an actionmesh.", Version: door.Version(),
		SupportedInterfaces: []*a2a.AgentInterface{
			a2a.NewAgentInterface(url, a2a.TransportProtocolJSONRPC), a2a.NewAgentInterface(url, a2a.TransportProtocolHTTPJSON),
		},
		Capabilities:       a2a.AgentCapabilities{Streaming: true, ExtendedAgentCard: true},
		DefaultInputModes:  []string{mesh.TypeJSON, mesh.TypeText, mesh.TypeBytes},
		DefaultOutputModes: []string{mesh.TypeJSON, mesh.TypeText, mesh.TypeBytes},
		Skills:             []a2a.AgentSkill{},
	}
	if x.core.Authenticates() {
		card.SecuritySchemes = a2a.NamedSecuritySchemes{bearerScheme: a2a.HTTPAuthSecurityScheme{Scheme: "Bearer", Description: "An API key, a JWT or a token of the mesh."}}
		card.SecurityRequirements = a2a.SecurityRequirementsOptions{{bearerScheme: {}}}
	}
	return card
}

// tools returns the caller's tools at this door.
func (x *exchange) tools(ctx context.Context) ([]*door.Entry, error) {
	tools, err := x.caller.Tools(ctx)
	return slices.DeleteFunc(tools, func(e *door.Entry) bool { return !x.serves(e.Schema) }), err
}

func (x *exchange) serves(schema *mesh.Schema) bool {
	return x.agent == "" || schema.Agent != nil && schema.Agent.Name == x.agent
}

func (x *exchange) card(ctx context.Context) (*a2a.AgentCard, error) {
	tools, err := x.tools(ctx)
	if err != nil {
		return nil, err
	} else if x.agent != "" && len(tools) == 0 {
		return nil, mesh.Errorf(mesh.NotFound, "there is no agent %.140q", x.agent)
	}
	card, details, agents := x.publicCard(), map[string]skillDetails{}, map[string]string{}
	for _, tool := range tools {
		card.Skills = append(card.Skills, skillOf(tool))
		details[tool.ToolName()] = detailsOf(tool)
		if info := tool.Schema.Agent; info != nil {
			agents[info.Name] = door.BaseURL(x.request) + agentPath(info.Name) + a2asrv.WellKnownAgentCardPath
		}
	}
	params := map[string]any{"skills": details}
	if x.agent == "" {
		params["agents"] = agents
	} else {
		info := tools[0].Schema.Agent
		card.Version, card.Description = info.Version, cmp.Or(info.Description, card.Description)
		params["tools_used"], params["egress"], params["workspace"] = append([]string{}, info.ToolsUsed...), append([]string{}, info.Egress...), info.Workspace
	}
	card.Capabilities.Extensions = []a2a.AgentExtension{{URI: extensionURI, Description: extensionDescription, Params: params}}
	return card, nil
}

// skillOf fills the description and the tags, which A2A requires.
func skillOf(tool *door.Entry) a2a.AgentSkill {
	name := cmp.Or(tool.Schema.Title, tool.ToolName())
	skill := a2a.AgentSkill{ID: tool.ToolName(), Name: name, Description: cmp.Or(tool.Schema.Description, name), Tags: tool.Schema.Tags}
	if len(skill.Tags) == 0 {
		skill.Tags = []string{"action"}
	}
	return skill
}

func detailsOf(tool *door.Entry) skillDetails {
	schema := tool.Schema
	details := skillDetails{TimeoutSeconds: schema.Timeout.Seconds(), MayRequestGrant: asks(schema)}
	details.InputSchema, details.OutputSchema = portjson.Plain(portjson.ObjectSchema(argumentsOf(schema))), portjson.ObjectSchema(artifactsOf(schema))
	for _, header := range schema.Headers {
		details.Headers = append(details.Headers, header.Name)
	}
	if schema.Agent != nil {
		details.Agent = schema.Agent.Name
	}
	return details
}
