package mcpclient

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"

	"github.com/actionmesh/actionmesh/internal/limit"
)

var errTooLarge = fmt.Errorf("the answer is over the limit of %d MiB", limit.Value>>20)

// boundedAnswers limits the bodies that the SDK reads whole, which are all but a successful
// stream of events. Of those, it limits each event itself.
type boundedAnswers struct{ http.RoundTripper }

func (b boundedAnswers) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := b.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")) // a malformed one is no stream
	if mediaType != "text/event-stream" || response.StatusCode != http.StatusOK {
		response.Body = boundedBody{http.MaxBytesReader(nil, response.Body, limit.Value)}
	}
	return response, nil
}

// A boundedBody rewords the error of [http.MaxBytesReader], which speaks of a request.
type boundedBody struct{ io.ReadCloser }

func (b boundedBody) Read(into []byte) (int, error) {
	count, err := b.ReadCloser.Read(into)
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		err = errTooLarge
	}
	return count, err
}
