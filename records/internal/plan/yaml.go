package plan

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/actionmesh/actionmesh/internal/suggest"
	"github.com/actionmesh/actionmesh/records/internal/object"
)

// A mapping holds the values of a YAML mapping that are not null.
type mapping map[string]*yaml.Node

func resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// dropRepeats removes a key that repeats an earlier one with the same value.
func dropRepeats(node *yaml.Node) {
	for _, child := range node.Content {
		dropRepeats(child)
	}
	if node.Kind != yaml.MappingNode {
		return
	}
	var kept []*yaml.Node
	seen := map[[2]string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		if entry := [2]string{pair[0].Value, pair[1].Value}; pair[1].Kind != yaml.ScalarNode || !seen[entry] {
			seen[entry], kept = true, append(kept, pair...)
		}
	}
	node.Content = kept
}

func (l *loader) mapping(node *yaml.Node, what string) mapping {
	var values map[string]yaml.Node
	if node != nil && node.Decode(&values) != nil {
		l.failf(node, "%s is a mapping of keys to values", what)
	}
	m := mapping{}
	for key, value := range values {
		if value.ShortTag() != "!!null" {
			m[key] = resolved(&value)
		}
	}
	return m
}

// elements returns those of a list, or else the one value.
func elements(node *yaml.Node) (all []*yaml.Node) {
	if node == nil {
		return nil
	}
	if node.Kind != yaml.SequenceNode {
		return []*yaml.Node{node}
	}
	for _, element := range node.Content {
		all = append(all, resolved(element))
	}
	return all
}

func (l *loader) refuseUnknown(m mapping, known ...string) {
	for key, value := range m {
		if !slices.Contains(known, key) {
			l.failf(value, "unknown key %q%s", key, suggest.Nearest(key, known))
		}
	}
}

// refuseTypos is for mappings that also hold the settings of other programs.
func (l *loader) refuseTypos(m mapping, known ...string) {
	for key, value := range m {
		isNear := func(name string) bool { return levenshtein.ComputeDistance(strings.ToLower(key), name) <= 1 }
		if i := slices.IndexFunc(known, isNear); i >= 0 && !slices.Contains(known, key) {
			l.failf(value, "unknown key %q; did you mean %q?", key, known[i])
		}
	}
}

// scalar returns the value of node, or fallback if there is none.
func scalar[T any](l *loader, node *yaml.Node, fallback T, wanted string) T {
	if node != nil && node.Decode(&fallback) != nil {
		l.failf(node, "this should be %s", wanted)
	}
	return fallback
}

func (l *loader) text(node *yaml.Node) string { return scalar(l, node, "", "text") }

func (l *loader) flag(node *yaml.Node, fallback bool) bool {
	return scalar(l, node, fallback, "true or false")
}

// choice returns one of allowed, in any letter case, and by default the first.
func (l *loader) choice(m mapping, key string, allowed ...string) string {
	chosen := strings.ToLower(scalar(l, m[key], allowed[0], "text"))
	if !slices.Contains(allowed, chosen) {
		l.failf(m[key], "%s is one of %s, not %q", key, strings.Join(allowed, ", "), chosen)
	}
	return chosen
}

// toJSON keeps the digits of numbers, and dates as the text that they were.
func toJSON(node *yaml.Node) string {
	var parts []string
	switch node = resolved(node); {
	case node.Kind == yaml.MappingNode:
		return fieldsOf(node).String()
	case node.Kind == yaml.SequenceNode:
		for _, element := range node.Content {
			parts = append(parts, toJSON(element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case node.ShortTag() == "!!null":
		return object.Null
	case node.ShortTag() != "!!str" && json.Valid([]byte(strings.ToLower(node.Value))):
		return strings.ToLower(node.Value)
	}
	return object.Quote(node.Value)
}

// fieldsOf returns the fields of a mapping, with those that its merge key "<<" brings in.
// As in YAML, its own win over those, and an earlier merged mapping over a later one.
func fieldsOf(node *yaml.Node) (fields object.Object) {
	var merged []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		if pair[0].ShortTag() == "!!merge" {
			merged = elements(resolved(pair[1]))
		} else {
			fields = append(fields, object.Field{Name: pair[0].Value, Value: toJSON(pair[1])})
		}
	}
	for _, other := range merged {
		for _, field := range fieldsOf(other) {
			if fields.Get(field.Name) == "" {
				fields = append(fields, field)
			}
		}
	}
	return fields
}
