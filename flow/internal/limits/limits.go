// Package limits states the fixed limits of Flow. docs/reference/flow.md lists them for
// users, and a test keeps the two in step.
package limits

import "time"

const (
	// Source is the largest source, in bytes.
	Source = 1 << 20
	// Nesting is the deepest nesting of brackets, blocks and types in a source.
	Nesting = 128
	// Terms is the most expressions and stages in a compiled file.
	Terms = 200_000
	// Errors is the most errors reported for one file.
	Errors = 100
	// Parallel is the largest count after "parallel".
	Parallel = 1024
	// Recursion is how deep the flows of a file can run one another.
	Recursion = 1000
	// Steps is the most statements and streams that one run has alive at once.
	Steps = 20_000
	// Value is the most memory that one value takes, in bytes.
	Value = 128 << 20
	// Depth is the deepest nesting of lists and records in a value.
	Depth = 200
	// Retained is the most memory that one run holds in values, in bytes.
	Retained = 256 << 20
	// Window is how far a stream runs ahead of its slowest reader, in bytes.
	Window = 512 << 10
	// MaxWindow is the size to which the window of a stalled stream grows.
	MaxWindow = 64 << 20
	// Stall is how long a full window may keep a reader or a statement waiting.
	Stall = 30 * time.Second
	// Width is the largest width or precision in a format.
	Width = 10_000
	// PatternParts is the most holes, words and gaps in a pattern.
	PatternParts = 256
)
