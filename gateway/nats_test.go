package gateway_test

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func (s *site) tryRequest(subject, body string) (*nats.Msg, error) {
	nc, err := nats.Connect(s.mesh.URL())
	if err != nil {
		return nil, err
	}
	defer nc.Close()
	header := nats.Header{}
	for name, values := range s.header {
		header[strings.ToLower(name)] = values
	}
	return nc.RequestMsgWithContext(check.Context(s.t), &nats.Msg{Subject: subject, Header: header, Data: []byte(body)})
}

// request asks as a plain NATS client. The status is the service's error code, or 200.
func (s *site) request(subject, body string) answer {
	s.t.Helper()
	reply, err := s.tryRequest(subject, body)
	check.OK(s.t, err)
	a := answer{s.t, http.StatusOK, http.Header(reply.Header), string(reply.Data)}
	if code := reply.Header.Get(micro.ErrorCodeHeader); code != "" {
		a.status, _ = strconv.Atoi(code)
	}
	return a
}

func TestAPlainNATSClientCallsTools(t *testing.T) {
	huge := strings.Repeat("é", 600_000)
	s := open(t, gateway.Config{}, search, breaks, seesHeaders, constant("hidden", "", mesh.InternalOnly()), constant("large", huge),
		mesh.Func("wordy", func(context.Context, none) (none, error) { return none{}, mesh.Errorf(mesh.Internal, "%s", huge) }))
	check.Equal(t, s.request("am.invoke.find", `{"arguments":{"query":"q"}}`).result(), `{"found":["q","10","filled"]}`)
	s.request("am.tools", "").is(200, `"name":"find"`, `"input_schema"`)
	s.request("am.invoke.upper", `{"arguments":{"txt":""}}`).is(400, `no input "txt"`)
	s.request("am.invoke.hidden", "").is(404, `no tool "hidden"`)
	s.request("am.invoke.large", "").is(507, "1048576 bytes")
	s.request("am.invoke.wordy", "").is(500, "éé...")
	check.Equal(t, s.request("am.invoke.breaks", "").is(500, `disk\r\nis`).header.Get(micro.ErrorHeader), "DATA_LOSS: the disk is gone")
	s.with("X-Tenant", "acme").request("am.invoke.headers", "").is(200, `"x-tenant":"acme"`, `"x-a11-deadline"`)
	s.with("Actionmesh-Timeout", "20ms").request("am.invoke.sleep", `{"arguments":{"duration":"1h"}}`).is(504)
	later := strconv.FormatInt(time.Now().Add(time.Hour).UnixMilli(), 10)
	headers := decode[map[string]string](t, s.with("X-A11-Deadline", later).request("am.invoke.headers", "").result())
	check.Equal(t, len(headers["x-a11-deadline"]), len(later))
	check.True(t, headers["x-a11-deadline"] > strconv.FormatInt(time.Now().Add(30*time.Minute).UnixMilli(), 10), "the default deadline won")
}

func TestANATSRequestWaitsBehindNoOther(t *testing.T) {
	g := newGate()
	s, answers := open(t, gateway.Config{}, g.bind()), make(chan answer, 1)
	go func() { answers <- s.request("am.invoke.gate", "") }()
	check.Receive(t, g.entered)
	s.request("am.invoke.upper", `{"arguments":{"text":"a"}}`).is(200, `"A"`)
	g.release <- none{}
	check.Receive(t, answers).is(200, "through")
}

func TestNoReplyGoesToASubjectOfTheMeshOrTheBroker(t *testing.T) {
	s := open(t, gateway.Config{})
	nc, err := nats.Connect(s.mesh.URL())
	check.OK(t, err)
	defer nc.Close()
	replies := make(chan *nats.Msg, 3)
	for _, to := range []string{"am.mine", "$MINE", "mine"} {
		_, err := nc.ChanSubscribe(to, replies)
		check.OK(t, err)
		check.OK(t, nc.PublishRequest("am.invoke.unknown", to, nil))
	}
	check.Equal(t, check.Receive(t, replies).Subject, "mine")
	check.OK(t, s.gateway.Drain(check.Context(t)))
	check.OK(t, nc.Flush())
	check.Equal(t, len(replies), 0)
}

func TestTheGatewayIsANATSServiceUntilItCloses(t *testing.T) {
	s := open(t, gateway.Config{})
	join(t, s.mesh, gateway.Config{DisableNATSRequests: true})
	connect(t, s.overStdio(gateway.MCPConfig{}), currentRevision)
	info := decode[micro.Info](t, s.request("$SRV.INFO", "").body)
	check.Equal(t, []string{info.Name, info.Endpoints[0].Subject, info.Endpoints[1].Subject}, []string{"actionmesh", "am.invoke.*", "am.tools"})
	check.OK(t, s.gateway.Close())
	check.Eventually(t, "nothing answers", func() bool {
		_, err := s.tryRequest("am.tools", "")
		return err == nats.ErrNoResponders
	})
}
