package netfault

import (
	"net"
	"sync"
)

const readBytes = 64 << 10

// A link is one client's connection and its counterpart to the server.
type link struct {
	proxy          *Proxy
	client, server *net.TCPConn

	// Guarded by proxy.mu.
	heldUntil int  // Nothing moves until proxy.releases reaches this.
	severed   bool // Whatever is read from now on is discarded.
}

func (l *link) run() {
	var pumps sync.WaitGroup
	pumps.Go(func() { l.pump(l.client, l.server) })
	pumps.Go(func() { l.pump(l.server, l.client) })
	pumps.Wait()
}

// pump reads to the end even when nothing can be delivered: closing a socket with
// unread bytes resets it, and the server could lose a request that it had yet to read.
func (l *link) pump(from, to *net.TCPConn) {
	buffer := make([]byte, readBytes)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			l.awaitPassage() // The end of the stream is held and stalled like its bytes.
			_ = to.CloseWrite()
			return
		}
		if l.awaitPassage() {
			l.deliver(to, buffer[:n])
		}
	}
}

// deliver asks the proxy what to do with data, and does it. It ignores a failed write, because
// the pump in the other direction sees the same failure when it reads.
func (l *link) deliver(to *net.TCPConn, data []byte) {
	p := l.proxy
	p.mu.Lock()
	// Read the count before calling decide. The test may call Release as soon as decide has run, and that Release must count.
	decide, nextRelease := p.decide, p.releases+1
	p.mu.Unlock()

	action := Forward
	if decide != nil {
		action = decide(to == l.server, data)
	}
	switch action {
	case Forward:
		_, _ = to.Write(data)
	case ForwardThenCut:
		p.update(func() { l.severed = true })
		_, _ = to.Write(data)
		_ = l.client.Close()
	case DropAndCut:
		p.update(l.close)
	case HalveAndCut:
		_, _ = to.Write(data[:len(data)/2])
		p.update(l.close)
	case Hold:
		p.update(func() { l.heldUntil = nextRelease })
		if l.awaitPassage() {
			_, _ = to.Write(data)
		}
	case HoldOneWay:
		if l.awaitRelease(nextRelease) {
			_, _ = to.Write(data)
		}
	}
}

// awaitPassage waits out a stall or a hold, and reports whether the link still carries bytes.
func (l *link) awaitPassage() bool { return l.awaitRelease(0) }

// awaitRelease is awaitPassage, but also waits until Release has been called nth times.
func (l *link) awaitRelease(nth int) bool {
	p := l.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	for !l.severed && (p.condition == stalled || p.releases < max(nth, l.heldUntil)) {
		p.changed.Wait()
	}
	return !l.severed
}

// close closes both connections. The caller holds proxy.mu.
func (l *link) close() {
	l.severed = true
	_ = l.client.Close()
	_ = l.server.Close()
}
