package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

var (
	// retryFlags are those that a retry needs as the run had them. None holds a secret.
	retryFlags = strings.Fields(`out embedded model tools python tool-timeout parallel server namespace home js-domain job-domain
		inbox-prefix lease creds nkey tlscert tlskey tlsca tlsfirst`)
	secretFlags = []string{"user", "password", "token"} // a user alone is a token
	urlUser     = regexp.MustCompile(`(^|,)(\s*\w+://)?[^,]*@`)
	shellWord   = regexp.MustCompile(`^[\w@:,./-]+$`)
)

// retryAdvice tells how to run the failures again of a run that had these flags.
func retryAdvice(given *pflag.FlagSet) string {
	line, credentials := "actionmesh records retry", ""
	given.Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		if flag.Name == "server" {
			values[0] = urlUser.ReplaceAllString(values[0], "$1$2")
		}
		if slices.Contains(secretFlags, flag.Name) || flag.Name == "server" && values[0] != flag.Value.String() {
			credentials = ", once you add the credentials"
		}
		if !slices.Contains(retryFlags, flag.Name) {
			return
		}
		for _, value := range values {
			switch {
			case flag.NoOptDefVal == "":
				line += " --" + flag.Name + " " + shellQuote(value)
			case value == flag.NoOptDefVal:
				line += " --" + flag.Name
			default:
				line += " --" + flag.Name + "=" + shellQuote(value)
			}
		}
	})
	return "`" + line + "` runs them again" + credentials
}

// shellQuote returns text as one word of a POSIX shell.
func shellQuote(text string) string {
	if shellWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
