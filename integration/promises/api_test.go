package promises

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestGoAPI(t *testing.T) {
	t.Parallel()
	var lines []string
	for path, words := range listPackages(t, `{{.Name}} {{join .GoFiles " "}}`) {
		if words[0] == "main" || strings.Contains(path, "internal") {
			continue
		}
		for _, name := range words[1:] {
			for _, line := range exportsOf(t, filepath.Join(check.Root(), path, name)) {
				lines = append(lines, path+": "+line+"\n")
			}
		}
	}
	slices.Sort(lines)
	check.Golden(t, "testdata/api.txt", strings.Join(lines, ""))
}

// exportsOf returns a line for each exported name of a file.
func exportsOf(t *testing.T, path string) (lines []string) {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	check.OK(t, err)
	ast.FileExports(file)
	for _, declaration := range file.Decls {
		switch d := declaration.(type) {
		case *ast.FuncDecl:
			if d.Body = nil; d.Recv == nil || ast.IsExported(strings.TrimPrefix(source(d.Recv.List[0].Type), "*")) {
				lines = append(lines, source(d))
			}
		case *ast.GenDecl:
			for position, spec := range d.Specs {
				lines = append(lines, linesOf(d.Tok, position, spec)...)
			}
		}
	}
	return lines
}

func linesOf(kind token.Token, position int, spec ast.Spec) (lines []string) {
	switch spec := spec.(type) {
	case *ast.ValueSpec:
		if text := source(spec); kind == token.VAR {
			text, _, _ = strings.Cut(text, "(") // a call's arguments are no part of its type
			return []string{"var " + text}
		} else if spec.Values == nil {
			return []string{fmt.Sprintf("const %s (%d in its group)", text, position)}
		}
		return []string{"const " + source(spec)}
	case *ast.TypeSpec:
		if structure, ok := spec.Type.(*ast.StructType); ok {
			for _, field := range structure.Fields.List {
				names := field.Names
				if names == nil {
					names = []*ast.Ident{{Name: "(embedded)"}}
				}
				for _, name := range names {
					lines = append(lines, strings.TrimSpace(fmt.Sprintf("type %s field %s %s %s", spec.Name, name, source(field.Type), tagOf(field))))
				}
			}
			spec.Type = ast.NewIdent("struct")
		}
		return append(lines, "type "+source(spec))
	}
	return nil
}

func tagOf(field *ast.Field) string {
	if field.Tag == nil {
		return ""
	}
	return field.Tag.Value
}

// source returns a node on one line.
func source(node ast.Node) string {
	var text strings.Builder
	_ = printer.Fprint(&text, token.NewFileSet(), node) // the node was parsed, so it can be printed
	return strings.Join(strings.Fields(text.String()), " ")
}
