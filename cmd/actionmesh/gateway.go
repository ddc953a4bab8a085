package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/actionmesh/actionmesh/cmd/actionmesh/internal/connlimit"
	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/limit"
)

const keysVariable = "ACTIONMESH_API_KEYS"

// gatewayFlags say where a gateway listens, and whom it lets in.
type gatewayFlags struct {
	http, keysFile, jwtKeys, signingKey string
	jwt                                 gateway.JWT

	// These two are complete after load.
	config  gateway.Config
	address *net.TCPAddr
}

func (f *gatewayFlags) declare(flags *pflag.FlagSet) {
	cfg := &f.config
	flags.StringVar(&f.http, "http", "127.0.0.1:8080", "`HOST:PORT` of the gateway, and of /healthz, /readyz and /metrics")
	flags.StringVar(&f.keysFile, "api-keys", "", "accept the API keys in `FILE`, beside those in $"+keysVariable)
	flags.StringVar(&f.jwtKeys, "jwt-keys", "", "accept JWTs signed by the keys in this PEM or JWKS `FILE`, or at this JWKS URL")
	fromEnvironment(flags, "jwt-keys", "ACTIONMESH_JWT_KEYS")
	flags.StringVar(&f.jwt.Issuer, "jwt-issuer", "", "the `ISSUER` that JWTs must name")
	fromEnvironment(flags, "jwt-issuer", "ACTIONMESH_JWT_ISSUER")
	flags.StringVar(&f.jwt.Audience, "jwt-audience", "", "the `AUDIENCE` that JWTs must name")
	fromEnvironment(flags, "jwt-audience", "ACTIONMESH_JWT_AUDIENCE")
	flags.StringToStringVar(&f.jwt.Headers, "jwt-header", nil, "set a header of each call from a claim: `HEADER=CLAIM`")
	flags.StringVar(&f.signingKey, "signing-key", "", "vouch for callers to workers with the private key in `FILE`")
	fromEnvironment(flags, "signing-key", "ACTIONMESH_SIGNING_KEY")
	flags.BoolVar(&cfg.AllowUnauthenticated, "allow-unauthenticated", false, "listen beyond loopback with no API keys or JWTs, so that anybody can call")
	flags.StringSliceVar(&cfg.Origins, "allow-origin", nil, "let pages of this `ORIGIN` in, such as https://app.example.com")
	fromEnvironment(flags, "allow-origin", "ACTIONMESH_ALLOW_ORIGIN")
	flags.BoolVar(&cfg.DisableNATSRequests, "no-nats-requests", false, "leave plain NATS requests to other gateways")
	flags.BoolVar(&cfg.DisableRemembering, "no-remembering", false, "store no schemas, and so take no calls for a pool that is at zero")
	flags.Int64Var(&cfg.MaxBody, "max-body", limit.GatewayBody, "the largest JSON request, in `BYTES`")
	flags.Int64Var(&cfg.MaxResult, "max-result", limit.GatewayResult, "the largest gathered result, in `BYTES`")
	flags.IntVar(&cfg.MaxRequests, "max-requests", limit.GatewayRequests, "how many requests and streams are open at once")
	flags.DurationVar(&cfg.IdleTimeout, "idle-timeout", limit.GatewayIdle, "how long a session may be idle, or a client stall")
}

// load reads the keys, and refuses an address that would be open to all.
func (f *gatewayFlags) load(trust trustFlags) (err error) {
	cfg := &f.config
	if cfg.MaxBody < 1 || cfg.MaxResult < 1 || cfg.MaxRequests < 1 || cfg.IdleTimeout <= 0 {
		return usagef("--max-body, --max-result, --max-requests and --idle-timeout must be above 0")
	}
	if err := f.loadKeys(); err != nil {
		return err
	}
	if err := f.loadJWT(); err != nil {
		return err
	}
	if cfg.Tokens, err = trust.verifier(); err != nil {
		return err
	}
	if f.signingKey != "" {
		if cfg.SigningKey, err = readPrivateKey(f.signingKey); err != nil {
			return err
		}
	}
	if f.http == "" {
		return nil
	}
	if f.address, err = resolveHTTP(f.http); err != nil {
		return err
	}
	if open := len(cfg.APIKeys) == 0 && cfg.JWT == nil && cfg.Tokens == nil; open && !f.address.IP.IsLoopback() && !cfg.AllowUnauthenticated {
		return usagef("%s is not a loopback address, and anybody who reaches it could call every action; "+
			"give the gateway API keys (--api-keys or $%s) or --jwt-keys, or else --allow-unauthenticated", f.http, keysVariable)
	}
	return nil
}

