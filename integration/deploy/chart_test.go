package deploy

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
)

const everything = "--values=testdata/everything.yaml"

func TestChartIsClean(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"--set=gateway.enabled=true", everything} {
		check.Contains(t, output(t, nil, "helm", "lint", "--strict", shipped("chart"), values), "0 chart(s) failed")
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	for value, cause := range map[string]string{
		"broker.replica=3":                       "replica",
		"pools.samples.slots=0":                  "slots",
		"broker.links.acceptLeaves=true":         "tlsSecret",
		"pools.samples.autoscaling.actions[0]=a": "prometheusURL",
		"pools.samples.autoscaling.actions[0]=a,monitoring.prometheusURL=http://p": "monitoring.serviceMonitor",
	} {
		p := process.Other(t, check.Program(t, "helm"), "template", "a", shipped("chart"), "--set", value)
		check.True(t, p.Begin().Exit() != 0, "%s is accepted", value)
		check.Contains(t, p.Err.String(), cause)
	}
}

func TestDefaultRelease(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	r := install(s, render(t, "a"), nil)
	s.run(r.brokers...)
	s.run(r.peers...)
	r.user(s).callsLive(t)
	r.user(s).callsDurably(t)
	check.Contains(t, r.user(s).does(t, "doctor"), "am_port_a, replicas: 3")
	check.Contains(t, user{"-s", s.address("a-actionmesh-nats", "4222")}.cannot(t, "list"), "UNAUTHENTICATED")
	_, key, _ := strings.Cut(r.data["a-actionmesh-gateway"]["ACTIONMESH_API_KEYS"], "key: ")
	callsThroughGateway(t, s.address("a-actionmesh-gateway", "8080"), key)
}

// small leaves a release with discovery and one worker.
const small = "--set=gateway.enabled=false,discovery.replicas=1,workerDefaults.replicas=1"

func TestAPasswordMayHoldAnyCharacter(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	secrets := map[string]map[string]string{"nats": {"NATS_USER": "mesh", "NATS_PASSWORD": `a/b@c:d#e%f"g\h $i`}}
	r := install(s, render(t, "a", small, "--set=nats.secret=nats"), secrets)
	s.run(r.brokers...)
	s.run(r.peers...)
	check.Contains(t, r.user(s).does(t, "doctor"), "am_port_a, replicas: 3")
}

func TestAURLThatDoesNotParseIsNotPrintedWithItsPassword(t *testing.T) {
	t.Parallel()
	config := write(t, "nats.conf", `leafnodes {remotes: [{url: "tls://mesh:se/cr@et@hub:7422"}]}`)
	for _, printed := range []string{
		user{}.cannot(t, "broker", "--config", config),
		user{"-s", "nats://mesh:se/cr@et@127.0.0.1:1"}.cannot(t, "list"),
	} {
		check.Contains(t, printed, "percent-encoded")
		check.True(t, !strings.Contains(printed, "se/") && !strings.Contains(printed, ":se"), "the password is in %s", printed)
	}
}

func TestAPythonPool(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	r := install(s, render(t, "a", small, "--set=broker.replicas=1,pools.samples=null", "--values", shipped("deploy/python/values.yaml")), nil)
	s.run(r.brokers...)
	s.run(r.peers...)
	r.user(s).callsPython(t)
}

func TestAGatewayThatIsLeavingStillTakesConnections(t *testing.T) {
	t.Parallel()
	check.Contains(t, render(t, "a", "--kube-version=1.30.0"), "sleep: {seconds: 5}", "terminationGracePeriodSeconds: 35")
	check.Contains(t, render(t, "a", "--kube-version=1.29.0"), "[/actionmesh, call, --embedded, sleep, duration=5s]")
	user{}.does(t, "call", "--embedded", "sleep", "duration=1ms")
}

func TestLongNamesFitKEDA(t *testing.T) {
	t.Parallel()
	rendered := render(t, "production-inference", everything, "--set=pools.embeddings-large-gpu.autoscaling.actions[0]=embed")
	const name = "production-inference-actionmesh-pool-embeddings-large-gpu"
	check.Contains(t, rendered, "horizontalPodAutoscalerConfig: {name: "+name+"}")
	check.Equal(t, strings.Count(rendered, "horizontalPodAutoscalerConfig"), 1)
}

func TestAPoolCanTakeDirectLinks(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	r := install(s, render(t, "a", small, "--set=broker.replicas=1,pools.samples.direct=0.0.0.0:7422"), nil)
	s.run(r.brokers...)
	s.run(r.peers...)
	listener, err := net.Dial("tcp", s.address("a-actionmesh-pool-samples", "7422"))
	check.OK(t, err)
	check.OK(t, listener.Close())
	r.user(s).callsLive(t)
}

func TestReleaseOnAnOutsideBroker(t *testing.T) {
	t.Parallel()
	s := newStage(t)
	s.hosts["outside"] = "outside"
	s.start(container{name: "outside", args: []string{"broker", "--listen", "0.0.0.0:4222"}})
	r := install(s, render(t, "a", small, "--set=nats.url=nats://outside:4222,mesh.namespace=prod"), nil)
	check.Equal(t, len(r.brokers), 0)
	s.run(r.peers...)
	r.user(s).with("--namespace", "prod").callsLive(t)
}

func TestLinkedReleases(t *testing.T) {
	t.Parallel()
	certificate, key := newCertificate(t)
	secrets := map[string]map[string]string{
		"links":    {"tls.crt": certificate, "tls.key": key, "ca.crt": certificate},
		"nats":     {"NATS_USER": "mesh", "NATS_PASSWORD": "shared"},
		"upstream": {"url": "tls://mesh:shared@a-actionmesh-links:7422"},
	}
	const gateways = `--set-json=broker.links.gateways=[{"name":"a","url":"tls://a-actionmesh-links:7222"},{"name":"b","url":"tls://b-actionmesh-links:7222"}]`
	for name, values := range map[string][2]string{
		"hub and leaf": {
			"--set=broker.replicas=1,broker.domain=hub,broker.links.acceptLeaves=true",
			"--set=broker.replicas=1,broker.domain=edge,broker.links.hubSecret=upstream,mesh.jobDomain=hub",
		},
		"super-cluster": {gateways, gateways},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const linked = "--set=nats.secret=nats,broker.links.tlsSecret=links"
			s := newStage(t)
			a := install(s, render(t, "a", small, linked, values[0]), secrets)
			b := install(s, render(t, "b", small, linked, values[1], "--set=pools.samples=null"), secrets)
			s.run(slices.Concat(a.brokers, b.brokers)...)
			s.run(slices.Concat(a.peers, b.peers)...)
			far := b.user(s)
			check.Eventually(t, "the worker of the other site is known", func() bool { return strings.Contains(far.does(t, "list"), "upper") })
			far.callsLive(t)
			check.Equal(t, a.user(s).does(t, "attach", far.callsDurably(t)), "KEPT")
		})
	}
}
