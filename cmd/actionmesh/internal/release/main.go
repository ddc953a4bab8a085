// Command release builds the release archives, the Python wheels, the npm
// tarball and their checksums. Run it at the root of a tagged checkout: all take
// their version from the tag. It needs python3 with pip, and npm.
//
//	go run ./cmd/actionmesh/internal/release [-out DIR] [OS/ARCH]...
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

var (
	platforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64"}
	// completions are the scripts' names by shell.
	completions = map[string]string{"bash": "actionmesh.bash", "zsh": "_actionmesh", "fish": "actionmesh.fish", "powershell": "actionmesh.ps1"}
)

func main() {
	out := flag.String("out", "dist", "the folder for the archives")
	flag.Parse()
	if flag.NArg() > 0 {
		platforms = flag.Args()
	}
	if err := release(*out); err != nil {
		log.Fatal(err)
	}
}

func release(out string) error {
	content, err := os.MkdirTemp("", "actionmesh-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(content)
	version, err := addCommonFiles(content)
	if err = errors.Join(err, os.MkdirAll(out, 0o755)); err != nil {
		return err
	}
	var checksums []byte
	publish := func(name string, content []byte) error {
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(content), name)
		fmt.Println(filepath.Join(out, name))
		return os.WriteFile(filepath.Join(out, name), content, 0o644)
	}
	tarballName, tarball, err := buildTarball(version)
	if err != nil {
		return err
	}
	if err := publish(tarballName, tarball); err != nil {
		return err
	}
	for _, platform := range platforms {
		binary, err := build(content, platform)
		if err != nil {
			return err
		}
		name, pack := "actionmesh_"+version+"_"+strings.ReplaceAll(platform, "/", "_")+".tar.gz", packTar
		if strings.HasPrefix(platform, "windows/") {
			name, pack = strings.TrimSuffix(name, "tar.gz")+"zip", packZip
		}
		var archive bytes.Buffer
		if err := pack(&archive, os.DirFS(content)); err != nil {
			return err
		}
		wheelName, wheel, err := buildWheel(binary, platform, version)
		if err != nil {
			return err
		}
		if err := errors.Join(os.Remove(binary), publish(name, archive.Bytes()), publish(wheelName, wheel)); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(out, "checksums.txt"), checksums, 0o644)
}

// addCommonFiles writes what every archive has. This machine's binary gives the
// completion scripts and the version.
func addCommonFiles(content string) (version string, _ error) {
	binary, err := build(content, runtime.GOOS+"/"+runtime.GOARCH)
	if err != nil {
		return "", err
	}
	defer os.Remove(binary)
	readme, err := os.ReadFile("README.md")
	err = errors.Join(err, os.WriteFile(filepath.Join(content, "README.md"), readme, 0o644),
		os.CopyFS(filepath.Join(content, "docs"), os.DirFS("docs")), os.Mkdir(filepath.Join(content, "completions"), 0o755))
	for shell, name := range completions {
		script, failure := exec.Command(binary, "completion", shell).Output()
		err = errors.Join(err, failure, os.WriteFile(filepath.Join(content, "completions", name), script, 0o644))
	}
	printed, failure := exec.Command(binary, "version").Output()
	_, unread := fmt.Sscanf(string(printed), "actionmesh %s", &version)
	return version, errors.Join(err, failure, unread)
}

func build(folder, platform string) (binary string, _ error) {
	system, architecture, _ := strings.Cut(platform, "/")
	binary = filepath.Join(folder, "actionmesh")
	if system == "windows" {
		binary += ".exe"
	}
	command := exec.Command("go", "build", "-buildvcs=true", "-trimpath", "-ldflags=-s -w", "-o", binary, "./cmd/actionmesh")
	command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+architecture), os.Stderr
	if err := command.Run(); err != nil {
		return "", fmt.Errorf("build for %s: %w", platform, err)
	}
	return binary, nil
}

// buildWheel packs the Python SDK with binary. sdk/python/hatch_build.py reads the variables.
func buildWheel(binary, platform, version string) (name string, wheel []byte, _ error) {
	folder, err := os.MkdirTemp("", "actionmesh-wheel-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(folder)
	command := exec.Command("python3", "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, "./sdk/python")
	command.Env = append(os.Environ(), "ACTIONMESH_WHEEL_BINARY="+binary, "ACTIONMESH_WHEEL_PLATFORM="+platform, "ACTIONMESH_WHEEL_VERSION="+version)
	command.Stderr = os.Stderr
	if err := command.Run(); err != nil {
		return "", nil, fmt.Errorf("build the wheel for %s: %w", platform, err)
	}
	files, err := os.ReadDir(folder)
	if err != nil || len(files) != 1 {
		return "", nil, errors.Join(err, fmt.Errorf("pip wrote %d wheels for %s", len(files), platform))
	}
	wheel, err = os.ReadFile(filepath.Join(folder, files[0].Name()))
	return files[0].Name(), wheel, err
}

// buildTarball packs the TypeScript SDK. It works on a copy, which gets the version.
func buildTarball(version string) (name string, tarball []byte, _ error) {
	folder, err := os.MkdirTemp("", "actionmesh-npm-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(folder)
	source := filepath.Join("sdk", "typescript")
	err = os.CopyFS(filepath.Join(folder, "src"), os.DirFS(filepath.Join(source, "src")))
	for _, name := range []string{"package.json", "package-lock.json", "tsconfig.json"} {
		text, failure := os.ReadFile(filepath.Join(source, name))
		err = errors.Join(err, failure, os.WriteFile(filepath.Join(folder, name), text, 0o644))
	}
	if err != nil {
		return "", nil, err
	}
	for _, args := range [][]string{{"ci", "--ignore-scripts"}, {"version", "--no-git-tag-version", "--allow-same-version", version}, {"pack"}} {
		command := exec.Command("npm", append(args, "--loglevel=error", "--no-audit", "--no-fund")...)
		command.Dir, command.Stderr = folder, os.Stderr
		if err := command.Run(); err != nil {
			return "", nil, fmt.Errorf("npm %s: %w", args[0], err)
		}
	}
	packed, err := filepath.Glob(filepath.Join(folder, "*.tgz"))
	if err != nil || len(packed) != 1 {
		return "", nil, errors.Join(err, fmt.Errorf("npm wrote %d tarballs", len(packed)))
	}
	tarball, err = os.ReadFile(packed[0])
	return filepath.Base(packed[0]), tarball, err
}

func packTar(to io.Writer, files fs.FS) error {
	compressed := gzip.NewWriter(to)
	archive := tar.NewWriter(compressed)
	return errors.Join(archive.AddFS(files), archive.Close(), compressed.Close())
}

func packZip(to io.Writer, files fs.FS) error {
	archive := zip.NewWriter(to)
	return errors.Join(archive.AddFS(files), archive.Close())
}
