package tools

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/worker/tools/internal/python"
)

// settleTime lets an editor finish saving before the files are read.
const settleTime = 100 * time.Millisecond

// Watch keeps registry, which holds the set's bindings, in step with the
// folders until the set is closed. Calls that have started finish on the old
// code. A change that does not load is logged, and the old tools stay. It also does
// what [Set.Follow] does.
func (s *Set) Watch(registry *mesh.Registry) error {
	s.Follow(registry)
	if len(s.config.Dirs) == 0 {
		return nil
	}
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	if err := s.watchFolders(watcher); err != nil {
		_ = watcher.Close()
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer watcher.Close()
		s.follow(ctx, watcher, registry)
	}()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stops = append(s.stops, cancel, func() { <-done })
	return nil
}

func (s *Set) watchFolders(watcher *fsnotify.Watcher) error {
	found, err := walk(s.config.Dirs)
	for i := 0; err == nil && i < len(found.folders); i++ {
		err = watcher.Add(found.folders[i])
	}
	return err
}

func (s *Set) follow(ctx context.Context, watcher *fsnotify.Watcher, registry *mesh.Registry) {
	var settled <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-watcher.Events:
			if s.concerns(event) {
				settled = time.After(settleTime)
			}
		case err := <-watcher.Errors:
			s.config.Log.Warn("changes to the tools may have been missed", "error", err)
			settled = time.After(settleTime)
		case <-settled:
			err := s.watchFolders(watcher)
			if err == nil {
				err = s.reload(ctx, registry)
			}
			if err != nil && ctx.Err() == nil {
				s.config.Log.Error("the tools were not reloaded; the old ones are still served", "error", err)
			}
		}
	}
}

// concerns is false for the files that tools write as they work.
func (s *Set) concerns(event fsnotify.Event) bool {
	if event.Op == fsnotify.Chmod {
		return false
	}
	if info, err := os.Stat(event.Name); err == nil && info.IsDir() {
		return whySkipFolder(event.Name) == ""
	}
	isPrivateModule := strings.HasPrefix(filepath.Base(event.Name), "_") && filepath.Ext(event.Name) == ".py"
	return isPrivateModule || whySkipFile(event.Name) == "" || slices.ContainsFunc(s.Tools(), func(tool Tool) bool {
		_, err := os.Stat(tool.Path) // its folder may have been moved away
		return err != nil
	})
}

func (s *Set) reload(ctx context.Context, registry *mesh.Registry) error {
	found, err := discover(ctx, s.config)
	if err != nil {
		return err
	}
	count := len(found.tools)
	old, err := s.swap(registry, found)
	if err != nil {
		found.close()
		return err
	}
	old.close()
	s.Follow(registry)
	s.config.Log.Info("the tools were reloaded", "count", count)
	return nil
}

// swap serves next in place of the current catalog, which it returns.
func (s *Set) swap(registry *mesh.Registry, next *catalog) (*catalog, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.current
	if err := replace(registry, old.tools, next.tools); err != nil {
		return nil, err
	}
	s.current = next
	s.replaced = append(slices.DeleteFunc(s.replaced, (*python.Server).Stopped), old.servers...)
	return old, nil
}

// replace registers the tools of next, and unregisters those that only old has.
func replace(registry *mesh.Registry, old, next []Tool) error {
	if err := registry.Replace(bindingsOf(next)...); err != nil {
		return err
	}
	for _, tool := range old {
		if !slices.ContainsFunc(next, func(kept Tool) bool { return kept.name() == tool.name() }) {
			registry.Unregister(tool.name())
		}
	}
	return nil
}
