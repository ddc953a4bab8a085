package promises

import (
	"fmt"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/integration/meshtest"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/remember"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestWhatSteeringStoresIsPinned(t *testing.T) {
	t.Parallel()
	ctx, m := check.Context(t), meshtest.Start(t, meshtest.Config{})
	conn, chat := m.Connect(), mesh.Define[string, string]("chat", mesh.WithVersion("v1"))
	check.OK(t, m.Dispatcher().SetRoute(ctx, "chat", map[string]int{"v1": 90, "v2": 10}))
	check.OK(t, remember.Open(connection.Bus(conn)).Put(ctx, mesh.Description{Schema: chat.Schema(), Runnable: true}, true))
	_, err := dispatcher.Submit(ctx, m.Dispatcher(), chat, "", dispatcher.SubmitOptions{Key: "k"},
		mesh.WithPriority(2), mesh.WithTenant("acme"), mesh.WithWeight(4), mesh.PinVersion("v1"))
	check.OK(t, err)

	var text strings.Builder
	for _, name := range []string{"am_routes_main", "am_schemas_main", "am_queue_main"} {
		stream, err := connection.Bus(conn).JetStream("").Stream(ctx, name)
		check.OK(t, err)
		message, err := stream.GetMsg(ctx, 1)
		check.OK(t, err)
		fmt.Fprintf(&text, "%s %s %q\n", name, message.Subject, message.Data)
	}
	check.Golden(t, "testdata/steering-1.txt", text.String())
}
