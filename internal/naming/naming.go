// Package naming has the rules for the names of actions, ports, peers and calls.
package naming

import (
	"fmt"
	"strings"

	"github.com/actionmesh/actionmesh/internal/limit"
)

// Reserved reports whether name belongs to the mesh itself.
func Reserved(name string) bool { return strings.HasPrefix(name, "__") }

// Check returns an error unless name can be a token of a NATS subject and
// a tool name. kind says what it names.
func Check(kind, name string) error {
	valid := name != "" && len(name) <= limit.Name
	for i := 0; valid && i < len(name); i++ {
		c := name[i]
		valid = c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '_' || c == '-'
	}
	if !valid {
		return fmt.Errorf("%s %.140q must be 1 to %d of A-Z a-z 0-9 _ -", kind, name, limit.Name)
	}
	return nil
}
