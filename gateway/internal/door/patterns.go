package door

import (
	"regexp/syntax"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
)

// Select is [mesh.Document.Select] for a filter that a client has sent.
func Select(document *mesh.Document, filter mesh.Filter) (*mesh.Document, error) {
	if err := boundPatterns("the name patterns", filter.Names); err != nil {
		return nil, err
	}
	return document.Select(filter)
}

// boundPatterns refuses regular expressions that would be costly to compile:
// 16 KiB of a{999} take hundreds of megabytes. It passes malformed ones.
func boundPatterns(what string, patterns []string) error {
	written, expanded := 0, 0
	for _, text := range patterns {
		if written += max(len(text), 1); written <= limit.AllowedTools {
			if tree, err := syntax.Parse(text, syntax.Perl); err == nil {
				expanded += expandedSize(tree)
			}
		}
		if max(written, expanded) > limit.AllowedTools {
			return Refuse(mesh.InvalidArgument, "%s are over the limit of %d bytes, with repetitions written out", what, limit.AllowedTools)
		}
	}
	return nil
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
