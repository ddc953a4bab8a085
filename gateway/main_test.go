package gateway_test

import (
	"flag"
	"log/slog"
	"testing"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	_ = flag.Set("test.parallel", "6") // the tests mostly wait for discovery
	goleak.VerifyTestMain(m, goleak.Cleanup(process.Clean))
}
