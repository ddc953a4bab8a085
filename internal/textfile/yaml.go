package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// ExplainYAML words an error of the YAML parser. To a mistake of syntax it adds a likely
// cause that an editor does not show, and the parser does not name.
func ExplainYAML(source []byte, err error) string {
	if errors.Is(err, io.EOF) {
		return "the file is empty"
	}
	if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
		return strings.Join(mismatch.Errors, "\n  ")
	}
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	for i, line := range bytes.Split(source, []byte("\n")) {
		if cause := hiddenCause(string(line)); cause != "" {
			return fmt.Sprintf("%s; line %d %s", text, i+1, cause)
		}
	}
	return text
}

func hiddenCause(line string) string {
	switch {
	case !utf8.ValidString(line):
		return "is not UTF-8, so save the file as UTF-8"
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "is indented with a tab, where YAML needs spaces"
	case strings.Contains(line, "\u00a0"):
		return "has a no-break space, which is not a space to YAML"
	case strings.HasPrefix(line, "```"):
		return "has the ``` of Markdown"
	}
	return ""
}
