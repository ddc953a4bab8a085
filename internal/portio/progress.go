package portio

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// largeBytes is how much input gets a progress bar.
const largeBytes = 16 << 20

// progress shows how much of the input files has been read.
type progress struct {
	total int64
	bar   *progressbar.ProgressBar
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

// clear makes room for a line. The bar comes back with the next read.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

func (p *progress) stop() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
