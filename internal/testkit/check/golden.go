package check

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Golden ends the test unless the file at path holds got. With UPDATE_GOLDEN
// set, it writes the file.
func Golden(t testing.TB, path, got string) {
	t.Helper()
	if os.Getenv("UPDATE_GOLDEN") != "" {
		OK(t, os.MkdirAll(filepath.Dir(path), 0o755))
		OK(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	OK(t, err)
	gotLines, wantLines := strings.Split(got+"(end)", "\n"), strings.Split(string(want)+"(end)", "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		True(t, gotLines[i] == wantLines[i], "%s:%d:\n  is   %s\n  was  %s\nIf nothing that was released breaks, run the test with UPDATE_GOLDEN=1.",
			path, i+1, gotLines[i], wantLines[i])
	}
}
