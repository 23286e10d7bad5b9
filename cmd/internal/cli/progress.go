package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A Progress shows one bar at a time, and only if standard error is a terminal. The zero Progress is ready to use.
type Progress struct {
	HiddenUntil time.Time // Nothing is drawn before this, so that work that turns out to be quick shows no bar.

	bar    *progressbar.ProgressBar
	left   int64 // Negative if the total is unknown.
	untold int64 // How far the work has come while the bar was hidden.
	drawn  bool
}

// Begin replaces the bar with an empty one. A negative total is unknown.
func (p *Progress) Begin(stage string, total int64) {
	p.End()
	if total == 0 || !term.IsTerminal(int(os.Stderr.Fd())) {
		return
	}
	p.left, p.untold, p.drawn = total, 0, !time.Now().Before(p.HiddenUntil)
	p.bar = progressbar.NewOptions64(total, progressbar.OptionSetDescription(stage), progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetRenderBlankState(p.drawn), progressbar.OptionSetSpinnerChangeInterval(0))
}

// Advance moves the bar on, but not past its total: a live cluster can grow after the total was counted.
func (p *Progress) Advance(n int64) {
	if p.bar == nil {
		return
	}
	if p.left >= 0 {
		n = min(n, p.left)
		p.left -= n
	}
	p.untold += n
	if time.Now().Before(p.HiddenUntil) {
		return
	}
	_ = p.bar.Add64(p.untold) // A bar that cannot be drawn is no reason to stop.
	p.untold, p.drawn = 0, true
}

// Clear makes room for a line of output. A later Advance draws the bar again.
func (p *Progress) Clear() {
	if p.drawn {
		_ = p.bar.Clear()
		p.drawn = false
	}
}

// End removes the bar.
func (p *Progress) End() {
	p.Clear()
	p.bar = nil
}
