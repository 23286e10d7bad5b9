package child

import (
	"strings"
	"sync"
)

const (
	keptOutputBytes = 4 << 20 // At twice this size, all but the newest keptOutputBytes are dropped.
	quotedLines     = 30      // How much of the output an error quotes.
)

// output collects what a process writes, and wakes those who wait for more.
type output struct {
	mu    sync.Mutex
	text  strings.Builder
	grown chan struct{}
}

func newOutput() *output { return &output{grown: make(chan struct{})} }

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if old := o.text.String(); len(old) > 2*keptOutputBytes {
		o.text.Reset()
		o.text.WriteString(old[len(old)-keptOutputBytes:])
	}
	close(o.grown)
	o.grown = make(chan struct{})
	return o.text.Write(p)
}

// snapshot returns the text so far, and a channel that is closed when there is more.
func (o *output) snapshot() (text string, grown <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String(), o.grown
}

func lastLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-quotedLines):], "\n")
}
