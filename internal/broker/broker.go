// Package broker runs an embedded nats-server with JetStream.
package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

const (
	startTimeout   = 30 * time.Second
	requestTimeout = time.Second
)

// A Config sets up a Broker. The zero Config takes no connections but those of
// its own process.
type Config struct {
	// Listen is a host and a port, which may be 0 for any. An empty host is
	// loopback. It overrides File.
	Listen string
	// Store is the folder for JetStream's files. It overrides File. With neither,
	// a temporary folder lasts as long as the broker.
	Store string
	// File is a nats-server configuration file.
	File string
	// User, if set, is whom clients and the other brokers of the cluster must be. It
	// overrides File, in which a password would have to be escaped in two ways.
	User *url.Userinfo
	// Log gets the server's messages, unless it is nil.
	Log *slog.Logger
	// Edit, if set, has the last word on the options.
	Edit func(*server.Options)
}

// A Broker is a running server.
type Broker struct {
	*server.Server
	config    Config
	temporary string
}

// Start returns once the broker takes connections.
func Start(cfg Config) (*Broker, error) {
	opts, err := cfg.options()
	if err != nil {
		return nil, err
	}
	b := &Broker{config: cfg}
	if opts.JetStream && opts.StoreDir == "" {
		if b.temporary, err = os.MkdirTemp("", "actionmesh-"); err != nil {
			return nil, err
		}
		opts.StoreDir = b.temporary
	}
	if b.Server, err = server.NewServer(opts); err != nil {
		return nil, errors.Join(err, os.RemoveAll(b.temporary))
	}
	log := &logger{to: cfg.Log, failed: make(chan struct{})}
	b.SetLogger(log, false, false)
	b.Start()
	for began := time.Now(); !b.ReadyForConnections(time.Millisecond); {
		select {
		case <-log.failed:
			b.Close()
			return nil, log.fatal
		default:
		}
		if time.Since(began) > startTimeout {
			b.Close()
			return nil, fmt.Errorf("the broker was not ready after %v", startTimeout)
		}
	}
	return b, nil
}

func (cfg Config) options() (*server.Options, error) {
	opts := &server.Options{JetStream: true, DontListen: cfg.Listen == "" && cfg.File == ""}
	if cfg.File != "" {
		if err := opts.ProcessConfigFile(cfg.File); err != nil {
			return nil, fmt.Errorf("read the broker's configuration: %s", withoutPasswords(err.Error()))
		}
	}
	if cfg.User != nil {
		requireUser(opts, cfg.User)
	}
	if cfg.Listen != "" {
		host, port, err := net.SplitHostPort(cfg.Listen)
		if err == nil {
			opts.Port, err = strconv.Atoi(port)
		}
		if err != nil {
			return nil, fmt.Errorf("the address %q is not HOST:PORT: %w", cfg.Listen, err)
		}
		if opts.Host = host; opts.Port == 0 {
			opts.Port = server.RANDOM_PORT
		}
	}
	if opts.Host == "" {
		opts.Host = "127.0.0.1"
	}
	if cfg.Store != "" {
		opts.StoreDir = cfg.Store
	}
	// NoLog keeps a reload from replacing the logger.
	opts.NoSigs, opts.NoLog = true, true
	if cfg.Edit != nil {
		cfg.Edit(opts)
	}
	return opts, nil
}

func requireUser(opts *server.Options, user *url.Userinfo) {
	opts.Username = user.Username()
	opts.Password, _ = user.Password()
	opts.Cluster.Username, opts.Cluster.Password = opts.Username, opts.Password
	for _, route := range opts.Routes {
		route.User = user
	}
}

var urlCredentials = regexp.MustCompile(`://.*@`)

// withoutPasswords is for the server's errors, which quote a URL that does not parse.
func withoutPasswords(message string) string {
	return urlCredentials.ReplaceAllString(message, "://(credentials, which must be percent-encoded)@")
}

// Reload applies the configuration file again, with the certificates that it
// names. After an error the broker runs on as it was.
func (b *Broker) Reload() error {
	if b.config.File == "" {
		return errors.New("the broker has no configuration file")
	}
	opts, err := b.config.options()
	if err != nil {
		return err
	}
	if opts.JetStream && opts.StoreDir == "" {
		opts.StoreDir = b.temporary
	}
	return b.ReloadOptions(opts)
}

// InProcess is the option that connects a client without the network.
func (b *Broker) InProcess() nats.Option { return nats.InProcessServer(b.Server) }

// Close stops the broker, and removes a temporary store.
func (b *Broker) Close() {
	b.awaitRequests()
	b.Shutdown()
	b.WaitForShutdown()
	_ = os.RemoveAll(b.temporary) // the system cleans up what is left
}

// awaitRequests lets JetStream answer what it has been asked. The server never stops a
// stream that is created during its shutdown, which a test would see as leaked goroutines.
func (b *Broker) awaitRequests() {
	for began := time.Now(); time.Since(began) < requestTimeout; time.Sleep(time.Millisecond) {
		if info, err := b.Jsz(nil); err != nil || info.API.Inflight == 0 {
			return
		}
	}
}

// A logger passes the server's messages on, and keeps the first fatal one,
// which is how the server says that it cannot start.
type logger struct {
	to     *slog.Logger
	once   sync.Once
	fatal  error
	failed chan struct{}
}

func (l *logger) log(level slog.Level, format string, args []any) {
	if l.to != nil {
		l.to.Log(context.Background(), level, "broker: "+fmt.Sprintf(format, args...))
	}
}

func (l *logger) Noticef(format string, args ...any) { l.log(slog.LevelDebug, format, args) }
func (l *logger) Warnf(format string, args ...any)   { l.log(slog.LevelWarn, format, args) }
func (l *logger) Errorf(format string, args ...any)  { l.log(slog.LevelError, format, args) }
func (l *logger) Debugf(string, ...any)              {}
func (l *logger) Tracef(string, ...any)              {}

func (l *logger) Fatalf(format string, args ...any) {
	l.once.Do(func() {
		l.fatal = fmt.Errorf("the broker cannot start: "+format, args...)
		close(l.failed)
	})
}
