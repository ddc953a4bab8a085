package promises

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// A page is a file of the manual.
type page struct {
	path   string // in the module
	prose  string
	blocks []block
}

// A block is fenced code.
type block struct{ language, text string }

var (
	fenced     = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	inlineCode = regexp.MustCompile("`[^`]*`")
	link       = regexp.MustCompile(`\]\(([^)\s:]+)\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notAnchor  = regexp.MustCompile(`[^\pL\d _-]`)
	// gap separates the parts of a snippet that are not adjacent in their file.
	gap = regexp.MustCompile(`\n\n|\n\s*// \.\.\.\n`)
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join(check.Root(), path))
	check.OK(t, err)
	return string(text)
}

func readPage(t *testing.T, path string) page {
	text := read(t, path)
	p := page{path: path, prose: fenced.ReplaceAllString(text, "")}
	for _, match := range fenced.FindAllStringSubmatch(text, -1) {
		p.blocks = append(p.blocks, block{match[1], match[2]})
	}
	return p
}

func manual(t *testing.T) (pages []page) {
	paths, err := fs.Glob(os.DirFS(check.Root()), "docs/*/*.md")
	check.OK(t, err)
	for _, path := range append(paths, "README.md") {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

func (p page) anchors() (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(p.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(notAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func TestTheManualsLinksResolve(t *testing.T) {
	contents := read(t, "README.md")
	for _, p := range manual(t) {
		if p.path != "README.md" && !strings.Contains(contents, "("+p.path+")") {
			t.Errorf("the README does not list %s", p.path)
		}
		for _, match := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(p.prose, ""), -1) {
			path, anchor, _ := strings.Cut(match[1], "#")
			target := p.path
			if path != "" {
				target = filepath.Join(filepath.Dir(p.path), path)
			}
			if _, err := os.Stat(filepath.Join(check.Root(), target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", p.path, target)
			} else if anchor != "" && !slices.Contains(readPage(t, target).anchors(), anchor) {
				t.Errorf("%s links to %s, and that has no heading %s", p.path, target, anchor)
			}
		}
	}
}

func TestTheManualsCodeComesFromTestedFiles(t *testing.T) {
	compact := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	sources := map[string][]string{}
	check.OK(t, fs.WalkDir(os.DirFS(check.Root()), ".", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Base(path) == "node_modules" {
			return fs.SkipDir
		}
		if language := map[string]string{".go": "go", ".py": "python", ".ts": "ts", ".js": "ts"}[filepath.Ext(path)]; language != "" {
			sources[language] = append(sources[language], compact(read(t, path)))
		}
		return err
	}))
	for _, p := range manual(t) {
		for _, b := range p.blocks {
			for _, part := range gap.Split(b.text, -1) {
				inSource := func(source string) bool { return strings.Contains(source, compact(part)) }
				if files := sources[b.language]; files != nil && !slices.ContainsFunc(files, inSource) {
					t.Errorf("%s has code that is in no file:\n%s", p.path, part)
				}
			}
		}
	}
}
