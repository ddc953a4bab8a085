package standard

import (
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestAnEventThatNeverEndsIsRefused(t *testing.T) {
	e := &event{data: make([]byte, limit.Value-100, limit.Value+100)}
	line := "data: " + strings.Repeat("x", 60)
	check.OK(t, e.addLine(line))
	check.Fails(t, e.addLine(line), mesh.ResourceExhausted, "64 MiB")
}
