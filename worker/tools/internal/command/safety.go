package command

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	shell        = regexp.MustCompile(`^(r?ba|da|z|m?k|fi|a|t?c)?sh(\.exe)?$`)
	scriptOption = regexp.MustCompile(`^([-+][a-zA-Z]*c|--command)`)
	// valueOption is an option of a shell whose value is the next argument.
	valueOption = regexp.MustCompile(`^([-+][a-zA-Z]*[oO][a-zA-Z]*|--rcfile|--init-file)$`)
)

// checkScripts refuses an input in the script of a shell, also one that another
// program starts.
func (m *manifest) checkScripts() error {
	for i := 0; i < len(m.Command); i++ {
		if !shell.MatchString(filepath.Base(m.Command[i])) {
			continue
		}
		code := throughScript(m.Command[i+1:])
		if slices.ContainsFunc(code, placeholder.MatchString) {
			return errors.New("an input inside a shell script would run as code; pass it through env, and quote the variable")
		} else if code != nil {
			i += len(code) + 1 // what follows is $0, which is often "sh"
		}
	}
	return nil
}

// throughScript returns the options of a shell and the script after them, or nil
// if it has no -c.
func throughScript(arguments []string) []string {
	end, hasScript := 0, false
	for ; end < len(arguments) && strings.IndexAny(arguments[end], "-+") == 0; end++ {
		option := arguments[end]
		hasScript = hasScript || scriptOption.MatchString(option)
		if valueOption.MatchString(option) {
			end++
		}
	}
	if !hasScript {
		return nil
	}
	return arguments[:min(end+1, len(arguments))]
}

// checkOptions refuses an argument that can be left out from behind an option,
// which would then take the next one for its value.
func (m *manifest) checkOptions() error {
	for i := 1; i < len(m.Command); i++ {
		option, template := m.Command[i-1], m.Command[i]
		mayTakeValue := strings.HasPrefix(option, "-") && strings.Trim(option, "-") != "" && !strings.Contains(option, "=") && !placeholder.MatchString(option)
		if !mayTakeValue || strings.HasPrefix(template, "-") {
			continue
		}
		for _, match := range placeholder.FindAllStringSubmatch(template, -1) {
			if m.mayBeAbsent(match[1]) {
				return fmt.Errorf(`without the optional input %q, %s would take the next argument for its value; `+
					`write them as one argument, such as "--option=%s", give the input a default, or put "--" between them`, match[1], option, match[0])
			}
		}
	}
	return nil
}
