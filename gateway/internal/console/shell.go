package console

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
	"github.com/actionmesh/actionmesh/internal/portjson"
	"github.com/actionmesh/actionmesh/mesh"
)

// snippets answers with programs that make the call of the form in the body, if there is one.
func (c console) snippets(w http.ResponseWriter, r *http.Request, caller *door.Caller) error {
	entry, err := caller.Lookup(r.Context(), r.PathValue("name"))
	if err != nil {
		return err
	}
	body, err := c.core.ReadBody(w, r)
	if err != nil {
		return err
	}
	var f form
	if err := json.Unmarshal(body, &f); len(body) > 0 && err != nil {
		return door.Refuse(mesh.InvalidArgument, "the form is malformed: %v", err)
	}
	s := sampleOf(entry.Schema, f)
	s.gateway, s.keyed = door.BaseURL(r), c.core.Authenticates()
	door.WriteJSON(w, http.StatusOK, map[string]string{"command": s.command(), "curl": s.curl(), "python": s.python(), "typescript": s.typeScript(), "go": s.golang()})
	return nil
}

var plainWord = regexp.MustCompile(`^[\w@=:./-]+$`)

// quoted returns text as one word of a POSIX shell.
func quoted(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// verb returns a language's word for a live call, or "submit".
func (s sample) verb(live string) string {
	if s.durable {
		return "submit"
	}
	return live
}

func (s sample) command() string {
	words := []string{"actionmesh", s.verb("call")}
	for _, header := range s.headers {
		words = append(words, "-H", quoted(header[0]+"="+header[1]))
	}
	if strings.HasPrefix(s.Name, "-") {
		words = append(words, "--")
	}
	words = append(words, s.Name)
	for _, a := range s.arguments {
		if a.file != "" {
			words = append(words, quoted(a.Name+"=@./"+a.file))
		}
		for _, value := range a.values {
			if strings.HasPrefix(value, "@") {
				value = "@" + value // not a file
			}
			words = append(words, quoted(a.Name+"="+value))
		}
	}
	return strings.Join(words, " ")
}

func (s sample) curl() string {
	var options, members []string
	if s.keyed {
		options = append(options, `-H "Authorization: Bearer $KEY"`)
	}
	if !s.durable && slices.ContainsFunc(s.Outputs, func(port mesh.Port) bool { return !port.Unary }) {
		options = append(options, "-N -H 'Accept: text/event-stream'")
	}
	for _, header := range s.headers {
		options = append(options, "-H "+quoted(header[0]+": "+header[1]))
	}
	query := url.Values{}
	for _, a := range s.arguments {
		switch {
		case a.file == "":
			query["arg."+a.Name] = a.values
			members = append(members, jsonString(a.Name)+": "+a.literals(a.member))
		case query.Has("upload"):
			return "# A request uploads one file. For several, use the command line or an SDK."
		default:
			query.Set("upload", a.Name)
			// Unlike --data-binary, -T fails if the file is missing.
			options = append(options, "-X POST -g -T "+quoted("./"+a.file))
		}
	}
	address := s.gateway + "/" + s.verb("invoke") + "/" + s.Name
	if query.Has("upload") {
		address += "?" + query.Encode()
	} else {
		options = append(options, "--json "+quoted(`{"arguments": {`+strings.Join(members, ", ")+"}}"))
	}
	return strings.Join(append([]string{"curl " + quoted(address)}, options...), " \\\n  ")
}

// member writes a value as the HTTP door takes it.
func (a argument) member(value gjson.Result) string {
	if a.kind == portjson.Bytes {
		return jsonString(base64.StdEncoding.EncodeToString([]byte(value.Str)))
	}
	return value.Raw
}
