package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/worker/tools"
)

type bearer string

func (key bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(key))
	return http.DefaultTransport.RoundTrip(r)
}

func TestTwoCallersWithDifferentRights(t *testing.T) {
	ctx := check.Context(t)
	files, err := tools.Load(ctx, tools.Config{Dirs: []string{"tools"}, Python: check.Program(t, "python3")})
	check.OK(t, err)
	defer files.Close()
	doors, err := serve(ctx, meshtest.Start(t, meshtest.Config{}).Connect(), files, "visitor", "staff")
	check.OK(t, err)
	server := httptest.NewServer(doors)
	defer server.Close()
	defer doors.Close()

	connect := func(key bearer, wantTools ...string) *mcp.ClientSession {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(ctx,
			&mcp.StreamableClientTransport{Endpoint: server.URL + "/mcp", HTTPClient: &http.Client{Transport: key}}, nil)
		check.OK(t, err)
		t.Cleanup(func() { _ = session.Close() })
		var names []string
		for tool, err := range session.Tools(ctx, nil) {
			check.OK(t, err)
			names = append(names, tool.Name)
		}
		check.Equal(t, names, wantTools)
		return session
	}
	call := func(session *mcp.ClientSession, tool, arguments string) string {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
		if err != nil {
			return err.Error()
		}
		return result.Content[0].(*mcp.TextContent).Text
	}
	visitor, staff := connect("visitor", "label", "price", "quote", "stock"), connect("staff", "label", "price", "quote", "restock", "stock")

	call(visitor, "restock", `{"item":"tea","count":100}`)
	check.Contains(t, call(visitor, "quote", `{"item":"tea"}`), "Tea: 4.50, none left")
	call(staff, "restock", `{"item":"tea","count":3}`)
	check.Contains(t, call(visitor, "quote", `{"item":"tea"}`), "Tea: 4.50, 3 left")
	check.Contains(t, call(visitor, "quote", `{"item":"gin"}`), `we do not sell "gin"`)
}
