package main

import (
	"cmp"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/actionmesh/actionmesh/mesh/auth"
)

// trustFlags say whose tokens are accepted.
type trustFlags struct {
	keys   []string
	config auth.Config
}

func (f *trustFlags) declare(flags *pflag.FlagSet) {
	f.declareKeys(flags)
	flags.BoolVar(&f.config.AllowAnonymous, "allow-anonymous", false, "with --trust, let calls with no token reach actions that need no scope")
}

func (f *trustFlags) declareKeys(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.keys, "trust", nil, "require tokens, and accept those of this `[SUBJECT=]KEY`")
	fromEnvironment(flags, "trust", "ACTIONMESH_TRUST")
	flags.StringVar(&f.config.Audience, "audience", auth.DefaultAudience, "the `NAME` that tokens must be for")
	fromEnvironment(flags, "audience", "ACTIONMESH_AUDIENCE")
}

// verifier returns nil if no key is trusted.
func (f *trustFlags) verifier() (*auth.Verifier, error) {
	cfg := f.config
	for _, text := range f.keys {
		at := strings.LastIndexByte(text, '=')
		key, err := auth.ParseKey(text[at+1:])
		if err != nil {
			return nil, usagef("--trust: %w", err)
		}
		cfg.Keys = append(cfg.Keys, auth.TrustedKey{Key: key, Subject: text[:max(at, 0)]})
	}
	if len(cfg.Keys) == 0 {
		return nil, nil
	}
	return auth.NewVerifier(cfg), nil
}

func readPrivateKey(path string) (ed25519.PrivateKey, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, usageError{err}
	}
	key, err := jwt.ParseEdPrivateKeyFromPEM(data)
	if err != nil {
		return nil, usagef("%s is not an Ed25519 private key: %w", path, err)
	}
	return key.(ed25519.PrivateKey), nil
}

func (a *app) authCommand() *cobra.Command {
	keygen := &cobra.Command{
		Use: "keygen FILE", Short: "Write a new private key, and print its public key", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error { return a.makeKey(args[0]) },
	}
	return commandGroup("auth", "Make keys, issue and check tokens, and sign grants", a.tokenCommand(), a.verifyCommand(), a.grantCommand(), keygen)
}

func (a *app) makeKey(path string) error {
	public, private, _ := ed25519.GenerateKey(nil) // neither can fail
	der, _ := x509.MarshalPKCS8PrivateKey(private)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(pem.Encode(file, &pem.Block{Type: "PRIVATE KEY", Bytes: der}), file.Close()); err == nil {
		_, err = fmt.Fprintln(a.Out, auth.FormatKey(public))
	}
	return err
}

func (a *app) tokenCommand() *cobra.Command {
	var (
		grant                 auth.Grant
		keyFile, holder, from string
		lifetime              time.Duration
	)
	command := &cobra.Command{
		Use: "token --key FILE (--subject NAME | --from TOKEN)", Short: "Issue a token, or narrow one that names you as its holder", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			key, err := readPrivateKey(keyFile)
			if err == nil && holder != "" {
				grant.Holder, err = auth.ParseKey(holder)
			}
			if from == "" || command.Flags().Changed("ttl") {
				grant.Expires = time.Now().Add(lifetime)
			}
			var token auth.Token
			if err == nil {
				token, err = sign(key, from, grant)
			}
			if err != nil {
				return usageError{err}
			}
			_, err = fmt.Fprintln(a.Out, token.Text())
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&keyFile, "key", "", "the private key `FILE` to sign with")
	flags.StringVar(&from, "from", "", "the `TOKEN` to narrow")
	flags.StringVar(&grant.Subject, "subject", "", "the `NAME` of whom the calls are for")
	flags.StringVar(&grant.Actor, "actor", "", "the `NAME` of who makes them")
	flags.StringSliceVar(&grant.Actions, "actions", nil, "the `PATTERNS` of actions that may be called, by default all")
	flags.StringSliceVar(&grant.Serve, "serve", nil, "the `PATTERNS` of actions that may be served through a gateway; --actions is then none by default")
	flags.StringSliceVar(&grant.Calls, "calls", nil, "the `IDS` of durable calls that may be read and cancelled at a gateway; --actions is then none by default")
	flags.IntVar(&grant.Priority, "priority", 0, "the most urgent `PRIORITY` that calls at a gateway may ask for, by default 3")
	flags.IntVar(&grant.Weight, "weight", 0, "the `WEIGHT` of their tenant, by default 1")
	flags.StringSliceVar(&grant.Tenants, "tenants", nil, "the `PATTERNS` of other tenants that they may name")
	flags.StringSliceVar(&grant.Scopes, "scopes", nil, "the `SCOPES` to grant")
	flags.StringSliceVar(&grant.Audience, "audience", nil, "the `NAMES` of verifiers, by default "+auth.DefaultAudience)
	flags.DurationVar(&lifetime, "ttl", time.Hour, "how long the token lasts")
	flags.StringVar(&holder, "holder", "", "the public `KEY` of who must narrow the token before use")
	_ = command.MarkFlagRequired("key") // the flag exists
	return command
}

func sign(key ed25519.PrivateKey, from string, grant auth.Grant) (auth.Token, error) {
	if from == "" {
		return auth.Issue(key, grant)
	}
	token, err := auth.ParseToken(from)
	if err != nil {
		return token, err
	}
	return token.Delegate(key, grant)
}

func (a *app) verifyCommand() *cobra.Command {
	var trust trustFlags
	command := &cobra.Command{
		Use: "verify --trust KEY TOKEN", Short: "Check a token, and print what it grants", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			verifier, err := trust.verifier()
			if verifier == nil {
				return cmp.Or(err, usagef("verify needs a key in --trust"))
			}
			token, err := auth.ParseToken(args[0])
			if err != nil {
				return err
			}
			id, err := verifier.Verify(token)
			if err != nil {
				return err
			}
			return a.printJSON(map[string]any{
				"subject": id.Subject, "actors": id.Actors, "actions": id.Actions, "scopes": id.Scopes, "audience": id.Audience, "expires": id.Expires.UTC(),
			})
		},
	}
	trust.declare(command.Flags())
	return command
}
