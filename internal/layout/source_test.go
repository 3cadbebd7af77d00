package layout_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// source is a parsed Go file.
type source struct {
	syntax    *ast.File
	positions *token.FileSet
}

func (s source) lineOf(node ast.Node) int { return s.positions.Position(node.Pos()).Line }

// parseAll returns the Go files that are written by hand, tests included, by their paths from the repository's root.
func parseAll(t *testing.T) map[string]source {
	t.Helper()
	sources := map[string]source{}
	positions := token.NewFileSet()
	for _, folder := range []string{"deploy", "internal", "services"} {
		err := fs.WalkDir(os.DirFS(root), folder, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") {
				return err
			}
			syntax, err := parser.ParseFile(positions, filepath.Join(root, path), nil, parser.SkipObjectResolution)
			sources[path] = source{syntax: syntax, positions: positions}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return sources
}
