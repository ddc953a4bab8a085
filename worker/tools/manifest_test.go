package tools_test

import (
	"testing"

	"github.com/actionmesh/actionmesh/internal/backstage"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func TestAManifestHasMetadataSlotsAndHeaders(t *testing.T) {
	check.Program(t, "sh")
	registry := serve(t, files{"who.tool.yml": `
command: [sh, -c, 'printf "%s %s %s" "$HEADER_X_USER" "$LOCALE" "$HEADER_X_SECRET"']
env: {LOCALE: "{{locale}}"}
headers:
  X-User: {required: true}
  locale: {default: en}
slots: 2
version: 1.10
title: Who
tags: [people]
read_only: true
open_world: false
`})
	endpoint, schema := backstage.Endpoint(registry, "who", nil)
	check.Equal(t, []any{endpoint.Slots(), schema.Version, schema.Title, schema.Tags, schema.ReadOnly, *schema.OpenWorld},
		[]any{2, "1.10", "Who", []string{"people"}, true, false})

	ctx := check.Context(t)
	action, err := start(ctx, registry, "who", nil, mesh.WithHeader("x-user", "$(ann)"), mesh.WithHeader("x-secret", "undeclared"))
	check.OK(t, err)
	got, err := finish(ctx, action)
	check.OK(t, err)
	check.Equal(t, got, "$(ann) en ")
	_, err = call(t, registry, "who")
	check.Refused(t, err, mesh.InvalidArgument, `requires the header "x-user"`)
}
