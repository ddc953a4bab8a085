// Package pattern matches names against regular expressions that a caller has sent.
package pattern

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/actionmesh/actionmesh/internal/limit"
)

// A Set is some regular expressions, each for a whole name.
type Set []*regexp.Regexp

// Compile refuses expressions that would be costly to compile: 16 KiB of a{999}
// take hundreds of megabytes.
func Compile(texts []string) (set Set, _ error) {
	tooLarge := fmt.Errorf("the patterns are over the limit of %d bytes, with repetitions written out", limit.Patterns)
	written, expanded := 0, 0
	for _, text := range texts {
		if written += max(len(text), 1); written > limit.Patterns {
			return nil, tooLarge
		}
		if tree, err := syntax.Parse(text, syntax.Perl); err == nil {
			if expanded += expandedSize(tree); expanded > limit.Patterns {
				return nil, tooLarge
			}
		}
		compiled, err := regexp.Compile(text)
		if err != nil {
			return nil, fmt.Errorf("the pattern %.140q: %.300s", text, err.Error()) // err quotes it whole
		}
		compiled.Longest()
		set = append(set, compiled)
	}
	return set, nil
}

// Matches reports whether any expression matches all of name.
func (s Set) Matches(name string) bool {
	return slices.ContainsFunc(s, func(p *regexp.Regexp) bool { return p.FindString(name) == name })
}

// expandedSize is about the length of an expression with no counted repetition.
// The parser bounds its depth, and the product of nested counts.
func expandedSize(tree *syntax.Regexp) (size int) {
	for _, part := range tree.Sub {
		size += expandedSize(part)
	}
	switch tree.Op {
	case syntax.OpLiteral:
		return len(tree.Rune)
	case syntax.OpConcat:
		return size
	case syntax.OpRepeat:
		return size * max(tree.Min, tree.Max, 1)
	}
	return size + 1
}
