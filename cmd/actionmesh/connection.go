package main

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/nats-io/nats.go"
	"github.com/spf13/pflag"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

// connectionFlags say how to join the mesh. Those for credentials and TLS have
// the names of the nats command.
type connectionFlags struct {
	server, user, password, token, creds, nkey string
	tlsCert, tlsKey, tlsCA, inboxPrefix        string
	tlsFirst                                   bool
	config                                     transport.Config
}

func (f *connectionFlags) declare(flags *pflag.FlagSet) {
	flags.StringVarP(&f.server, "server", "s", nats.DefaultURL, "broker `URLS`, separated by commas")
	fromEnvironment(flags, "server", "NATS_URL")
	for _, flag := range []struct {
		target                *string
		name, variable, usage string
	}{
		{&f.user, "user", "NATS_USER", "user `NAME`"},
		{&f.password, "password", "NATS_PASSWORD", "the user's `PASSWORD`"},
		{&f.token, "token", "NATS_TOKEN", "the broker's `TOKEN`"},
		{&f.creds, "creds", "NATS_CREDS", "user credentials `FILE`"},
		{&f.nkey, "nkey", "NATS_NKEY", "user nkey seed `FILE`"},
		{&f.tlsCert, "tlscert", "NATS_CERT", "TLS client certificate `FILE`"},
		{&f.tlsKey, "tlskey", "NATS_KEY", "TLS private key `FILE`"},
		{&f.tlsCA, "tlsca", "NATS_CA", "TLS certificate authority `FILE`"},
		{&f.inboxPrefix, "inbox-prefix", "NATS_INBOX_PREFIX", "`PREFIX` of reply subjects"},
		{&f.config.Domain, "js-domain", "NATS_JS_DOMAIN", "JetStream `DOMAIN`, if not the broker's own"},
		{&f.config.JobDomain, "job-domain", "ACTIONMESH_JOB_DOMAIN", "JetStream `DOMAIN` of durable calls, if not that of the mailbox"},
		{&f.config.Namespace, "namespace", "ACTIONMESH_NAMESPACE", "`NAME` of the mesh on a shared broker, by default am"},
		{&f.config.Home, "home", "ACTIONMESH_HOME", "`NAME` of the home, by default the broker's domain or cluster"},
		{&f.config.Direct, "direct", "ACTIONMESH_DIRECT", "`HOST:PORT` at which to take the links that carry much, past the broker"},
		{&f.config.ID, "id", "ACTIONMESH_ID", "unique `ID` of this peer, by default random"},
	} {
		flags.StringVar(flag.target, flag.name, "", flag.usage)
		fromEnvironment(flags, flag.name, flag.variable)
	}
	flags.BoolVar(&f.tlsFirst, "tlsfirst", false, "do the TLS handshake before the broker's greeting")
	fromEnvironment(flags, "tlsfirst", "NATS_TLSFIRST")
	flags.DurationVar(&f.config.Lease, "lease", limit.Lease, "how long a peer may be silent before its calls fail")
	fromEnvironment(flags, "lease", "ACTIONMESH_LEASE")
	flags.IntVar(&f.config.Replicas, "replicas", 0, "replicas of new streams, by default 3 in a cluster")
	fromEnvironment(flags, "replicas", "ACTIONMESH_REPLICAS")
	flags.Int64Var(&f.config.StreamBytes, "stream-bytes", 0, "size of a new mailbox stream, by default up to 512 MiB")
	fromEnvironment(flags, "stream-bytes", "ACTIONMESH_STREAM_BYTES")
	flags.DurationVar(&f.config.Retention, "retention", limit.Retention, "how long a new store keeps durable calls")
	fromEnvironment(flags, "retention", "ACTIONMESH_RETENTION")
	flags.Int64Var(&f.config.JobBytes, "job-bytes", 0, "size of a new store of durable calls, by default what the broker allows")
	fromEnvironment(flags, "job-bytes", "ACTIONMESH_JOB_BYTES")
	flags.BoolVar(&f.config.DisableHistory, "no-history", false, "neither store nor read how calls have ended")
	fromEnvironment(flags, "no-history", "ACTIONMESH_NO_HISTORY")
	flags.BoolVar(&f.config.FileStorage, "file-storage", false, "keep a new mailbox stream on disk")
	fromEnvironment(flags, "file-storage", "ACTIONMESH_FILE_STORAGE")
}

func (f *connectionFlags) options() (options []nats.Option, _ error) {
	add := func(wanted bool, option nats.Option) {
		if wanted {
			options = append(options, option)
		}
	}
	add(f.user != "" && f.password != "", nats.UserInfo(f.user, f.password))
	add(f.user != "" && f.password == "", nats.Token(f.user)) // as the nats command does
	add(f.token != "", nats.Token(f.token))
	add(f.creds != "", nats.UserCredentials(f.creds))
	add(f.tlsCert != "" || f.tlsKey != "", nats.ClientCert(f.tlsCert, f.tlsKey))
	add(f.tlsCA != "", nats.RootCAs(f.tlsCA))
	add(f.tlsFirst, nats.TLSHandshakeFirst())
	add(f.inboxPrefix != "", nats.CustomInboxPrefix(f.inboxPrefix))
	if f.nkey != "" {
		option, err := nats.NkeyOptionFromSeed(f.nkey)
		if err != nil {
			return nil, usagef("--nkey: %w", err)
		}
		add(true, option)
	}
	var trial nats.Options
	for _, option := range options {
		if err := option(&trial); err != nil {
			return nil, usagef("the credentials or TLS files: %w", err)
		}
	}
	if trial.SignatureCB != nil {
		if _, err := trial.SignatureCB([]byte("trial")); err != nil {
			return nil, usagef("the credentials cannot sign: %w", err)
		}
	}
	return options, nil
}

func (f *connectionFlags) connect(ctx context.Context, more ...nats.Option) (*transport.Conn, error) {
	options, err := f.options()
	if err != nil {
		return nil, err
	}
	cfg := f.config
	cfg.Options = append(options, more...)
	return transport.Connect(ctx, f.server, cfg)
}

// mayPass says whether a failure to connect can end with no change of settings.
func mayPass(err error) bool {
	// A broker refuses a client's certificate with a TLS alert.
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "remote error" {
		return false
	}
	misconfigured := errors.As(err, new(*net.AddrError)) ||
		errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError)) ||
		errors.Is(err, nats.ErrSecureConnWanted) || errors.Is(err, nats.ErrNkeysNotSupported)
	return mesh.CodeOf(err) == mesh.Unavailable && !misconfigured
}
