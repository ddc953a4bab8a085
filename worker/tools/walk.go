package tools

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A file is one that may hold tools, and the folder in which its search began.
type file struct{ path, root string }

// A search is what some folders hold.
type search struct {
	folders []string
	// files has each file once, however often it is reached.
	files   []file
	skipped []Skipped
	// seen holds the first path to each file, by its resolved path.
	seen map[string]string
}

func walk(dirs []string) (search, error) {
	s := search{seen: map[string]string{}}
	for _, dir := range dirs {
		root, err := resolve(dir)
		if err != nil {
			return s, fmt.Errorf("UDFLoadError: the tools folder %s: %w", dir, err)
		}
		err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir():
				return s.addFolder(path, root)
			default:
				s.addFile(path, root)
				return nil
			}
		})
		if err != nil {
			return s, err
		}
	}
	return s, nil
}

func (s *search) skip(path, reason string) { s.skipped = append(s.skipped, Skipped{path, reason}) }

func (s *search) addFolder(path, root string) error {
	if reason := whySkipFolder(path); reason != "" && path != root {
		s.skip(path, reason)
		return fs.SkipDir
	}
	s.folders = append(s.folders, path)
	return nil
}

func (s *search) addFile(path, root string) {
	if reason := whySkipFile(path); reason != "" {
		s.skip(path, reason)
		return
	}
	target, err := resolve(path)
	switch first := s.seen[target]; {
	case err != nil:
		s.skip(path, "it is a link that leads nowhere")
	case first == "":
		s.seen[target] = path
		s.files = append(s.files, file{path, root})
	case first != path:
		s.skip(path, "it is the same file as "+first)
	}
}

func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// whySkipFolder returns "" for a folder that may hold tools.
func whySkipFolder(folder string) string {
	name := filepath.Base(folder)
	if strings.HasPrefix(name, ".") {
		return "it is a hidden folder"
	}
	if _, err := os.Stat(filepath.Join(folder, "pyvenv.cfg")); err == nil || name == "__pycache__" || name == "node_modules" {
		return "it holds installed packages or a cache"
	}
	return ""
}

// whySkipFile returns "" for a file that may hold tools.
func whySkipFile(path string) string {
	name := filepath.Base(path)
	if !slices.Contains([]string{".py", ".yml", ".yaml", ".flow"}, strings.ToLower(filepath.Ext(name))) {
		return "its name does not end in .py, .yml, .yaml or .flow"
	}
	for _, prefix := range []string{"_", ".", "test_"} {
		if strings.HasPrefix(name, prefix) {
			return fmt.Sprintf("its name begins with %q", prefix)
		}
	}
	return ""
}
