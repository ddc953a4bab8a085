package connlimit

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/actionmesh/actionmesh/internal/limit"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serve returns what connects to a server and sends text. The server answers once it has a whole body.
func serve(t *testing.T, most int) (dial func(text string) net.Conn, entered <-chan struct{}) {
	signal := make(chan struct{}, 8)
	server := httptest.NewUnstartedServer(Busy(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		signal <- struct{}{}
		_, _ = io.Copy(io.Discard, r.Body)
	})))
	server.Listener = New(server.Listener, most)
	Configure(server.Config)
	server.Start()
	t.Cleanup(server.Close)
	deadline := time.Now().Add(check.Patience)
	return func(text string) net.Conn {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		check.OK(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		check.OK(t, conn.SetDeadline(deadline))
		_, _ = io.WriteString(conn, text) // it may have been closed
		return conn
	}, signal
}

const (
	whole       = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
	withoutBody = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n"
)

func isAnswered(t *testing.T, conn net.Conn) {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check.OK(t, err)
	check.OK(t, response.Body.Close())
	check.Equal(t, response.StatusCode, http.StatusOK)
}

func isClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := conn.Read(make([]byte, 1))
	check.True(t, err != nil && !errors.Is(err, os.ErrDeadlineExceeded), "the connection is open: %v", err)
}

func TestIdleConnectionsMakeRoomAndBusyOnesStay(t *testing.T) {
	for _, sent := range []string{"", "GET / HTTP/1.1\r\n"} {
		dial, entered := serve(t, 4)
		busy := dial(withoutBody)
		check.Receive(t, entered)
		oldest := dial(sent)
		for range 20 {
			dial(sent)
		}
		isAnswered(t, dial(whole))
		isClosed(t, oldest)
		_, err := io.WriteString(busy, "x")
		check.OK(t, err)
		isAnswered(t, busy)
	}
}

func TestAConnectionIsIdleAgainAfterItsRequest(t *testing.T) {
	dial, _ := serve(t, 1)
	first := dial(whole)
	isAnswered(t, first)
	isAnswered(t, dial(whole))
	isClosed(t, first)
}

func TestUnfinishedHeadersAreBoundedTogether(t *testing.T) {
	const size = 512 << 10
	dial, _ := serve(t, 1000)
	silent := dial("")
	unfinished := "GET / HTTP/1.1\r\nX: " + strings.Repeat("a", size)
	oldest := dial(unfinished)
	for range 2 * limit.GatewayHeaders / size {
		dial(unfinished)
	}
	isClosed(t, oldest)
	_, err := io.WriteString(silent, whole)
	check.OK(t, err)
	isAnswered(t, silent)
}
