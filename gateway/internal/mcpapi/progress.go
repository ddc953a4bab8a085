package mcpapi

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/actionmesh/actionmesh/gateway/internal/door"
)

// progressStep keeps progress rising, as MCP demands, through a mere message.
const progressStep = 0.001

// A progress notifies a client that has asked for it. It also speaks up when a
// call is quiet, since clients restart their timeout only at a notification.
type progress struct {
	mu sync.Mutex
	// notify is nil if the client has not asked, and after stop.
	notify      func(*mcp.ProgressNotificationParams)
	quiet       *time.Timer
	notified    bool
	done, total float64
}

func newProgress(ctx context.Context, request *mcp.CallToolRequest) *progress {
	token := request.Params.GetProgressToken()
	if token == nil {
		return &progress{}
	}
	return startProgress(func(params *mcp.ProgressNotificationParams) {
		params.ProgressToken = token
		_ = request.Session.NotifyProgress(ctx, params) // a client that has left ends ctx
	})
}

func startProgress(notify func(*mcp.ProgressNotificationParams)) *progress {
	p := &progress{notify: notify}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.quiet = time.AfterFunc(door.QuietTime, func() { p.say("") })
	return p
}

func (p *progress) report(done, total float64, message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.total = total
	p.send(done, message)
}

func (p *progress) say(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.send(0, message)
}

// send needs mu.
func (p *progress) send(done float64, message string) {
	if p.notify == nil {
		return
	}
	if p.notified && done <= p.done {
		done = max(p.done+progressStep, math.Nextafter(p.done, math.MaxFloat64))
	}
	p.notified, p.done = true, done
	p.notify(&mcp.ProgressNotificationParams{Progress: done, Total: p.total, Message: message})
	p.quiet.Reset(door.QuietTime)
}

func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.notify != nil {
		p.notify = nil
		p.quiet.Stop()
	}
}
