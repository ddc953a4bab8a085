package door

import (
	"context"
	"net/http"
	"testing"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// offlineCore returns a core with its guards and no mesh.
func offlineCore(t *testing.T, cfg Config) *Core {
	t.Helper()
	c := newCore(nil, cfg)
	t.Cleanup(c.Close)
	check.OK(t, c.configure())
	return c
}

func anonymous(t *testing.T, cfg Config) *Caller {
	t.Helper()
	caller, err := offlineCore(t, cfg).Authenticate(context.Background(), "")
	check.OK(t, err)
	return caller
}

func noContent(w http.ResponseWriter, _ *http.Request, _ *Caller) error {
	w.WriteHeader(http.StatusNoContent)
	return nil
}
