package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/actionmesh/actionmesh/mesh/agent"
)

func (a *app) grantCommand() *cobra.Command {
	var (
		grant    agent.Grant
		keyFile  string
		lifetime time.Duration
	)
	command := &cobra.Command{
		Use: "grant --key FILE --agent NAME --bucket NAME", Short: "Sign a grant for files of an agent's workspace", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if lifetime <= 0 {
				return usagef("--ttl must be above 0")
			}
			key, err := readPrivateKey(keyFile)
			if err != nil {
				return err
			}
			grant.Expires = time.Now().Add(lifetime)
			signed, err := grant.Sign(key)
			if err != nil {
				return usageError{err}
			}
			_, err = fmt.Fprintln(a.Out, signed)
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&keyFile, "key", "", "the private key `FILE` to sign with")
	flags.StringVar(&grant.Agent, "agent", "", "the `NAME` of the agent that may use the grant")
	flags.StringVar(&grant.Bucket, "bucket", "", "the `NAME` of the bucket that holds the files")
	flags.StringArrayVar(&grant.Read, "read", nil, "a `PATTERN` of files to read and list, such as 'reports/**'; repeat it for more")
	flags.StringArrayVar(&grant.Write, "write", nil, "a `PATTERN` of files to write and remove")
	flags.StringArrayVar(&grant.Deny, "deny", nil, "a `PATTERN` of files that stay out of reach")
	flags.DurationVar(&lifetime, "ttl", 5*time.Minute, "how long the grant lasts")
	for _, name := range []string{"key", "agent", "bucket"} {
		_ = command.MarkFlagRequired(name) // the flag exists
	}
	return command
}
