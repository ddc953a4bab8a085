package plan

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/actionmesh/actionmesh/records/internal/object"
	"github.com/actionmesh/actionmesh/records/internal/scope"
)

func (l *loader) scopeKeys(d *draft) mapping {
	return inherited(l.mapping(d.defaults["context_scope"], "context_scope"), l.mapping(d.keys["context_scope"], "context_scope"))
}

func (l *loader) scope(d *draft) {
	keys := l.scopeKeys(d)
	l.refuseUnknown(keys, "observe", "drop", "passthrough", "seed", "seed_path")
	l.seed(d, inherited(l.seedFiles(d.defaults), l.seedFiles(d.keys)))
	observe, passthrough := l.refs(d, keys["observe"]), l.refs(d, keys["passthrough"])
	if keys["observe"] == nil {
		namespaces := d.namespaces()
		if d.ByFile {
			namespaces = d.Dependencies
		}
		for _, name := range namespaces {
			observe = append(observe, scope.Ref{Namespace: name, Field: scope.All})
		}
	}
	drop := l.refs(d, keys["drop"])
	d.Scope = scope.New(observe, drop, passthrough)
	if d.Model != nil {
		for _, ref := range passthrough {
			ref.IfPresent = true
			observe = append(observe, ref)
		}
		d.Model.scope = scope.New(append(observe, scope.Ref{Namespace: Seed, Field: scope.All}), drop, nil)
	}
	// A record keeps all of its own namespaces, so only the seed needs copying.
	passthrough = slices.DeleteFunc(passthrough, func(ref scope.Ref) bool { return ref.Namespace != Seed })
	kept, err := scope.New(passthrough, nil, nil).Nested(d.WithSeed(nil))
	if err != nil {
		l.failf(keys["passthrough"], "%v", err)
	}
	d.KeptSeed = kept.Get(Seed)
}

// refKeys reads a field's name, or a mapping with its name and its default.
func (l *loader) refKeys(node *yaml.Node) mapping {
	if node.Kind != yaml.MappingNode {
		return mapping{"field": node}
	}
	keys := l.mapping(node, "a field")
	l.refuseUnknown(keys, "field", "default")
	return keys
}

func (l *loader) refs(d *draft, list *yaml.Node) (refs []scope.Ref) {
	for _, node := range elements(list) {
		keys := l.refKeys(node)
		ref, err := scope.ParseRef(l.text(keys["field"]))
		if err != nil {
			l.failf(node, "%v", err)
			continue
		}
		if keys["default"] != nil {
			ref.Default = toJSON(keys["default"])
		} else if node.Kind == yaml.MappingNode {
			ref.Default = object.Null
		}
		namespaces := namesOf(l.named(ref.Namespace))
		if namespaces == nil {
			namespaces = []string{ref.Namespace}
		}
		for _, ref.Namespace = range namespaces {
			l.checkNamespace(d, node, ref.Namespace)
			refs = append(refs, ref)
		}
	}
	return refs
}

func (l *loader) seedFiles(action mapping) mapping {
	keys := l.mapping(action["context_scope"], "context_scope")
	return l.mapping(cmp.Or(keys["seed"], keys["seed_path"]), "seed")
}

func (l *loader) seed(d *draft, files mapping) {
	var fields object.Object
	for _, key := range slices.Sorted(maps.Keys(files)) {
		value, err := readSeed(filepath.Join(l.Home, "seed_data", strings.TrimPrefix(l.text(files[key]), "$file:")))
		if err != nil {
			l.failf(files[key], "seed.%s: %v", key, err)
		}
		fields = fields.With(key, cmp.Or(value, object.Null))
		d.Seed = fields.String()
	}
}

// readSeed returns a file as JSON: its data if it is JSON or YAML, or its text.
func readSeed(path string) (string, error) {
	extension := strings.ToLower(filepath.Ext(path))
	if extension == ".yml" || extension == ".yaml" {
		root, err := readYAML(path)
		if err != nil {
			return "", err
		}
		return toJSON(root), nil
	}
	source, err := readText(path)
	if err != nil || extension != ".json" {
		return object.Quote(string(source)), err
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, source); err != nil {
		return "", fmt.Errorf("%s is not JSON: %w", path, err)
	}
	return compact.String(), nil
}
