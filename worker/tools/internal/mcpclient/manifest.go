// Package mcpclient serves each tool of an MCP server as an action, by a YAML manifest.
package mcpclient

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/worker/tools/internal/toolfile"
)

type manifest struct {
	MCP settings

	// Prefix goes before the name of each tool. The other keys hold for each tool too.
	Prefix, Version string
	Tags            []string
	Slots           *int
	Timeout         time.Duration

	name, dir, program string
	// remote is nil for a server that runs as a command.
	remote *toolfile.Remote
}

type settings struct {
	toolfile.Endpoint `yaml:",inline"`

	Command []string
	Env     map[string]string
	PassEnv []string `yaml:"pass_env"`
}

// inherited are the worker's variables that every server gets. The rest may hold keys,
// and some servers have a tool that shows their environment.
var inherited = []string{
	"HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",
	"APPDATA", "LOCALAPPDATA", "PATHEXT", "PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "USERNAME", "USERPROFILE",
}

func readManifest(path string, source []byte) (m *manifest, err error) {
	m = &manifest{name: toolfile.Name(path), dir: filepath.Dir(path)}
	if err := toolfile.Decode(source, m); err != nil {
		return nil, err
	}
	if err := m.check(); err != nil {
		return nil, err
	}
	if m.MCP.URL != "" {
		m.remote, err = m.MCP.Open()
	} else {
		m.program, err = toolfile.Program(m.dir, m.MCP.Command[0])
	}
	return m, err
}

func (m *manifest) check() error {
	switch isRemote := m.MCP.URL != ""; {
	case isRemote == (len(m.MCP.Command) > 0):
		return errors.New(`"mcp" needs either "command", such as [node, server.js], or "url"`)
	case isRemote && len(m.MCP.Env)+len(m.MCP.PassEnv) > 0:
		return errors.New(`"env" and "pass_env" go with "command"; a server at a "url" takes "key_env"`)
	case !isRemote && m.MCP.KeyEnv != "":
		return errors.New(`"key_env" goes with "url"; a command takes "pass_env"`)
	}
	for _, name := range m.MCP.PassEnv {
		if _, set := os.LookupEnv(name); !set {
			return fmt.Errorf(`the variable %s of "pass_env" is not set`, name)
		}
	}
	return toolfile.CheckSlots(m.Slots)
}

func (m *manifest) environment() []string {
	pairs := []string{} // nil would inherit all
	for _, name := range slices.Concat(inherited, m.MCP.PassEnv) {
		if value, set := os.LookupEnv(name); set {
			pairs = append(pairs, name+"="+value)
		}
	}
	for name, value := range m.MCP.Env {
		pairs = append(pairs, name+"="+value)
	}
	return pairs
}

// redact takes the keys that the server was given out of what it says.
func (m *manifest) redact(text string) string {
	if m.remote != nil {
		return m.remote.Redact(text)
	}
	for _, name := range m.MCP.PassEnv {
		if value := os.Getenv(name); len(value) >= shortestKey {
			text = strings.ReplaceAll(text, value, "["+name+"]")
		}
	}
	return text
}

// shortestKey spares settings such as "1" or "true".
const shortestKey = 8
