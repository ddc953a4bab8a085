// Package variant deals with the different schemas that the workers of one action
// have while it is being upgraded.
package variant

import (
	"cmp"
	"slices"

	"github.com/actionmesh/actionmesh/mesh"
)

// Choose returns the schema with which to make a call, out of those of the live
// workers, the commonest first. version is what the caller has pinned, or "".
// accepts says why the call does not fit a schema.
//
// Of the schemas that accept the call, it takes the one whose outputs the most
// others have, so that the call can go to any of their workers. pin says that the
// call must be pinned to that schema's version: a worker of another has all of its
// outputs, so it might take the call and only then refuse its values.
func Choose(schemas []*mesh.Schema, version string, accepts func(*mesh.Schema) error) (chosen *mesh.Schema, pin bool, _ error) {
	if pinned := slices.DeleteFunc(slices.Clone(schemas), func(s *mesh.Schema) bool { return s.Version != version }); version != "" && len(pinned) > 0 {
		schemas = pinned
	}
	var fitting, refusing []*mesh.Schema
	var refusal error
	for _, schema := range schemas {
		if err := accepts(schema); err != nil {
			refusing, refusal = append(refusing, schema), cmp.Or(refusal, err)
		} else {
			fitting = append(fitting, schema)
		}
	}
	if len(fitting) == 0 {
		return nil, false, refusal
	}
	chosen = slices.MaxFunc(fitting, func(a, b *mesh.Schema) int { return cmp.Compare(sharers(a, fitting), sharers(b, fitting)) })
	pin = version == "" && chosen.Version != "" && slices.ContainsFunc(refusing, func(other *mesh.Schema) bool {
		return other.Version != chosen.Version && has(other.Outputs, chosen.Outputs)
	})
	return chosen, pin, nil
}

// sharers counts the schemas that have every output of schema.
func sharers(schema *mesh.Schema, among []*mesh.Schema) (count int) {
	for _, other := range among {
		if has(other.Outputs, schema.Outputs) {
			count++
		}
	}
	return count
}

func has(ports, wanted []mesh.Port) bool {
	return !slices.ContainsFunc(wanted, func(port mesh.Port) bool { return indexOf(ports, port.Name) < 0 })
}

func indexOf(ports []mesh.Port, name string) int {
	return slices.IndexFunc(ports, func(port mesh.Port) bool { return port.Name == name })
}
