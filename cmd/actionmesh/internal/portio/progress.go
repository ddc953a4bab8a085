package portio

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// largeBytes is how much input gets a progress bar.
const largeBytes = 16 << 20

// progress shows how much of the input files has been read.
type progress struct {
	total int64

	mu  sync.Mutex // keeps the bar out of other text
	bar *progressbar.ProgressBar
}

// IsTerminal reports whether a person reads w.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (p *progress) track(file io.Reader, size int64) io.Reader {
	p.total += size
	return io.TeeReader(file, p)
}

func (p *progress) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Add(len(data)) // fails for a file that grows
	}
	return len(data), nil
}

func (p *progress) start(w io.Writer) {
	if p.total >= largeBytes && IsTerminal(w) {
		p.bar = progressbar.NewOptions64(p.total, progressbar.OptionSetWriter(w), progressbar.OptionSetDescription("sending"),
			progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
	}
}

// above writes lines to w in place of the bar, which comes back with a later read.
type above struct {
	*progress
	w io.Writer
}

func (a above) Write(lines []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bar != nil {
		_ = a.bar.Clear()
	}
	return a.w.Write(lines)
}

// stop removes the bar for good.
func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Finish()
		p.bar = nil
	}
}

// yieldTo stops the bar if w is a terminal, where it would erase an unfinished line.
func (p *progress) yieldTo(w io.Writer) {
	p.mu.Lock()
	shown := p.bar != nil
	p.mu.Unlock()
	if shown && IsTerminal(w) {
		p.stop()
	}
}
