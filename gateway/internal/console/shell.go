package console

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/mesh"
)

func (c console) snippets(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	entry, err := caller.Lookup(r.Context(), r.PathValue("name"))
	if err == nil {
		door.WriteJSON(w, http.StatusOK, map[string]string{
			"command": commandSnippet(entry.Schema), "curl": curlSnippet(entry.Schema, door.BaseURL(r), c.core.Authenticates()), "go": goSnippet(entry.Schema),
		})
	}
	return err
}

var plainWord = regexp.MustCompile(`^[\w@=:./-]+$`)

// quoted returns text as one word of a POSIX shell.
func quoted(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func requiredHeaders(schema *mesh.Schema) []mesh.Header {
	return slices.DeleteFunc(slices.Clone(schema.Headers), func(h mesh.Header) bool { return !h.Required })
}

func commandSnippet(schema *mesh.Schema) string {
	words := []string{"actionmesh call"}
	for _, header := range requiredHeaders(schema) {
		words = append(words, "-H", quoted(header.Name+"=VALUE"))
	}
	if strings.HasPrefix(schema.Name, "-") {
		words = append(words, "--")
	}
	words = append(words, schema.Name)
	for _, a := range argumentsOf(schema) {
		value := "@FILE"
		if a.value != "" {
			if value = a.typed(); strings.HasPrefix(value, "@") {
				value = "@" + value // not a file
			}
		}
		words = append(words, quoted(a.Name+"="+value))
	}
	return strings.Join(words, " ")
}

func curlSnippet(schema *mesh.Schema, base string, authenticated bool) string {
	var options, members []string
	if authenticated {
		options = append(options, `-H "Authorization: Bearer $KEY"`)
	}
	if slices.ContainsFunc(schema.Outputs, func(port mesh.Port) bool { return !port.Unary }) {
		options = append(options, "-N -H 'Accept: text/event-stream'")
	}
	for _, header := range requiredHeaders(schema) {
		options = append(options, "-H "+quoted(header.Name+": VALUE"))
	}
	query := url.Values{}
	for _, a := range argumentsOf(schema) {
		if a.value == "" && !query.Has("upload") {
			query.Set("upload", a.Name)
			continue
		}
		query.Set("arg."+a.Name, a.typed())
		if !a.Unary {
			a.value = "[" + a.value + "]"
		}
		members = append(members, fmt.Sprintf("%q: %s", a.Name, a.value))
	}
	address, body := base+"/invoke/"+schema.Name, "--json "+quoted(`{"arguments": {`+strings.Join(members, ", ")+"}}")
	if query.Has("upload") {
		address, body = address+"?"+query.Encode(), "--data-binary @FILE"
	}
	return strings.Join(slices.Concat([]string{"curl " + quoted(address)}, options, []string{body}), " \\\n  ")
}
