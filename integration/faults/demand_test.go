package faults

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/internal/testkit/proxy"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

// A scraper returns the waiting calls of an action and kind, "none" if a scrape has no such figure, or "failed".
type scraper func(action, kind string) string

func startScraped(t *testing.T, url string) (*process.Process, scraper) {
	p := process.Start(t, "discovery", "-s", url, "--http", "127.0.0.1:0")
	site := p.Await(`(http://\S+)\n`)
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return p, func(action, kind string) string {
		response, err := client.Get(site + "/metrics")
		check.OK(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		check.OK(t, err)
		if response.StatusCode != http.StatusOK {
			return "failed"
		}
		series := fmt.Sprintf(`actionmesh_demand\{actionmesh_action=%q,actionmesh_kind=%q,actionmesh_state="waiting"\} (\d+)`, action, kind)
		if found := regexp.MustCompile(series).FindSubmatch(text); found != nil {
			return string(found[1])
		}
		return "none"
	}
}

func TestAScrapeFailsUntilThereIsABroker(t *testing.T) {
	t.Parallel()
	_, waiting := startScraped(t, proxy.FreeAddress())
	check.Equal(t, waiting("length", "live"), "failed")
}

func TestTheFirstScrapeHasTheLiveCallsAndAnIdleActionReadsZero(t *testing.T) {
	t.Parallel()
	_, url := process.Broker(t)
	call := length.Start(check.Context(t), caller(t, url, transport.Config{}), nil, mesh.WaitForWorker())
	p, waiting := startScraped(t, url)
	p.Await("is ready")
	check.Equal(t, waiting("length", "live"), "1")
	call.Cancel()
	check.Eventually(t, "the action reads 0", func() bool { return waiting("length", "live") == "0" })
}

func TestAScrapeIsRightOrFailsWhileAQueueElectsItsLeader(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 3, "")
	js, d := c.JetStream(), caller(t, c.URL(), transport.Config{})
	// With this many queues, some are led by another node than their stream is.
	leaders := map[string]string{}
	for n := range 8 {
		action := mesh.Define[none, none](fmt.Sprint("work", n))
		_, err := dispatcher.Submit(ctx, d, action, none{}, dispatcher.SubmitOptions{})
		check.OK(t, err)
		consumer, err := js.Consumer(ctx, "am_queue_main", action.Name())
		check.OK(t, err)
		leaders[consumer.CachedInfo().Cluster.Leader] = action.Name()
	}
	_, err := js.CreateConsumer(ctx, "am_queue_main", jetstream.ConsumerConfig{Durable: "~other", FilterSubject: "am.job.main.queue.~other.*"})
	check.OK(t, err)
	victim := c.Leader("am_queue_main")
	for node := range 3 {
		if leaders[fmt.Sprint("n", node)] != "" && node != c.Leader("am_queue_main") {
			victim = node
		}
	}
	action := leaders[fmt.Sprint("n", victim)]
	_, waiting := startScraped(t, c.Addrs[(victim+1)%3])
	check.Eventually(t, "the call shows", func() bool { return waiting(action, "durable") == "1" })
	check.Equal(t, waiting("", "durable"), "none")

	c.Nodes[victim].Kill()
	check.Eventually(t, "the queue has a leader again", func() bool {
		got := waiting(action, "durable")
		t.Log(got)
		check.True(t, got == "1" || got == "failed", "a scrape gave %s", got)
		return got == "1"
	})
}
