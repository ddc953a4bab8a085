//go:build unix

package chaos

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/dispatcher"
	"github.com/actionmesh/actionmesh/mesh"
)

// A chain is a resumable stream whose first link is random, and whose others are each a hash
// of all before them. So a gap, a repeat and a second beginning all break it.
type chainIn struct {
	Length int                 `json:"length"`
	Links  mesh.Writer[string] `json:"output"`
}

var chain = mesh.Define[chainIn, none]("chain", mesh.Resumable())

const chainLength, linkSize = 12, 16

func nextLink(links []string) string {
	digest := sha256.Sum256([]byte(strings.Join(links, "")))
	if len(links) == 0 {
		_, _ = rand.Read(digest[:])
	}
	return hex.EncodeToString(digest[:])[:linkSize]
}

func extend(ctx context.Context, in chainIn) (none, error) {
	var links []string
	for link, err := range in.Links.Delivered(ctx) {
		if err != nil {
			return none{}, err
		}
		links = append(links, link)
	}
	for len(links) < in.Length {
		link := nextLink(links)
		if err := in.Links.Put(ctx, link); err != nil {
			return none{}, err
		}
		links = append(links, link)
		time.Sleep(20 * time.Millisecond) // long enough for faults to land in it
	}
	return none{}, nil
}

// judgeChain allows a chain that has failed to be short, and nothing else.
func judgeChain(links []string, err error) outcome {
	o := outcome{err: err, wrong: len(links) > chainLength || err == nil && len(links) < chainLength}
	for n := 1; n < len(links); n++ {
		o.wrong = o.wrong || links[n] != nextLink(links[:n])
	}
	return o
}

func chainInto(links *[]string) chainIn {
	return chainIn{chainLength, mesh.Each(func(_ context.Context, link string) error {
		*links = append(*links, link)
		return nil
	})}
}

func (w *world) callChain(ctx context.Context, number int) outcome {
	var links []string
	_, err := chain.Invoke(ctx, w.dispatcher, chainInto(&links), append(steering(number), mesh.WaitForWorker())...)
	return judgeChain(links, err)
}

// submitChain reads again if the store was away for longer than a reader waits, which is no
// failure of the call. What it had read must stand.
func (w *world) submitChain(ctx context.Context, number int) (o outcome) {
	id, err := submit(ctx, w.dispatcher, chain, number, chainInto(new([]string)))
	if err != nil {
		return outcome{err: err}
	}
	defer func() { abandonIfFailed(ctx, w.dispatcher, id, o.err) }()
	for began, had := time.Now(), []string(nil); ; {
		var links []string
		_, err := dispatcher.Await(ctx, w.dispatcher, chain, id, chainInto(&links))
		o = judgeChain(links, err)
		o.wrong = o.wrong || len(had) > 0 && len(links) > 0 && had[0] != links[0] && !w.log.forgot(began)
		if o.wrong || mesh.CodeOf(err) != mesh.Unavailable || !strings.Contains(err.Error(), "does not answer") {
			return o
		}
		had = append(had, links...)
	}
}

// fetchChain calls through a gateway, for events or for a raw body.
func (w *world) fetchChain(ctx context.Context, gateway *member, number int) outcome {
	query, accept, read := "", "text/event-stream", readEvents
	if number / *plain % 2 == 0 {
		query, accept, read = "&download=output", "*/*", readDownload
	}
	if gateway.name != releasedGateway {
		query += "&wait"
	}
	url := fmt.Sprintf("http://%s/invoke/chain?arg.length=%d%s", gateway.address, chainLength, query)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return outcome{err: err}
	}
	request.Header.Set("Accept", accept)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return outcome{err: cut(err)}
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		text, _ := io.ReadAll(response.Body)
		return outcome{err: cut(string(text))}
	}
	return judgeChain(read(response.Body))
}

func cut(cause any) error { return mesh.Errorf(mesh.Unavailable, "at the gateway: %v", cause) }

func readDownload(body io.Reader) (links []string, _ error) {
	text, err := io.ReadAll(body)
	for link := range slices.Chunk(text, linkSize) {
		if len(link) == linkSize || err == nil {
			links = append(links, string(link))
		}
	}
	if err != nil {
		return links, cut(err)
	}
	return links, nil
}

func readEvents(body io.Reader) (links []string, _ error) {
	for lines := bufio.NewScanner(body); lines.Scan(); {
		var event struct {
			Type, Kind string
			Payload    struct{ Value string }
		}
		switch err := json.Unmarshal([]byte(strings.TrimPrefix(lines.Text(), "data: ")), &event); {
		case err != nil: // a blank line, a comment, or half a line before a cut
		case event.Kind == "value":
			links = append(links, event.Payload.Value)
		case event.Type == "result":
			return links, nil
		case event.Type == "error":
			return links, cut(lines.Text())
		}
	}
	return links, cut("the events have stopped")
}
