//go:build unix

package faults

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/nats-io/nats.go"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/internal/backstage/connection"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/internal/testkit/process"
	"github.com/actionmesh/actionmesh/mesh"
	"github.com/actionmesh/actionmesh/transport"
)

var (
	length      = mesh.Define[[]byte, int]("length")
	serveLength = length.Bind(func(_ context.Context, data []byte) (int, error) { return len(data), nil })
)

// limited starts a broker whose one account has JetStream limits.
func limited(t *testing.T, server, account string) (url string) {
	path := filepath.Join(t.TempDir(), "limited.conf")
	config := "jetstream {limits {" + server + "}}\nno_auth_user: u\naccounts {A {users: [{user: u}], jetstream {" + account + "}}}"
	check.OK(t, os.WriteFile(path, []byte(config), 0o600))
	_, url = process.Broker(t, "--config", path)
	return url
}

func TestTheMeshFitsTheLimitsOfAnAccount(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		server, account string
		cfg             transport.Config
	}{
		"consumers":      {account: "max_consumers: 50"},
		"stream size":    {account: "mem_max_stream_bytes: 100MB, disk_max_stream_bytes: 100MB"},
		"required sizes": {account: "max_bytes_required: true", cfg: transport.Config{JobBytes: 16 << 20}},
		"pulls":          {server: "max_request_batch: 2, max_ack_pending: 100"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, url, data := check.Context(t), limited(t, c.server, c.account), make([]byte, 3<<20)
			serve(t, url, c.cfg, serveLength)
			d := caller(t, url, c.cfg)
			size, err := length.Invoke(ctx, d, data)
			check.OK(t, err)
			check.Equal(t, size, len(data))
			for range 3 {
				id, err := dispatcher.Submit(ctx, d, length, data, dispatcher.SubmitOptions{})
				check.OK(t, err)
				_, err = dispatcher.Await(ctx, d, length, id, nil)
				check.OK(t, err)
			}
			calls, err := d.List(ctx, dispatcher.ListFilter{})
			check.OK(t, err)
			check.Equal(t, len(calls), 3)
			check.OK(t, connect(t, url, c.cfg).Objects().Put(ctx, "b", "a", strings.NewReader("a")))
		})
	}
}

func TestALimitThatCannotBeMetNamesTheSetting(t *testing.T) {
	t.Parallel()
	ctx, url := check.Context(t), limited(t, "", "max_bytes_required: true, max_mem: 0, max_file: 1GB")
	_, err := transport.Connect(ctx, url, transport.Config{})
	check.Fails(t, err, mesh.ResourceExhausted, "--file-storage")
	_, err = dispatcher.Submit(ctx, caller(t, url, transport.Config{FileStorage: true}), length, []byte("a"), dispatcher.SubmitOptions{})
	check.Fails(t, err, mesh.FailedPrecondition, "--job-bytes")
}

func TestAStoreWithoutDirectReadsCanBeRead(t *testing.T) {
	t.Parallel()
	ctx, c := check.Context(t), process.StartCluster(t, 1, "")
	d, js := caller(t, c.URL(), transport.Config{}), c.JetStream()
	id, err := dispatcher.Submit(ctx, d, length, make([]byte, 1<<20), dispatcher.SubmitOptions{})
	check.OK(t, err)
	stream, err := js.Stream(ctx, "am_job_main")
	check.OK(t, err)
	cfg := stream.CachedInfo().Config
	cfg.AllowDirect = false
	_, err = js.UpdateStream(ctx, cfg)
	check.OK(t, err)
	serve(t, c.URL(), transport.Config{}, serveLength)
	size, err := dispatcher.Await(ctx, d, length, id, nil)
	check.OK(t, err)
	check.Equal(t, size, 1<<20)
}

func TestAConnThatTheBrokerShutsOutSaysWhy(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "token.conf")
	var url string
	var brokers []*process.Process
	for _, token := range []string{"old", "new"} {
		check.OK(t, os.WriteFile(path, []byte("jetstream {}\nauthorization {token: "+token+"}"), 0o600))
		b, address := process.Broker(t, "--config", path)
		brokers, url = append(brokers, b), url+","+address
	}
	conn := connect(t, url[1:], transport.Config{Options: []nats.Option{nats.Token("old"), nats.DontRandomize()}})
	brokers[0].Kill()
	check.Receive(t, conn.Done())
	check.Fails(t, conn.Err(), mesh.Unavailable, "Authorization Violation")
}

func TestASharedConnectionLetsGoOfAClosedConn(t *testing.T) {
	t.Parallel()
	_, url := process.Broker(t)
	nc, err := nats.Connect(url)
	check.OK(t, err)
	defer nc.Close()
	conn, err := transport.New(t.Context(), nc, transport.Config{})
	check.OK(t, err)
	closed := weak.Make(connection.Peer(conn))
	check.OK(t, conn.Close())
	check.Eventually(t, "the peer is collected", func() bool {
		runtime.GC()
		return closed.Value() == nil
	})
}

func TestTheHistoryLeavesASmallAccountToItsCalls(t *testing.T) {
	t.Parallel()
	for _, account := range []string{"max_streams: 3", "max_file: 2MB"} {
		ctx, url := check.Context(t), limited(t, "", account)
		serve(t, url, transport.Config{}, serveLength)
		conn := connect(t, url, transport.Config{})
		check.Fails(t, connection.History(conn).Check(ctx), mesh.ResourceExhausted, "history")
		d := caller(t, url, transport.Config{})
		id, err := dispatcher.Submit(ctx, d, length, make([]byte, 1<<10), dispatcher.SubmitOptions{})
		check.OK(t, err)
		_, err = dispatcher.Await(ctx, d, length, id, nil)
		check.OK(t, err)
	}
}
