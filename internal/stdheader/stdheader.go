// Package stdheader names the call headers that several packages act on.
package stdheader

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Deadline is an absolute time: milliseconds since the Unix epoch, or
// nanoseconds with the suffix "ns".
const Deadline = "x-a11-deadline"

// The headers that narrow what a call may use. The gateway sets them, and Flow
// keeps sent flows within them. Neither can grant anything, so they need no
// signature.
const (
	// Actions holds the patterns of a caller that may not call everything, as a
	// JSON array.
	Actions = "x-a11-auth-actions"
	// AllowedTools limits the tools that a model may use.
	AllowedTools = "x-a11-allowed-llm-actions"
)

// ParseDeadline reads the value of [Deadline].
func ParseDeadline(text string) (time.Time, error) {
	digits, nanos := strings.CutSuffix(text, "ns")
	count, err := strconv.ParseUint(digits, 10, 63)
	if err != nil {
		return time.Time{}, fmt.Errorf(`header %s is %.40q; want milliseconds since the Unix epoch, or nanoseconds followed by "ns"`, Deadline, text)
	}
	if nanos {
		return time.Unix(0, int64(count)), nil
	}
	return time.UnixMilli(int64(count)), nil
}
