package inspect

import (
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/wire"
)

func TestAWorkerIsSilentOnlyIfItMissesBothQuestions(t *testing.T) {
	g := newGathering()
	lasting := []wire.CallView{{ID: "orphan", Other: "dead"}, {ID: "crowded", Other: "busy"}}
	for _, views := range [][]wire.CallView{lasting, {{ID: "brief", Other: "idle"}}, lasting, {{ID: "other", Peer: "busy", Serving: true}}} {
		g.add(&wire.Inspection{Calls: views}, new(wire.CallFilter))
	}
	g.excuseWorkers()
	for id, call := range g.calls {
		check.True(t, call.WorkerSilent == (id == "orphan"), "the worker of %s is silent: %v", id, call.WorkerSilent)
	}
}
