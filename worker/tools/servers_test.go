package tools_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/worker/tools"
)

func TestABadManifestOfAServerSaysWhy(t *testing.T) {
	t.Parallel()
	const url = `url: "http://127.0.0.1:1/v1"`
	for manifest, want := range map[string]string{
		`openai: {` + url + `}`:                                    `needs "model"`,
		`openai: {url: "localhost:8000", model: m}`:                "begins with http://",
		`openai: {url: "http://ann:secret@127.0.0.1:1", model: m}`: "cannot hold a password",
		`openai: {` + url + `, model: m, key: secret}`:             `unknown key "key"`,
		`openai: {` + url + `, model: m, key_env: secret}`:         "is not set",
		`openai: {` + url + `, model: m, kind: images}`:            "not chat or embeddings",
		`{openai: {` + url + `, model: m}, slots: 0}`:              "at least 1",
		`mcp: {}`: "either",
		`mcp: {command: [sh], pass_env: [NOT_SET_ANYWHERE]}`:         "NOT_SET_ANYWHERE",
		`mcp: {command: [sh, -c, "echo no such module >&2; false"]}`: "no such module",
	} {
		_, err := tools.Load(check.Context(t), tools.Config{Dirs: []string{files{"x.tool.yml": manifest}.writeTo(t, t.TempDir())}})
		check.True(t, err != nil && !strings.Contains(err.Error(), "secret"), "%s gives %v", manifest, err)
		check.Contains(t, err.Error(), "x.tool.yml", want)
	}
}

func TestASetSaysWhatItHasPassedOver(t *testing.T) {
	t.Parallel()
	dir := files{
		"echo.yml": "command: [echo]", "settings.yml": "openai: {temperature: 1}", "helper.py": "x = 1", "_private.py": "", "notes.txt": "",
		".git/x.yml": "", "node_modules/x.yml": "",
	}.writeTo(t, t.TempDir())
	check.OK(t, os.Symlink("nowhere", filepath.Join(dir, "broken.yml")))
	set, _ := load(t, tools.Config{Dirs: []string{dir}})
	want := map[string]string{
		"settings.yml": "*.tool.yml", "helper.py": "@udf_tool", "_private.py": `begins with "_"`, "notes.txt": "does not end in",
		".git": "hidden", "node_modules": "installed packages", "broken.yml": "leads nowhere",
	}
	check.Equal(t, len(set.Skipped()), len(want))
	for _, skipped := range set.Skipped() {
		check.Contains(t, skipped.Reason, want[filepath.Base(skipped.Path)])
	}
}
