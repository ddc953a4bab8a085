package main

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestRetryAdviceQuotesValuesAndKeepsSecrets(t *testing.T) {
	for want, args := range map[string][]string{
		"--embedded --out 'my out' --python '/o p/py' --tools a --tools 'it'\\''s'` runs them again": {
			"--out", "my out", "--embedded", "--tools", "a", "--tools", "it's", "--python", "/o p/py", "--json",
		},
		"--namespace n --server nats://a:1,b:2` runs them again, once you add the credentials": {"-s", "nats://u:p@ss@a:1,token@b:2", "--namespace", "n"},
		"--creds my.creds` runs them again, once you add the credentials":                      {"--user", "u", "--password", "p", "--token", "t", "--creds", "my.creds"},
	} {
		command := &cobra.Command{}
		new(runFlags).declare(command)
		new(connectionFlags).declare(command.Flags())
		check.OK(t, command.ParseFlags(args))
		check.Equal(t, retryAdvice(command.Flags()), "`actionmesh records retry "+want)
	}
}
