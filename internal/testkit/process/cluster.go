package process

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
)

// A Cluster is brokers that keep their addresses and stores over restarts.
type Cluster struct {
	t       testing.TB
	Nodes   []*Process
	Addrs   []string
	Stores  []string
	hosts   []Host
	configs []string
}

// StartCluster starts one lone broker, or a cluster of several, named n0, n1
// and so on. config is added to the configuration of each.
func StartCluster(t testing.TB, size int, config string) *Cluster {
	t.Helper()
	return StartClusterOn(t, make([]Host, size), config)
}

// StartClusterOn is StartCluster with a node on each host.
func StartClusterOn(t testing.TB, hosts []Host, config string) *Cluster {
	t.Helper()
	size := len(hosts)
	c, folder := &Cluster{t: t, Nodes: make([]*Process, size), hosts: hosts}, t.TempDir()
	var routes []string
	for _, host := range hosts {
		if host.IP == "" {
			c.Addrs, routes = append(c.Addrs, proxy.FreeAddress()), append(routes, proxy.FreeAddress())
		} else {
			c.Addrs, routes = append(c.Addrs, host.IP+":4222"), append(routes, host.IP+":6222")
		}
	}
	for i := range size {
		c.Stores = append(c.Stores, filepath.Join(folder, fmt.Sprint(i)))
		text := fmt.Sprintf("server_name: n%d\nlisten: %q\njetstream { store_dir: %q }\n%s\n", i, c.Addrs[i], c.Stores[i], config)
		if size > 1 {
			text += fmt.Sprintf("cluster { name: east, listen: %q, no_advertise: true, routes: [\"nats://%s\"] }\n", routes[i], strings.Join(routes, `", "nats://`))
		}
		c.configs = append(c.configs, filepath.Join(folder, fmt.Sprint(i, ".conf")))
		check.OK(t, os.WriteFile(c.configs[i], []byte(text), 0o600))
		c.Restart(i)
	}
	return c
}

// Restart starts a node again, after killing it if it still runs.
func (c *Cluster) Restart(node int) {
	c.t.Helper()
	if c.Nodes[node] != nil {
		c.Nodes[node].Kill()
	}
	c.Nodes[node] = Command(c.t, "broker", "--config", c.configs[node]).On(c.hosts[node]).Begin()
	c.Nodes[node].Await("is ready")
}

// URL returns the addresses of all nodes.
func (c *Cluster) URL() string { return strings.Join(c.Addrs, ",") }

// JetStream returns a client that closes with the test.
func (c *Cluster) JetStream() jetstream.JetStream {
	c.t.Helper()
	nc, err := nats.Connect(c.URL(), nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond))
	check.OK(c.t, err)
	c.t.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	check.OK(c.t, err)
	return js
}

// Leader returns the node that leads a stream of three replicas.
func (c *Cluster) Leader(stream string) (node int) {
	c.t.Helper()
	js := c.JetStream()
	check.Eventually(c.t, "the stream has a leader", func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		s, err := js.Stream(ctx, stream)
		if err == nil {
			check.Equal(c.t, s.CachedInfo().Config.Replicas, 3)
			_, err = fmt.Sscanf(s.CachedInfo().Cluster.Leader, "n%d", &node)
		}
		return err == nil
	})
	return node
}
