// Package toolfile holds what the kinds of YAML manifest have in common.
package toolfile

import (
	"bytes"
	"errors"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/actionmesh/actionmesh/internal/textfile"
	"github.com/actionmesh/actionmesh/mesh"
)

var unknownField = regexp.MustCompile(`field (\S+) not found in type .+`)

// Name returns the name that a tool has by default: that of its file.
func Name(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".")
	return name
}

// HasKey reports whether a YAML file has a top-level key, even if it does not parse.
func HasKey(source []byte, key string) bool {
	if !bytes.Contains(source, []byte(key)) {
		return false
	}
	if regexp.MustCompile(`(^\x{feff}?|[\r\n])` + key + `\s*:`).Match(source) {
		return true
	}
	var top map[string]yaml.Node
	return yaml.Unmarshal(source, &top) == nil && top[key].Kind != 0
}

// Decode reads a manifest into the struct that target points to, and refuses other keys.
func Decode(source []byte, target any) error {
	decoder := yaml.NewDecoder(bytes.NewReader(source))
	decoder.KnownFields(true)
	err := decoder.Decode(target)
	if err == nil {
		return nil
	}
	text := textfile.ExplainYAML(source, err)
	return errors.New(unknownField.ReplaceAllString(text, `unknown key "$1"`))
}

// CheckSlots refuses a value of the key "slots" that would let no call run.
func CheckSlots(slots *int) error {
	if slots != nil && *slots < 1 {
		return errors.New("slots must be at least 1")
	}
	return nil
}

// SlotOptions returns the options for the key "slots", which is nil if it is absent.
func SlotOptions(slots *int) []mesh.Option {
	if slots == nil {
		return nil
	}
	return []mesh.Option{mesh.WithSlots(*slots)}
}

// Program finds a program on the PATH or, if its name is a relative path, from dir.
func Program(dir, name string) (string, error) {
	if filepath.Base(name) != name && !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	return exec.LookPath(name)
}

// An Endpoint is the part of a manifest that names an HTTP server.
type Endpoint struct {
	URL    string
	KeyEnv string `yaml:"key_env"`
}

// idleConnections is enough that a busy worker opens no connection for a call.
const idleConnections = 1024

// A Remote is an HTTP server and its key. As a [http.RoundTripper] it sends that key
// with every request, so it must not be given a redirect to follow.
type Remote struct {
	URL *url.URL

	key       string
	transport *http.Transport
}

// Open checks the endpoint, and reads its key from the environment. It sends nothing.
func (e Endpoint) Open() (*Remote, error) {
	address, err := url.Parse(e.URL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New(`"url" must be an address that begins with http:// or https://`)
	}
	if address.User != nil {
		return nil, errors.New(`"url" cannot hold a password; name a variable with "key_env"`)
	}
	key := strings.TrimSpace(os.Getenv(e.KeyEnv))
	if e.KeyEnv != "" && key == "" {
		// The name is not quoted, in case the key itself was written there.
		return nil, errors.New(`the variable that "key_env" names is not set`)
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: idleConnections, DisableCompression: true}
	return &Remote{URL: address, key: key, transport: transport}, nil
}

// RoundTrip implements [http.RoundTripper].
func (r *Remote) RoundTrip(request *http.Request) (*http.Response, error) {
	if r.key != "" {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+r.key)
	}
	return r.transport.RoundTrip(request)
}

// Redact returns text without the key, which a server may quote in an error.
func (r *Remote) Redact(text string) string {
	if r.key == "" {
		return text
	}
	return strings.ReplaceAll(text, r.key, "[key]")
}

// Close closes the connections that are not in use.
func (r *Remote) Close() { r.transport.CloseIdleConnections() }
