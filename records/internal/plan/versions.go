package plan

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/actionmesh/actionmesh/records/internal/object"
)

// maxVersions is the limit on the versions of one action.
const maxVersions = 100

// versions returns a copy of d for each of its versions, or else d itself.
func (l *loader) versions(d *draft) (copies []*draft) {
	node := d.keys["versions"]
	if node == nil {
		return []*draft{d}
	}
	keys := l.mapping(node, "versions")
	l.refuseUnknown(keys, "param", "range", "mode")
	l.choice(keys, "mode", "parallel", "sequential") // actions run one after another in any case
	param, numbers := cmp.Or(l.text(keys["param"]), "i"), l.versionNumbers(node, keys["range"])
	for i, number := range numbers {
		v := version{param: param, number: strconv.Itoa(number)}
		if i > 0 {
			v.previous = strconv.Itoa(numbers[i-1])
		}
		numbered := *d
		numbered.Step, numbered.versionOf = &Step{Name: d.Name + "_" + v.number}, d.Name
		numbered.keys = l.mapping(v.fillIn(d.node), "an action")
		facts := object.Parse(fmt.Sprintf(`{"i":%d,"idx":%d,"length":%d,"first":%t,"last":%t}`, number, i, len(numbers), i == 0, i == len(numbers)-1))
		numbered.variables = object.Parse(fmt.Sprintf(`{"i":%d,"idx":%d}`, number, i)).
			With(param, v.number).With("version", facts.With(param, v.number).String())
		copies = append(copies, &numbered)
	}
	return copies
}

// versionNumbers reads two numbers as the first and the last, and others as a list.
func (l *loader) versionNumbers(versions, node *yaml.Node) []int {
	numbers := scalar(l, node, []int(nil), "a list of whole numbers")
	if len(numbers) == 2 {
		first, last := numbers[0], numbers[1]
		numbers = nil
		for n := first; n <= last && len(numbers) <= maxVersions; n++ {
			numbers = append(numbers, n)
		}
	}
	if len(numbers) < 1 || len(numbers) > maxVersions {
		l.failf(cmp.Or(node, versions), "versions needs a range of 1 to %d numbers, such as [1, 3]", maxVersions)
		return nil
	}
	return numbers
}

// A version fills in ${param}, and ${param-1} with the number before it.
type version struct{ param, number, previous string }

// fillIn returns a copy of node. In the first version, a list loses the elements
// that name the one before.
func (v version) fillIn(node *yaml.Node) *yaml.Node {
	filled, before := *resolved(node), "${"+v.param+"-1}"
	filled.Value = strings.NewReplacer("${"+v.param+"}", v.number, before, v.previous).Replace(filled.Value)
	filled.Content = nil
	for _, child := range resolved(node).Content {
		if filled.Kind != yaml.SequenceNode || v.previous != "" || !strings.Contains(child.Value, before) {
			filled.Content = append(filled.Content, v.fillIn(child))
		}
	}
	return &filled
}

// consumedVersions returns the source of d's version_consumption, if it has one.
func (l *loader) consumedVersions(d *draft) []*yaml.Node {
	node := d.keys["version_consumption"]
	keys := l.mapping(node, "version_consumption")
	l.refuseUnknown(keys, "source", "pattern")
	l.choice(keys, "pattern", "merge")
	if node != nil && keys["source"] == nil {
		l.failf(node, "version_consumption needs a source: an action with versions")
	}
	return elements(keys["source"])
}
