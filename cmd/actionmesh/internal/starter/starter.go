// Package starter writes the projects of `actionmesh init`. They lie here as plain
// source, so that the linters see them.
package starter

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Languages are those that have a project.
var Languages = []string{"go", "python", "ts"}

//go:embed go python ts
var projects embed.FS

const (
	// A file has this suffix here if its real name would make the folder a project of its own.
	disguise = ".txt"
	// The Go project's packages move from this module into one of their own.
	homeModule, newModule = "github.com/actionmesh/actionmesh/cmd/actionmesh/internal/starter/go", "example.com/words"
)

// Write writes a project into dir, and returns its README. If one of its files
// exists, it writes none.
func Write(dir, language string) (readme string, _ error) {
	files := map[string][]byte{}
	err := fs.WalkDir(projects, language, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name := filepath.Join(dir, strings.TrimSuffix(strings.TrimPrefix(path, language), disguise))
		if _, err := os.Lstat(name); err == nil {
			return fmt.Errorf("%s exists already, so nothing was written; give another folder", name)
		}
		files[name], err = projects.ReadFile(path)
		return err
	})
	if err != nil {
		return "", err
	}
	for name, text := range files {
		text = bytes.ReplaceAll(text, []byte(homeModule), []byte(newModule))
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, text, 0o644)); err != nil {
			return "", err
		}
	}
	return string(files[filepath.Join(dir, "README.md")]), nil
}
