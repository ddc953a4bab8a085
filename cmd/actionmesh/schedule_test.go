package main

import (
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/portio"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// A script must not take a schedule for deleted that is still there.
func TestAnUnknownScheduleCommandFails(t *testing.T) {
	var printed strings.Builder
	code := run(t.Context(), []string{"schedule", "delete", "nightly"}, portio.Terminal{Out: &printed, Err: &printed})
	check.Equal(t, code, 2)
	check.Contains(t, printed.String(), `unknown command "delete"`)
}
