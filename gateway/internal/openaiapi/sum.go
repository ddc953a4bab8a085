package openaiapi

import (
	"bytes"
	"maps"
	"slices"

	"github.com/actionmesh/actionmesh/internal/portjson"
)

const (
	// sumBytes is about what a sum takes besides its data.
	sumBytes = 128
	// sumDepth is how deep pieces are joined. Below it, the last one stands.
	sumDepth = 8
)

// labels are the members that a later piece repeats, and does not continue.
var labels = []string{"id", "type", "name", "format"}

// A sum is the JSON value that the deltas of a stream add up to. Strings are joined, and
// objects are added by member. An item with an "index" is added to the earlier one with that
// index, and other items are appended. Of any other value, the last stands. The zero sum is null.
type sum struct {
	literal []byte
	text    []byte
	members map[string]*sum
	items   []*sum
	indexed map[string]*sum
}

// add takes valid JSON, or nothing. It tells count of the memory that it is about to use.
func (s *sum) add(value []byte, depth int, count func(size int) error) error {
	switch {
	case len(value) == 0 || string(value) == "null":
		return nil
	case depth < sumDepth && value[0] == '{':
		return s.addMembers(value, depth, count)
	case depth < sumDepth && value[0] == '[':
		return s.addItems(value, depth, count)
	case depth < sumDepth && value[0] == '"':
		s.addText(portjson.Unquote(value))
		return count(len(value))
	}
	grown := len(value) - len(s.literal)
	s.literal = append(s.literal[:0], value...)
	return count(max(grown, 0))
}

func (s *sum) addText(piece []byte) {
	if s.text == nil {
		s.text = []byte{}
	}
	s.text = append(s.text, piece...)
}

func (s *sum) addMembers(object []byte, depth int, count func(int) error) error {
	for name, value := range portjson.Members(object) {
		if s.members[name] == nil {
			if err := count(sumBytes + len(name)); err != nil {
				return err
			}
		}
		member := s.member(name)
		if slices.Contains(labels, name) && value[0] == '"' && string(value) != `""` {
			member.text = nil
		}
		if err := member.add(value, depth+1, count); err != nil {
			return err
		}
	}
	return nil
}

func (s *sum) addItems(list []byte, depth int, count func(int) error) error {
	if s.indexed == nil {
		s.indexed = map[string]*sum{}
	}
	for value := range portjson.Items(list) {
		index := portjson.Member(value, "index")
		item := s.indexed[string(index)]
		if item == nil {
			if err := count(sumBytes); err != nil {
				return err
			}
			item = &sum{}
			s.items = append(s.items, item)
		}
		itemDepth := sumDepth // nothing is added to it later, so it is kept as it is
		if index != nil {
			s.indexed[string(index)], itemDepth = item, depth+1
		}
		if err := item.add(value, itemDepth, count); err != nil {
			return err
		}
	}
	return nil
}

// member returns the named member, which it adds if there is none.
func (s *sum) member(name string) *sum {
	if s.members == nil {
		s.members = map[string]*sum{}
	}
	if s.members[name] == nil {
		s.members[name] = &sum{}
	}
	return s.members[name]
}

func (s *sum) remove(name string) { delete(s.members, name) }

func (s *sum) write(out *bytes.Buffer) {
	switch {
	case s.literal != nil:
		out.Write(s.literal)
	case s.text != nil:
		_ = portjson.WriteString(out, s.text) // a buffer takes it
	case s.members != nil:
		out.WriteByte('{')
		for i, name := range slices.Sorted(maps.Keys(s.members)) {
			separate(out, i)
			_ = portjson.WriteString(out, []byte(name))
			out.WriteByte(':')
			s.members[name].write(out)
		}
		out.WriteByte('}')
	case s.indexed != nil:
		out.WriteByte('[')
		for i, item := range s.items {
			separate(out, i)
			item.write(out)
		}
		out.WriteByte(']')
	default:
		out.WriteString("null")
	}
}

// separate writes what comes before the item or member at a position.
func separate(out *bytes.Buffer, position int) {
	if position > 0 {
		out.WriteByte(',')
	}
}
