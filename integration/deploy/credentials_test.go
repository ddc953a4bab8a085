package deploy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

type nkey struct {
	nkeys.KeyPair
	public, seed string
}

func newNKey(t *testing.T, kind nkeys.PrefixByte) nkey {
	pair, err := nkeys.CreatePair(kind)
	check.OK(t, err)
	public, _ := pair.PublicKey()
	seed, _ := pair.Seed()
	return nkey{pair, public, string(seed)}
}

func (k nkey) signs(t *testing.T, claims jwt.Claims) string {
	signed, err := claims.Encode(k.KeyPair)
	check.OK(t, err)
	return signed
}

// issuesCredentials returns the credentials file of a new user of the account k.
func (k nkey) issuesCredentials(t *testing.T) string {
	holder := newNKey(t, nkeys.PrefixByteUser)
	text, err := jwt.FormatUserConfig(k.signs(t, jwt.NewUserClaims(holder.public)), []byte(holder.seed))
	check.OK(t, err)
	return write(t, "user.creds", string(text))
}

// operatorMode returns the configuration of a broker with one account, which issues credentials.
func operatorMode(t *testing.T) (string, nkey) {
	operator, system, account := newNKey(t, nkeys.PrefixByteOperator), newNKey(t, nkeys.PrefixByteAccount), newNKey(t, nkeys.PrefixByteAccount)
	claims := jwt.NewAccountClaims(account.public)
	claims.Limits.MemoryStorage, claims.Limits.DiskStorage = jwt.NoLimit, jwt.NoLimit
	config := fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {%[2]s: %q, %s: %q}",
		operator.signs(t, jwt.NewOperatorClaims(operator.public)),
		system.public, operator.signs(t, jwt.NewAccountClaims(system.public)), account.public, operator.signs(t, claims))
	return config, account
}

// schemes give a broker's configuration, flags that it accepts and flags that it refuses.
var schemes = map[string]func(t *testing.T) (config string, right, wrong user){
	"password": func(*testing.T) (string, user, user) {
		return `authorization {user: ada, password: right}`, user{"--user", "ada", "--password", "right"}, user{"--user", "ada", "--password", "secret"}
	},
	"token": func(*testing.T) (string, user, user) {
		return `authorization {token: right}`, user{"--token", "right"}, user{"--token", "secret"}
	},
	"nkey": func(t *testing.T) (string, user, user) {
		known, other := newNKey(t, nkeys.PrefixByteUser), newNKey(t, nkeys.PrefixByteUser)
		return fmt.Sprintf(`authorization {users: [{nkey: %s}]}`, known.public),
			user{"--nkey", write(t, "a.nk", known.seed)}, user{"--nkey", write(t, "b.nk", other.seed)}
	},
	"creds": func(t *testing.T) (string, user, user) {
		config, account := operatorMode(t)
		return config, user{"--creds", account.issuesCredentials(t)}, user{"--creds", newNKey(t, nkeys.PrefixByteAccount).issuesCredentials(t)}
	},
	"mutual TLS": func(t *testing.T) (string, user, user) {
		certificate, key := newCertificate(t)
		certificate, key = write(t, "tls.crt", certificate), write(t, "tls.key", key)
		anonymous := user{"--tlsca", certificate, "--tlsfirst"}
		return fmt.Sprintf(`tls {cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true, handshake_first: true}`, certificate, key),
			anonymous.with("--tlscert", certificate, "--tlskey", key), anonymous
	},
}

func TestEveryKindOfCredential(t *testing.T) {
	t.Parallel()
	for name, scheme := range schemes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, right, wrong := scheme(t)
			url := startBroker(t, write(t, "nats.conf", config))
			right.with("-s", url).serves(t, "worker", "--samples")
			right.with("-s", url).callsLive(t)
			refusal := wrong.with("-s", url).cannot(t, "call", "upper", "text=hello")
			if name == "mutual TLS" {
				check.Contains(t, refusal, "certificate")
			} else {
				check.Contains(t, refusal, "UNAUTHENTICATED", "refuses these credentials")
			}
			check.True(t, !strings.Contains(refusal, "secret"), "the error shows the credential: %s", refusal)
		})
	}
}

func TestNamespacesShareABroker(t *testing.T) {
	t.Parallel()
	_, url := process.Broker(t)
	staysApart(t, user{"-s", url, "--namespace", "blue"}, user{"-s", url, "--namespace", "green"})
}

func TestTenantsShareABroker(t *testing.T) {
	t.Parallel()
	url := startBroker(t, shipped("deploy/nats/tenants.conf"), "ACME_PASSWORD=a", "GLOBEX_PASSWORD=g")
	staysApart(t, user{"-s", url, "--user", "acme", "--password", "a"}, user{"-s", url, "--user", "globex", "--password", "g"})
}

func staysApart(t *testing.T, owner, other user) {
	owner.serves(t, "worker", "--samples")
	owner.callsLive(t)
	id := owner.does(t, "submit", "sleep", "duration=1h")
	own := other.does(t, "submit", "unserved") // so that it has a store to look in

	check.Contains(t, other.cannot(t, "call", "upper", "text=hello"), "NOT_FOUND")
	check.True(t, !strings.Contains(other.does(t, "list"), "upper"), "the other mesh's actions are listed")
	calls := other.does(t, "calls")
	check.True(t, strings.Contains(calls, own) && !strings.Contains(calls, id), "the calls are:\n%s", calls)
	for _, command := range []string{"status", "attach", "cancel"} {
		check.Contains(t, other.cannot(t, command, id), "NOT_FOUND")
	}
	check.Contains(t, owner.does(t, "status", id), "running")

	other.serves(t, "worker", "--samples")
	other.callsDurably(t)
}
