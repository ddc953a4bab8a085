//go:build unix

package deploy

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
)

func awaitLog(t *testing.T, p *process.Process, part string) {
	t.Helper()
	check.Eventually(t, part+" in the log", func() bool { return strings.Contains(p.Err.String(), part) })
}

// streamsThrough keeps a call open during event, and checks that it loses nothing.
func (u user) streamsThrough(t *testing.T, event func()) {
	t.Helper()
	call := process.Command(t, slices.Concat([]string{"call", "echo", "input=@-"}, u)...)
	stdin, err := call.StdinPipe()
	check.OK(t, err)
	call.Begin()
	fmt.Fprint(stdin, "before ")
	call.Await("before")
	event()
	fmt.Fprint(stdin, "after")
	check.OK(t, stdin.Close())
	check.True(t, call.Exit() == 0, "the call failed: %s", call.Err)
	check.Equal(t, call.Out.String(), "before after")
}

func TestSIGHUPReloadsTheBrokersCertificate(t *testing.T) {
	t.Parallel()
	oldCertificate, oldKey := newCertificate(t)
	nextCertificate, nextKey := newCertificate(t)
	certificate, key := write(t, "tls.crt", oldCertificate), write(t, "tls.key", oldKey)
	config := write(t, "nats.conf", fmt.Sprintf("tls {cert_file: %q, key_file: %q}", certificate, key))
	broker := process.Start(t, "broker", "--listen", "127.0.0.1:0", "--config", config)
	url := broker.Await(`ready at (\S+)\n`)
	old, next := user{"-s", url, "--tlsca", write(t, "old.crt", oldCertificate)}, user{"-s", url, "--tlsca", write(t, "next.crt", nextCertificate)}
	old.serves(t, "worker", "--samples")
	old.streamsThrough(t, func() {
		check.OK(t, os.WriteFile(certificate, []byte(nextCertificate), 0o600))
		broker.Signal(syscall.SIGHUP)
		awaitLog(t, broker, "was not reloaded") // the key does not match yet
		check.OK(t, os.WriteFile(key, []byte(nextKey), 0o600))
		broker.Signal(syscall.SIGHUP)
		awaitLog(t, broker, "was reloaded")
	})
	next.callsLive(t)
	check.Contains(t, old.cannot(t, "worker", "--samples"), "certificate")
	broker.Signal(syscall.SIGTERM)
	check.Equal(t, broker.Exit(), 0)
}

func TestABrokerCanStopAsALameDuck(t *testing.T) {
	t.Parallel()
	broker, url := process.Broker(t, "--lame-duck", "--config", write(t, "nats.conf", `lame_duck_grace_period: "1s"`))
	warned := make(chan struct{}, 1)
	nc, err := nats.Connect(url, nats.NoReconnect(), nats.LameDuckModeHandler(func(*nats.Conn) { warned <- struct{}{} }))
	check.OK(t, err)
	defer nc.Close()
	broker.Signal(syscall.SIGTERM)
	check.Receive(t, warned)
	check.Equal(t, broker.Exit(), 0)
}

func TestCallsOutliveACredentialThatWasRenewed(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it waits for a credential to expire")
	}
	config, account := operatorMode(t)
	url := startBroker(t, write(t, "nats.conf", config))
	holder := newNKey(t, nkeys.PrefixByteUser)
	claims := jwt.NewUserClaims(holder.public)
	claims.Expires = time.Now().Add(6 * time.Second).Unix()
	text, err := jwt.FormatUserConfig(account.signs(t, claims), []byte(holder.seed))
	check.OK(t, err)
	creds := write(t, "user.creds", string(text))
	renewed := user{"-s", url, "--creds", creds}
	worker := renewed.serves(t, "worker", "--samples")
	forgotten := user{"-s", url, "--creds", write(t, "user.creds", string(text))}.serves(t, "discovery")
	renewed.streamsThrough(t, func() {
		check.OK(t, os.Rename(account.issuesCredentials(t), creds))
		awaitLog(t, worker, "authentication expired")
	})
	renewed.callsLive(t)
	check.Equal(t, forgotten.Exit(), 1)
	check.Contains(t, strings.ToLower(forgotten.Err.String()), "authentication expired")
}

func statusOf(t *testing.T, url string) int {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	check.OK(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestAServerWaitsForItsBroker(t *testing.T) {
	t.Parallel()
	for _, command := range []user{{"worker", "--samples"}, {"gateway"}, {"discovery"}} {
		t.Run(command[0], func(t *testing.T) {
			t.Parallel()
			address := proxy.FreeAddress()
			args := command.with("-s", address, "--http", "127.0.0.1:0")
			server, stopped := process.Start(t, args...), process.Start(t, args...)
			site := server.Await(`http is at (\S+)\n`)
			awaitLog(t, server, "waiting for a broker")
			check.Equal(t, statusOf(t, site+"/healthz"), http.StatusOK)
			check.Equal(t, statusOf(t, site+"/readyz"), http.StatusServiceUnavailable)

			awaitLog(t, stopped, "waiting for a broker")
			stopped.Signal(syscall.SIGTERM)
			check.Equal(t, stopped.Exit(), 0)

			process.Broker(t, "--listen", address)
			server.Await("is ready")
			check.Eventually(t, "it is ready", func() bool { return statusOf(t, site+"/readyz") == http.StatusOK })
			check.Equal(t, strings.Count(server.Err.String(), "waiting for a broker"), 1)
		})
	}
}

func TestAServerDoesNotWaitOutAMistake(t *testing.T) {
	t.Parallel()
	for name, scheme := range schemes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, _, wrong := scheme(t)
			wrong.with("-s", startBroker(t, write(t, "nats.conf", config))).cannot(t, "discovery")
		})
	}
	_, plain := process.Broker(t)
	for url, want := range map[string]string{
		"nats://127.0.0.1:port": "not the URL", "127.0.0.1:99999": "invalid port", strings.Replace(plain, "nats:", "tls:", 1): "secure connection",
	} {
		check.Contains(t, user{"-s", url}.cannot(t, "discovery"), want)
	}
}
