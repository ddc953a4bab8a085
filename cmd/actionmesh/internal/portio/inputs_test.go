package portio

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestInputNamesReadsAFileWithAByteOrderMark(t *testing.T) {
	path := filepath.Join(t.TempDir(), "inputs.json")
	check.OK(t, os.WriteFile(path, []byte("\ufeff"+`{"text":"hello"}`), 0o600))
	check.Equal(t, InputNames([]string{"count=1"}, "@"+path), []string{"count", "text"})
}
