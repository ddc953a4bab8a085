package mesh

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/pattern"
)

// A Filter selects actions from a [Document]. The zero Filter selects all but
// the reserved ones. Its JSON form is the request of "__list_actions__".
type Filter struct {
	// Names are regular expressions, each matched against the whole name, and
	// Exact are plain names. If both are empty, every name matches.
	Names, Exact []string
	// AllPorts shows autofilled inputs, flagged, in place of hiding them.
	AllPorts bool
	// IncludeReserved lets Names match the actions that begin with "__".
	IncludeReserved bool
	// RunnableOnly leaves out actions that have no handler.
	RunnableOnly bool
}

type filterJSON struct {
	Names           []string `json:"names,omitempty"`
	Exact           []string `json:"exact,omitempty"`
	Ports           string   `json:"ports,omitempty"`
	IncludeReserved bool     `json:"include_reserved,omitempty"`
	RunnableOnly    bool     `json:"runnable_only,omitempty"`
}

// MarshalJSON writes the filter as an object.
func (f Filter) MarshalJSON() ([]byte, error) {
	out := filterJSON{f.Names, f.Exact, "", f.IncludeReserved, f.RunnableOnly}
	if f.AllPorts {
		out.Ports = "all"
	}
	return json.Marshal(out)
}

// UnmarshalJSON reads an object, an array of patterns, null, or nothing.
func (f *Filter) UnmarshalJSON(data []byte) error {
	var in filterJSON
	var err error
	if data = bytes.TrimSpace(data); bytes.HasPrefix(data, []byte("[")) {
		err = json.Unmarshal(data, &in.Names)
	} else if len(data) > 0 {
		err = json.Unmarshal(data, &in)
	}
	if err == nil && in.Ports != "" && in.Ports != "callable" && in.Ports != "all" {
		err = fmt.Errorf(`"ports" is %.40q, not "callable" or "all"`, in.Ports)
	}
	*f = Filter{in.Names, in.Exact, in.Ports == "all", in.IncludeReserved, in.RunnableOnly}
	return err
}

// Select returns the actions that filter selects, sorted by name and with no
// autofill values. A bad pattern, or over 16 KiB of them, is INVALID_ARGUMENT.
func (d *Document) Select(filter Filter) (*Document, error) {
	patterns, err := pattern.Compile(filter.Names)
	if err != nil {
		return nil, errorf(InvalidArgument, "the names of the filter: %w", err)
	}
	selected := &Document{}
	for _, action := range d.Actions {
		name := action.Schema.Name
		matches := len(patterns)+len(filter.Exact) == 0 || patterns.Matches(name)
		listed := slices.Contains(filter.Exact, name) || matches && (filter.IncludeReserved || !naming.Reserved(name))
		if listed && (action.Runnable || !filter.RunnableOnly) {
			selected.Actions = append(selected.Actions, Description{action.Schema.published(filter.AllPorts), action.Runnable})
		}
	}
	slices.SortFunc(selected.Actions, byName)
	return selected, nil
}
