package gateway_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/actionmesh/actionmesh/gateway"
	"github.com/actionmesh/actionmesh/internal/testkit/check"
	"github.com/actionmesh/actionmesh/mesh"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// dial sends the text of a request, which need not be complete.
func (s *site) dial(request string) *net.TCPConn {
	s.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	check.OK(s.t, err)
	context.AfterFunc(check.Context(s.t), func() { _ = conn.Close() })
	_, err = io.WriteString(conn, request)
	check.OK(s.t, err)
	return conn.(*net.TCPConn)
}

func answerOn(t *testing.T, conn net.Conn) answer {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check.OK(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check.OK(t, err)
	return answer{t, response.StatusCode, response.Header, string(body)}
}

func TestRawBodiesPassTheLimitsOfJSON(t *testing.T) {
	s, data := open(t, gateway.Config{MaxBody: 1000, MaxResult: 1000}), noise(12<<20)
	s.upload("POST /invoke/sha256?upload=data", bytes.NewReader(data)).is(200, fmt.Sprintf("%x", sha256.Sum256(data)))
	echoed := s.with("Content-Type", "audio/wav").upload("POST /invoke/echo?upload=input&download=output", bytes.NewReader(data)).is(200)
	check.True(t, echoed.body == string(data), "%d bytes came back changed", len(echoed.body))
	check.Equal(t, echoed.header.Get("Content-Type"), "audio/wav")
}

func TestRawBodiesFollowTheirPortsType(t *testing.T) {
	s := open(t, gateway.Config{MaxBody: 1000})
	s.do("POST /invoke/wordcount?upload=lines", "a b\r\nc").is(200, `{"lines":2,"words":3}`)
	s.do("POST /invoke/wordcount?upload=lines", "a\n\xff").is(400, "line 2", "UTF-8")
	s.do("POST /invoke/upper?upload=text", strings.Repeat("a", 1001)).is(413, "1000 bytes")
	s.do("POST /invoke/tick?upload=count", "many").is(400, `input "count"`)
	s.do("POST /invoke/echo?upload=input&download=output", "").is(204)
	text := s.do("POST /invoke/upper?upload=text&download=result", "<b>\n").is(200)
	check.Equal(t, []string{text.body, text.header.Get("Content-Type"), text.header.Get("Content-Security-Policy")}, []string{"<B>\n", "text/plain; charset=utf-8", "sandbox"})
	ticks := s.do("POST /invoke/tick?upload=count&arg.every=0s&download=ticks", "3").is(200)
	check.Equal(t, []string{ticks.body, ticks.header.Get("Content-Type")}, []string{"1\n2\n3\n", "application/x-ndjson"})
}

func TestAnAnswerStreamsWhileItsUploadDoes(t *testing.T) {
	s := open(t, gateway.Config{})
	overHTTP2 := httptest.NewUnstartedServer(s.gateway)
	overHTTP2.EnableHTTP2 = true
	overHTTP2.StartTLS()
	for _, s := range []*site{s, s.behind(overHTTP2)} {
		from, to := io.Pipe()
		go to.Write([]byte("ping")) //nolint:errcheck // the answer shows it
		_, _, body := s.begin("POST /invoke/echo?upload=input&download=output", from)
		first := make([]byte, 4)
		_, err := io.ReadFull(body, first)
		check.OK(t, err)
		_, _ = to.Write([]byte("pong"))
		check.OK(t, to.Close())
		rest, err := io.ReadAll(body)
		check.OK(t, err)
		check.Equal(t, string(first)+string(rest), "pingpong")
	}
}

func TestACutUploadFailsItsCall(t *testing.T) {
	s := open(t, gateway.Config{})
	for _, route := range []string{"/invoke/sha256?upload=data", "/submit/sha256?upload=data", "/invoke/wordcount?upload=lines", "/invoke/upper?upload=text"} {
		for _, framing := range []string{"Content-Length: 100\r\n\r\nabc", "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n"} {
			conn := s.dial("POST " + route + " HTTP/1.1\r\nHost: localhost\r\n" + framing)
			check.OK(t, conn.CloseWrite())
			a := answerOn(t, conn)
			check.True(t, a.status == 400 || a.status == 499, "%s answers a cut body with %d: %s", route, a.status, a.body)
		}
	}
	check.Equal(t, s.do("GET /calls", "").body, `{"calls":[]}`+"\n")
}

func TestACallThatEndsEarlyAnswersAnUnfinishedUpload(t *testing.T) {
	type in struct {
		Data mesh.Reader[[]byte] `json:"data"`
	}
	s := open(t, gateway.Config{}, mesh.Func("picky", func(context.Context, in) (none, error) {
		return none{}, mesh.Errorf(mesh.FailedPrecondition, "not today")
	}))
	conn := s.dial("POST /invoke/picky?upload=data HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\nabc")
	answerOn(t, conn).is(400, "not today")
}

func TestACutDownloadNeverLooksComplete(t *testing.T) {
	s := open(t, gateway.Config{}, breaks)
	for _, route := range []string{"POST /invoke/breaks?download=lines", "GET /calls/" + s.submit("breaks", "{}") + "/result?download=lines"} {
		_, _, body := s.begin(route, nil)
		text, err := io.ReadAll(body)
		check.Equal(t, string(text), "first")
		check.Equal(t, err, io.ErrUnexpectedEOF)
	}
	s.invoke("tick?download=ticks", `{"count":1,"every":"never"}`).is(400, `"every"`) // before the first byte
	answerOn(t, s.dial("POST /invoke/breaks?download=lines HTTP/1.0\r\nHost: localhost\r\n\r\n")).is(505, "HTTP/1.1")
}

func TestAKeyKnowsAnUploadHoweverItIsDivided(t *testing.T) {
	s, data := open(t, gateway.Config{}).with("Idempotency-Key", "once"), noise(2000)
	const route = "POST /submit/echo?upload=input"
	id := s.upload(route, bytes.NewReader(data)).is(202).header.Get("Actionmesh-Call-Id")
	s.upload(route, iotest.OneByteReader(bytes.NewReader(data))).is(202, id)
	s.upload(route, bytes.NewReader(data[1:])).is(409, "ALREADY_EXISTS")
	check.True(t, s.do("GET /calls/"+id+"/result?download=output", "").is(200).body == string(data), "the stored bytes differ")
	s.do("GET /calls/"+id+"/result?download=other", "").is(400, `no output "other"`)
}
