package process

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

// hubVariable names the network namespace in which Isolate has run a test again.
const hubVariable = "TEST_NETWORK"

// A Host is a network namespace with one address. The zero Host is loopback.
type Host struct {
	namespace string
	IP        string
}

// A Network joins hosts to the Hub, which is where the test itself runs. Nothing
// leads from it to the machine's own network.
type Network struct {
	t     testing.TB
	Hub   Host
	hosts int
}

// Isolate runs the test program again, with the same flags and for this test alone, in a
// new network namespace. There it returns the network. Here it returns nil once that run
// has ended, and the test must return. It skips the test where namespaces cannot be made.
func Isolate(t testing.TB) *Network {
	t.Helper()
	check.Program(t, "ip")
	if name := os.Getenv(hubVariable); name != "" {
		n := &Network{t: t, Hub: Host{name, "10.77.0.1"}}
		n.Hub.ip(t, "link add hub type bridge")
		n.Hub.raise(t, "hub")
		return n
	}
	name := fmt.Sprint("actionmesh-", os.Getpid())
	if err := addNamespace(t, name); err != nil {
		t.Skipf("this test needs the right to make network namespaces: %v", err)
	}
	again := exec.Command("ip", "netns", "exec", name)
	again.Args = append(append(again.Args, os.Args...), "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), hubVariable+"="+name)
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	check.OK(t, again.Run())
	return nil
}

func addNamespace(t testing.TB, name string) error {
	_, err := output(exec.Command("ip", "netns", "add", name))
	if err == nil {
		t.Cleanup(func() { check.OK(t, exec.Command("ip", "netns", "delete", name).Run()) })
	}
	return err
}

// AddHost returns a new host that reaches all others.
func (n *Network) AddHost() Host {
	n.t.Helper()
	n.hosts++
	h := Host{fmt.Sprint(n.Hub.namespace, "-", n.hosts), fmt.Sprint("10.77.0.", n.hosts+1)}
	check.OK(n.t, addNamespace(n.t, h.namespace))
	n.Hub.ip(n.t, "link add port%d type veth peer name eth0 netns %s", n.hosts, h.namespace)
	n.Hub.ip(n.t, "link set port%d master hub up", n.hosts)
	h.raise(n.t, "eth0")
	return h
}

// Block loses all that from sends to to, until mend is called. The other way stays open.
func (n *Network) Block(from, to Host) (mend func()) {
	n.t.Helper()
	from.ip(n.t, "route add blackhole %s", to.IP)
	return func() { from.ip(n.t, "route delete blackhole %s", to.IP) }
}

func (h Host) raise(t testing.TB, device string) {
	t.Helper()
	h.ip(t, "address add %s/24 dev %s", h.IP, device)
	h.ip(t, "link set %s up", device)
	h.ip(t, "link set lo up")
}

func (h Host) ip(t testing.TB, format string, args ...any) {
	t.Helper()
	words := strings.Fields(fmt.Sprintf(format, args...))
	_, err := output(exec.Command("ip", append([]string{"-n", h.namespace}, words...)...))
	check.OK(t, err)
}

// On moves a process that has not started to a host.
func (p *Process) On(h Host) *Process {
	if h.namespace != "" {
		p.Args = append([]string{"ip", "netns", "exec", h.namespace, p.Path}, p.Args[1:]...)
		p.Path = check.Program(p.t, "ip")
	}
	return p
}
