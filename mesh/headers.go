package mesh

import (
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/actionmesh/actionmesh/internal/naming"
	"github.com/actionmesh/actionmesh/internal/stdheader"
)

const (
	// inheritedPrefix begins the headers that nested calls inherit.
	inheritedPrefix = "x-a11-"
	// authRefHeader names a connection's state, so it means nothing further on.
	authRefHeader = "x-a11-auth-ref"
	// deadlineHeader becomes the context's deadline.
	deadlineHeader = stdheader.Deadline
)

// Header returns the value of a header, and whether it is set. Names are not
// case-sensitive, and values may hold any bytes.
func (a *Action) Header(name string) (string, bool) {
	name = strings.ToLower(name)
	if name == deadlineHeader {
		value, ok := a.Headers()[name]
		return value, ok
	}
	value, ok := a.currentHeaders()[name]
	return value, ok
}

// Headers returns a copy of the headers, with names in lower case.
func (a *Action) Headers() map[string]string {
	a.mu.Lock()
	defer a.mu.Unlock()
	headers := make(map[string]string, len(a.headers))
	maps.Copy(headers, a.headers)
	if a.registry != nil {
		if deadline, ok := a.ctx.Deadline(); ok {
			headers[deadlineHeader] = strconv.FormatInt(deadline.UnixMilli(), 10)
		}
	}
	return headers
}

// currentHeaders returns the map itself, which is never changed in place.
func (a *Action) currentHeaders() map[string]string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.headers
}

// SetHeader sets a header, before the action starts or in an interceptor. What
// a handler sets is seen by its nested calls, and not by its caller.
func (a *Action) SetHeader(name, value string) {
	a.editHeaders(func(headers map[string]string) { headers[strings.ToLower(name)] = value })
}

// RemoveHeader removes a header, as [Action.SetHeader] sets one.
func (a *Action) RemoveHeader(name string) {
	a.editHeaders(func(headers map[string]string) { delete(headers, strings.ToLower(name)) })
}

func (a *Action) editHeaders(edit func(map[string]string)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	headers := make(map[string]string, len(a.headers)+1)
	maps.Copy(headers, a.headers)
	edit(headers)
	a.headers = headers
}

// checkHeaders validates the headers and returns the call's own deadline, if
// it has one. The deadline header is taken out: contexts carry it from here.
func (a *Action) checkHeaders() (deadline time.Time, err error) {
	headers := a.currentHeaders()
	if len(headers) == 0 {
		return deadline, nil
	}
	if err := checkPairs("headers", headers); err != nil {
		return deadline, refusef(ResourceExhausted, "%s", ErrorOf(err).Message)
	}
	for name := range headers {
		if err := naming.Check("header", name); err != nil {
			return deadline, refusef(InvalidArgument, "%w", err)
		}
	}
	text, ok := headers[deadlineHeader]
	if !ok {
		return deadline, nil
	}
	a.RemoveHeader(deadlineHeader)
	if deadline, err = stdheader.ParseDeadline(text); err != nil {
		return deadline, refusef(InvalidArgument, "%w", err)
	}
	return deadline, nil
}

// applyHeaderDefaults completes the headers of the serving side.
func (a *Action) applyHeaderDefaults() error {
	for _, header := range a.schema.Headers {
		if _, ok := a.headers[header.Name]; ok || header.Name == deadlineHeader {
			continue
		}
		if header.Default != nil {
			a.SetHeader(header.Name, *header.Default)
		} else if header.Required {
			return refusef(InvalidArgument, "action %q requires the header %q", a.schema.Name, header.Name)
		}
	}
	return nil
}
