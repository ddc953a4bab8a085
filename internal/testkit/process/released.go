package process

import (
	"archive/zip"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// releasedCommit is the release that every later one must work with.
const releasedCommit = "23e5d2e983fd3b47f1af2bd5085be477733ed1a9"

// Released returns the path of the released binary, which is built once. It
// skips the test as [ReleasedSource] does.
func Released(t testing.TB) string {
	t.Helper()
	return Build(t, ReleasedSource(t), binaryPackage)
}

// ReleasedSource returns a folder with the released module, for [Build]. Without
// git it does as [check.Program] does. Without the commit it always skips the
// test, since a shallow clone or an archive is a fair way to get the project.
//
// The folder is kept between runs, because Go's build cache is keyed by path.
// -trimpath would allow any folder, but would compile every dependency again.
func ReleasedSource(t testing.TB) string {
	t.Helper()
	git := check.Program(t, "git")
	_, err := output(exec.Command(git, "-C", check.Root(), "cat-file", "-e", releasedCommit+"^{commit}"))
	if err != nil {
		t.Skipf("this test needs the released commit in the git history: %v", err)
	}
	folder := filepath.Join(cacheFolder(t), releasedCommit)
	if !hasModule(folder) {
		archive, err := output(exec.Command(git, "-C", check.Root(), "archive", "--format=zip", releasedCommit))
		check.OK(t, err)
		check.OK(t, unpack(archive, folder))
	}
	return folder
}

func hasModule(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, "go.mod"))
	return err == nil
}

// unpack makes folder appear whole, since other tests may want it at the same time.
func unpack(archive []byte, folder string) error {
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(folder), "partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	if err := os.CopyFS(partial, files); err != nil {
		return err
	}
	err = os.Rename(partial, folder)
	if hasModule(folder) {
		return nil // ours, or that of a test that was quicker
	}
	return err
}
