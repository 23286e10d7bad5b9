package operator

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A progress shows one bar at a time, and only if standard error is a terminal.
type progress struct {
	bar  *progressbar.ProgressBar
	left int64 // Negative if the total is unknown.
}

func (p *progress) Begin(stage string, total int64) {
	p.end()
	if total == 0 || !term.IsTerminal(int(os.Stderr.Fd())) {
		return
	}
	p.left = total
	p.bar = progressbar.NewOptions64(total, progressbar.OptionSetDescription(stage), progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetRenderBlankState(true), progressbar.OptionSetSpinnerChangeInterval(0))
}

// Advance moves the bar on, but not past its total: a live cluster can grow after the total was counted.
func (p *progress) Advance(n int64) {
	if p.bar == nil {
		return
	}
	if p.left >= 0 {
		n = min(n, p.left)
		p.left -= n
	}
	_ = p.bar.Add64(n) // A bar that cannot be drawn is no reason to stop.
}

// clear makes room for a line of output. The next Advance draws the bar again.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

func (p *progress) end() {
	p.clear()
	p.bar = nil
}
