package plan

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/actionmesh/actionmesh/internal/suggest"
)

// named returns the action of a name, or all of its versions.
func (l *loader) named(name string) (found []*draft) {
	for _, d := range l.drafts {
		if d.Name == name || d.versionOf == name && name != "" {
			found = append(found, d)
		}
	}
	return found
}

// order finishes d after all that it depends on. path is those that wait for it.
func (l *loader) order(d *draft, path []string) {
	if d.finished {
		return
	}
	path = append(path, d.Name)
	for _, node := range append(elements(d.keys["dependencies"]), l.consumedVersions(d)...) {
		name := l.text(node)
		others := l.named(name)
		if others == nil {
			l.failf(node, "%s depends on %q, which is not an action%s", d.Name, name, suggest.Nearest(name, namesOf(l.drafts)))
		}
		for _, other := range others {
			if l.orderBefore(d, other, node, path) {
				d.dependOn(other)
			}
		}
	}
	l.inferDependencies(d, path)
	d.finished = true
	l.finish(d)
	l.Steps = append(l.Steps, d.Step)
}

// orderBefore finishes other, and reports whether d can depend on it.
func (l *loader) orderBefore(d, other *draft, at *yaml.Node, path []string) bool {
	switch {
	case other.disabled:
		l.failf(at, "%s needs %s, which has is_operational: false", d.Name, other.Name)
	case slices.Contains(path, other.Name):
		l.failf(at, "the dependencies form a cycle: %s -> %s", strings.Join(path[slices.Index(path, other.Name):], " -> "), other.Name)
	default:
		l.order(other, path)
		return true
	}
	return false
}

// inferDependencies adds the actions whose fields d names, unless its records
// have been through them anyway.
func (l *loader) inferDependencies(d *draft, path []string) {
	var read []*draft
	keys := l.scopeKeys(d)
	for _, node := range append(elements(keys["observe"]), elements(keys["passthrough"])...) {
		namespace, _, _ := strings.Cut(strings.TrimSpace(l.text(l.refKeys(node)["field"])), ".")
		for _, other := range l.named(namespace) {
			if other != d && l.orderBefore(d, other, node, path) {
				read = append(read, other)
			}
		}
	}
	for _, other := range read {
		comesAfter := func(later *draft) bool { return slices.Contains(later.Ancestors, other.Name) }
		if !comesAfter(d) && !slices.ContainsFunc(read, comesAfter) {
			d.dependOn(other)
		}
	}
}

func (d *draft) dependOn(other *draft) {
	if slices.Contains(d.Dependencies, other.Name) {
		return
	}
	d.Dependencies = append(d.Dependencies, other.Name)
	for _, ancestor := range append(slices.Clone(other.Ancestors), other.Name) {
		if !slices.Contains(d.Ancestors, ancestor) {
			d.Ancestors = append(d.Ancestors, ancestor)
		}
	}
}

func namesOf(drafts []*draft) (names []string) {
	for _, d := range drafts {
		names = append(names, d.Name)
	}
	return names
}
