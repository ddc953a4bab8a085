package a11_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"testing"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/mesh/agent"
)

func TestAClientAnswersARequestForAWiderGrant(t *testing.T) {
	t.Parallel()
	public, private, _ := ed25519.GenerateKey(nil)
	unused := struct{ agent.Store }{}
	clerk, err := agent.New(agent.Spec[none, none]{Name: "clerk", Version: "1.0.0", Workspace: &agent.WorkspaceConfig{Store: unused, Keys: []ed25519.PublicKey{public}}})
	check.OK(t, err)
	type in struct{ agent.Asking }
	wanted := agent.Access{Read: []string{"reports/**"}}
	url, _ := serve(t, gateway.Config{}, agent.Tool(clerk, mesh.Define[in, none]("ask"), func(ctx context.Context, call *agent.Call[none, none], _ in) (none, error) {
		return none{}, call.Workspace.Ask(ctx, "to sum them up", wanted)
	}))
	grant, err := agent.Grant{Agent: "clerk", Bucket: "office", Access: wanted}.Sign(private)
	check.OK(t, err)

	c := dial(t, url)
	for id, answer := range map[string]string{"yes": fmt.Sprintf(`{"id":1,"grant":%q}`, grant), "no": `{"id":1,"denial":"private"}`} {
		c.begin(action(id, "ask"))
		c.until(func() bool { return len(c.node(id+"#grant_requests").values) > 0 })
		check.Contains(t, c.node(id + "#grant_requests").texts()[0], `"reason":"to sum them up"`)
		c.send(piece(id+"#grant_answers", 0, mesh.TypeJSON, []byte(answer)))
	}
	check.OK(t, c.wait("yes"))
	check.Fails(t, c.wait("no"), mesh.PermissionDenied, "private")
}