func (f *gatewayFlags) loadKeys() (err error) {
	if text := os.Getenv(keysVariable); text != "" {
		if f.config.APIKeys, err = gateway.ParseAPIKeys(text); err != nil {
			return usagef("the variable %s: %w", keysVariable, err)
		}
	}
	if f.keysFile == "" {
		return nil
	}
	text, err := os.ReadFile(f.keysFile)
	if err != nil {
		return usagef("--api-keys: %w", err)
	}
	keys, err := gateway.ParseAPIKeys(string(text))
	if err != nil {
		return usagef("%s: %w", f.keysFile, err)
	}
	f.config.APIKeys = append(f.config.APIKeys, keys...)
	return nil
}

func (f *gatewayFlags) loadJWT() (err error) {
	switch {
	case f.jwtKeys == "" && f.jwt.Issuer == "" && f.jwt.Audience == "" && len(f.jwt.Headers) == 0:
		return nil
	case f.jwtKeys == "" || f.jwt.Issuer == "" || f.jwt.Audience == "":
		return usagef("to accept JWTs, give all of --jwt-keys, --jwt-issuer and --jwt-audience")
	case strings.Contains(f.jwtKeys, "://"):
		f.jwt.KeysURL = f.jwtKeys
	default:
		if f.jwt.Keys, err = os.ReadFile(f.jwtKeys); err != nil {
			return usagef("--jwt-keys: %w", err)
		}
	}
	f.config.JWT = &f.jwt
	return nil
}

func (a *app) gatewayCommand() *cobra.Command {
	var (
		flags gatewayFlags
		trust trustFlags
		drain time.Duration
	)
	command := &cobra.Command{
		Use: "gateway", Short: "Open the mesh to the SDKs, and to HTTP, MCP, A2A, A11 and NATS clients", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx := command.Context()
			if err := flags.load(trust); err != nil {
				return err
			}
			return a.withNode(ctx, flags.http != "", func(n *node) error {
				if err := n.listenAsGateway(&flags); err != nil {
					return err
				}
				if connected, err := n.awaitBroker(ctx); !connected {
					return err
				}
				if err := n.startGateway(ctx, &flags); err != nil {
					return err
				}
				return n.serve(ctx, drain, "gateway %s is ready", n.conn.ID())
			})
		},
	}
	flags.declare(command.Flags())
	trust.declareKeys(command.Flags())
	command.Flags().DurationVar(&drain, "drain-timeout", 25*time.Second, "how long running calls get after SIGTERM")
	return command
}

// startGateway opens the doors: those over HTTP only if there is an address.
func (n *node) startGateway(ctx context.Context, flags *gatewayFlags) (err error) {
	flags.config.MemoryBytes = n.memory.requests()
	if n.gateway, err = gateway.New(ctx, n.conn, flags.config); err != nil {
		return err
	}
	n.onClose(func() { _ = n.gateway.Close() })
	n.checks = append(n.checks, n.gateway.Ready)
	n.started.Store(true)
	if n.gatewayAddress != nil {
		fmt.Fprintf(n.Out, "console is at http://%s/\ngateway is at http://%[1]s/; try: curl http://%[1]s/actions\n", n.gatewayAddress)
	}
	return nil
}

// listenAsGateway opens the gateway's address, if it has one. Until startGateway,
// only the health endpoints answer there.
func (n *node) listenAsGateway(flags *gatewayFlags) error {
	if flags.address == nil {
		return nil
	}
	listener, err := listenHTTP(flags.address)
	if err != nil {
		return err
	}
	n.gatewayAddress = listener.Addr()
	doors := n.onceStarted(func(w http.ResponseWriter, r *http.Request) { n.gateway.ServeHTTP(w, r) })
	n.serveHTTP(connlimit.New(listener, limit.GatewayConnections*flags.config.MaxRequests), connlimit.Busy(doors))
	return nil
}
