package gateway_test

import (
	"log/slog"
	"testing"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/process"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m, goleak.Cleanup(process.Clean))
}
