// Package graph draws a flow.
package graph

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"github.com/actionmesh/actionmesh/flow/internal/plan"
)

// A drawing gives every channel and step an id of its own. Text from the source
// appears only in labels, escaped.
type drawing struct {
	nodes, edges strings.Builder
	channels     map[*plan.Channel]string
	steps        map[*plan.Step]string
	drawn        map[string]bool
}

// Mermaid returns the flowchart of flow: ports, nodes, calls and statements,
// joined by solid arrows for values and dotted ones for order.
func Mermaid(flow *plan.Flow) string {
	d := &drawing{channels: map[*plan.Channel]string{}, steps: map[*plan.Step]string{}, drawn: map[string]bool{}}
	d.body(flow.Body, "  ")
	return "flowchart LR\n" + d.nodes.String() + d.edges.String()
}

// label quotes text, with an entity for whatever Mermaid or HTML could act on.
func label(text string) string {
	var out strings.Builder
	for i, r := range []rune(strings.Join(strings.Fields(text), " ")) {
		if i == 100 {
			out.WriteString("...")
			break
		}
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" .,()=|", r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return `"` + out.String() + `"`
}

func idOf[K comparable](ids map[K]string, prefix string, key K) string {
	if ids[key] == "" {
		ids[key] = fmt.Sprint(prefix, len(ids)+1)
	}
	return ids[key]
}

func (d *drawing) step(step *plan.Step) string { return idOf(d.steps, "s", step) }

// end returns where arrows to and from a channel end, and their label.
func (d *drawing) end(c *plan.Channel) (id, port string) {
	if c.Call != nil {
		return d.step(c.Call.Step), c.Name
	}
	return idOf(d.channels, "c", c), ""
}

func (d *drawing) edge(from, arrow, text, to string) {
	if text != "" {
		arrow += "|" + label(text) + "|"
	}
	if line := fmt.Sprintf("  %s %s %s\n", from, arrow, to); !d.drawn[line] {
		d.drawn[line] = true
		d.edges.WriteString(line)
	}
}

func (d *drawing) body(body *plan.Body, indent string) {
	for _, c := range body.Channels {
		shape := "([%s])"
		switch {
		case c.Call != nil, c.Kind == plan.Derived, c.Kind == plan.Given && len(c.Reads) == 0:
			continue
		case c.Kind == plan.Node || c.Kind == plan.Attached:
			shape = "[(%s)]"
		}
		id, _ := d.end(c)
		fmt.Fprintf(&d.nodes, "%s%s"+shape+"\n", indent, id, label(c.Name))
	}
	for _, step := range body.Steps {
		d.statement(step, indent)
	}
}

func (d *drawing) statement(step *plan.Step, indent string) {
	id := d.step(step)
	switch op := step.Op.(type) {
	case *plan.Call:
		verb := "run "
		if op.Remote {
			verb = "call "
		}
		fmt.Fprintf(&d.nodes, "%s%s[[%s]]\n", indent, id, label(verb+op.Action.Text))
	case *plan.Block:
		d.group(id, step.Text+" block", op.Body, indent)
	case *plan.Loop:
		d.group(id, step.Text, op.Body, indent)
	case *plan.If:
		d.group(id, step.Text, op.Then, indent)
		if len(op.Else.Steps) > 0 {
			d.group(id+"else", "else", op.Else, indent)
			d.edge(id, "-.->", "", id+"else")
		}
	default:
		if step.Text == "" { // an argument of a call
			if to, port := d.end(step.Feeds[len(step.Feeds)-1]); len(step.Feeds) == 1 {
				d.uses(step.Uses, port, to)
				return
			}
		}
		fmt.Fprintf(&d.nodes, "%s%s[%s]\n", indent, id, label(cmp.Or(step.Text, "argument")))
	}
	d.links(step, id)
}

func (d *drawing) group(id, title string, body *plan.Body, indent string) {
	fmt.Fprintf(&d.nodes, "%ssubgraph %s[%s]\n", indent, id, label(title))
	d.body(body, indent+"  ")
	fmt.Fprintf(&d.nodes, "%send\n", indent)
}

func (d *drawing) links(step *plan.Step, id string) {
	d.uses(step.Uses, "", id)
	for _, c := range step.Feeds {
		to, port := d.end(c)
		d.edge(id, "-->", port, to)
	}
	d.order(step.After, "after", id)
	if wait, ok := step.Op.(*plan.Wait); ok {
		d.order(wait.Subjects, "", id)
	}
}

func (d *drawing) uses(channels []*plan.Channel, toPort, to string) {
	for _, c := range channels {
		if c.Kind != plan.Derived {
			from, port := d.end(c)
			d.edge(from, "-->", strings.Join(strings.Fields(port+" "+toPort), " to "), to)
			continue
		}
		if key := idOf(d.channels, "c", c) + toPort + " " + to; !d.drawn[key] {
			d.drawn[key] = true
			d.uses(c.Uses, toPort, to)
		}
		switch source := c.Source.(type) {
		case *plan.Outcome:
			d.order([]plan.Subject{source.Subject}, "status", to)
		case *plan.NodeID:
			d.order([]plan.Subject{{Channel: source.Channel}}, "id", to)
		}
	}
}

func (d *drawing) order(subjects []plan.Subject, text, to string) {
	for _, subject := range subjects {
		if subject.Step != nil {
			d.edge(d.step(subject.Step), "-.->", text, to)
		} else {
			from, _ := d.end(subject.Channel)
			d.edge(from, "-.->", text, to)
		}
	}
}
