package gateway

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// An APIKey is a secret that a caller sends, and what it allows.
type APIKey struct {
	// Name is who the caller is, to workers and as the owner of durable calls.
	// Keys with one name are one caller, so a key can be replaced.
	Name string `yaml:"name"`
	Key  string `yaml:"key"`
	// Actions are the names that may be seen and called, with * and ? as
	// wildcards. nil is all.
	Actions []string `yaml:"actions"`
	// Scopes are the rights that actions ask for with mesh.WithScopes.
	Scopes []string `yaml:"scopes"`
	// Headers are set on each of the caller's calls. No caller, with any
	// credential, can set a header that a key names.
	Headers map[string]string `yaml:"headers"`
	// MaxOpen is how many requests and streams the caller may have open at once.
	// With 0 it may take 7 in 8 of the places that other callers leave.
	MaxOpen int `yaml:"max_open"`
	// Serve are the names that the caller may serve through /ws, with wildcards as
	// in Actions. nil is none.
	Serve []string `yaml:"serve"`
	// Priority is the most urgent that the caller may ask for, 3 by default. Weight is
	// that of its calls' tenant, 1 by default. The tenant is Name, unless a call names
	// one that matches a pattern in Tenants.
	Priority int      `yaml:"priority"`
	Weight   int      `yaml:"weight"`
	Tenants  []string `yaml:"tenants"`
}

var (
	comments = regexp.MustCompile(`(?m)(^|\s)#.*$`)
	yamlList = regexp.MustCompile(`^\s*(-\s|---\s|\[)`)
	// quoted is how the YAML library shows a value, which may be a secret.
	quoted = regexp.MustCompile(" `[^`]*`")
)

// ParseAPIKeys reads a YAML or JSON list of keys, with the fields of [APIKey] in
// lower case, and max_open. It also reads the short form: KEY or NAME:KEY, separated by commas
// or lines, each of which allows every action that needs no scope. A key with no
// name is named by its digest.
func ParseAPIKeys(text string) (keys []APIKey, err error) {
	if bare := comments.ReplaceAllString(text, ""); yamlList.MatchString(bare) {
		keys, err = parseKeyList(text)
	} else {
		keys, err = parseShortKeys(bare)
	}
	if err == nil && len(keys) == 0 {
		err = errors.New("it holds no API key")
	}
	for i, key := range keys {
		if digest := sha256.Sum256([]byte(key.Key)); key.Name == "" {
			keys[i].Name = fmt.Sprintf("key-%x", digest[:8])
		}
	}
	return keys, err
}

func parseKeyList(text string) (keys []APIKey, _ error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&keys); err != nil {
		return nil, errors.New(quoted.ReplaceAllString(err.Error(), ""))
	}
	return keys, nil
}

func parseShortKeys(text string) (keys []APIKey, _ error) {
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		at := strings.IndexByte(entry, ':')
		if strings.ContainsFunc(entry, unicode.IsSpace) || at == len(entry)-1 {
			return nil, fmt.Errorf(`entry %d is not KEY or NAME:KEY, with no spaces; a YAML list begins with "- "`, len(keys)+1)
		}
		keys = append(keys, APIKey{Name: entry[:max(at, 0)], Key: entry[at+1:]})
	}
	return keys, nil
}
