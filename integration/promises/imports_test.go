package promises

import (
	"slices"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// layers says which other top folders each one may depend on, however indirectly.
var layers = map[string]string{
	"mesh":         "",
	"flow":         "mesh",
	"records":      "mesh",
	"transport":    "mesh",
	"dispatcher":   "mesh transport",
	"worker":       "mesh transport",
	"worker/tools": "mesh flow transport worker dispatcher discovery",
	"discovery":    "mesh transport worker dispatcher",
	"gateway":      "mesh transport worker dispatcher discovery",
}

func layerOf(path string) string {
	if strings.HasPrefix(path, "worker/tools") {
		return "worker/tools"
	}
	top, _, _ := strings.Cut(path, "/")
	return top
}

func TestImportsPointOneWay(t *testing.T) {
	t.Parallel()
	packages := listPackages(t, `{{join .Deps " "}}`)
	for layer := range layers {
		check.True(t, packages[layer] != nil, "there is no package %s", layer)
	}
	for path, dependencies := range packages {
		layer := layerOf(path)
		below, isLibrary := layers[layer]
		if !isLibrary || strings.HasSuffix(path, "test") {
			continue
		}
		allowed, foreign := append(strings.Fields(below), layer, "internal"), []string{"nats-server", "/exporters/", "otel/sdk", "prometheus", "cobra", "chromedp"}
		if layer != "gateway" {
			foreign = append(foreign, "a2aproject", "websocket", "grpc")
		}
		// Package tools is a client of MCP servers. No other library imports it.
		if layer != "gateway" && layer != "worker/tools" {
			foreign = append(foreign, "modelcontextprotocol")
		}
		if !strings.Contains(below+layer, "transport") {
			foreign = append(foreign, "nats-io")
		}
		for _, dependency := range dependencies {
			if ours, ok := strings.CutPrefix(dependency, "./"); ok && !slices.Contains(allowed, layerOf(ours)) ||
				slices.ContainsFunc(foreign, func(part string) bool { return strings.Contains(dependency, part) }) {
				t.Errorf("%s depends on %s", path, dependency)
			}
		}
	}
}
