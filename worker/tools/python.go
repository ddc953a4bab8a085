package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"sync"

	"github.com/actionmesh/actionmesh/worker/tools/internal/python"
)

// These spare Python the files that cannot have tools. It parses the rest.
var (
	mayDeclareTools   = regexp.MustCompile(`(?m)^[^#\r\n]*\b(udf_tool|reprompt_validation)\b`)
	mayDeclareActions = regexp.MustCompile(`(?m)(^\x{FEFF}?|;)[ \t]*(from|import)[ \t]([\w., \t]*,)?[ \t]*actionmesh\b`)
)

// scripts holds Python files by their folder.
type scripts map[string]python.Folder

func (s scripts) add(script file, source []byte) {
	dir := filepath.Dir(script.path)
	if _, ok := s[dir]; !ok {
		s[dir] = python.Folder{ImportPath: slices.Compact([]string{dir, script.root}), Sources: map[string][]byte{}}
	}
	s[dir].Sources[script.path] = source
}

// A scanner imports the files of one folder, and returns their tools.
type scanner func(context.Context) ([]Tool, error)

// addPython scans the folders, one on each processor at a time.
func (c *catalog) addPython(ctx context.Context, cfg Config, folders scripts, newScanner func(Config, python.Folder) scanner) error {
	if len(folders) == 0 {
		return nil
	}
	dirs := slices.Sorted(maps.Keys(folders))
	program, err := exec.LookPath(cmp.Or(cfg.Python, "python3"))
	if err != nil && cfg.Python == "" {
		program, err = exec.LookPath("python")
	}
	if err != nil {
		return fmt.Errorf("%s needs Python: %w", slices.Sorted(maps.Keys(folders[dirs[0]].Sources))[0], err)
	}
	cfg.Python = program
	var (
		scans    sync.WaitGroup
		turns    = make(chan struct{}, runtime.GOMAXPROCS(0))
		found    = make([][]Tool, len(dirs))
		problems = make([]error, len(dirs))
	)
	for i, dir := range dirs {
		scan := newScanner(cfg, folders[dir])
		turns <- struct{}{}
		scans.Go(func() {
			found[i], problems[i] = scan(ctx)
			<-turns
		})
	}
	scans.Wait()
	c.tools = append(c.tools, slices.Concat(found...)...)
	return errors.Join(problems...)
}

// newPool adds the interpreters for the @udf_tool functions of a folder.
func (c *catalog) newPool(cfg Config, folder python.Folder) scanner {
	pool := python.NewPool(cfg.Python, folder, cfg.Timeout, cfg.Log)
	c.pools = append(c.pools, pool)
	return func(ctx context.Context) (tools []Tool, _ error) {
		functions, err := pool.Scan(ctx)
		if len(functions) == 0 {
			pool.Close()
		}
		for _, f := range functions {
			kind := PythonRecord
			if f.File {
				kind = PythonFile
			}
			tools = append(tools, Tool{pool.Bind(f), kind, f.Path})
		}
		return tools, err
	}
}

// newServer adds the process for the actions that a folder defines with the SDK.
func (c *catalog) newServer(cfg Config, folder python.Folder) scanner {
	server := python.NewServer(cfg.Python, folder, cfg.Timeout, cfg.Conn, cfg.Log)
	c.servers = append(c.servers, server)
	return func(ctx context.Context) (tools []Tool, _ error) {
		actions, err := server.Scan(ctx)
		for _, action := range actions {
			tools = append(tools, Tool{action.Binding, PythonAction, action.Path})
		}
		return tools, err
	}
}
