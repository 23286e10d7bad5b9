// Package netfault is a loopback TCP proxy that breaks connections in the ways that networks do.
package netfault

import (
	"net"
	"sync"
	"testing"
)

// An Action says what the proxy does with the bytes of one read.
type Action int

const (
	// Forward delivers the bytes.
	Forward Action = iota

	// ForwardThenCut delivers the bytes and drops the client, which hears nothing more: a lost reply.
	// The server reads what was sent to it, then the end of the stream.
	ForwardThenCut

	// DropAndCut closes both sides without delivering the bytes: a lost request.
	DropAndCut

	// HalveAndCut delivers half of the bytes, and closes both sides: a short read.
	HalveAndCut

	// Hold delivers nothing on this connection, in either direction, until Release: a request still
	// in flight. The server's side stays open meanwhile, even if the client gives up.
	Hold

	// HoldOneWay is Hold for this direction alone.
	HoldOneWay
)

type condition int

const (
	healthy condition = iota
	stalled
	cut
)

// A Proxy forwards connections to one target.
type Proxy struct {
	listener net.Listener
	running  sync.WaitGroup

	mu        sync.Mutex
	changed   *sync.Cond // Broadcast whenever a waiting link may be able to go on.
	target    string
	condition condition
	decide    func(toServer bool, data []byte) Action
	releases  int // How often Release has been called.
	links     map[*link]struct{}
}

// New starts a healthy proxy to targetAddr, which stops when the test ends.
func New(tb testing.TB, targetAddr string) *Proxy {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	p := &Proxy{target: targetAddr, listener: listener, links: map[*link]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	p.running.Go(p.accept)
	tb.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
		p.running.Wait()
	})
	return p
}

// Addr returns the HOST:PORT for clients to dial.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Retarget sends new connections elsewhere. With "" they are closed, as by a server that is not there.
func (p *Proxy) Retarget(targetAddr string) { p.update(func() { p.target = targetAddr }) }

// Cut closes every connection, held ones too, and until Heal closes new ones as they arrive.
// The port stays bound, so that no other test can take it.
func (p *Proxy) Cut() {
	p.update(func() {
		p.condition = cut
		for l := range p.links {
			l.close()
		}
	})
}

// Stall accepts connections but forwards nothing until Heal. No bytes are lost.
func (p *Proxy) Stall() { p.update(func() { p.condition = stalled }) }

// Heal ends a Cut or a Stall.
func (p *Proxy) Heal() { p.update(func() { p.condition = healthy }) }

// Intercept has the proxy call decide for every read from now on; nil forwards everything again. Calls are
// concurrent, and must not keep data. On loopback, a small write arrives as one read.
func (p *Proxy) Intercept(decide func(toServer bool, data []byte) Action) {
	p.update(func() { p.decide = decide })
}

// Release delivers all held bytes, and lets their connections go on.
func (p *Proxy) Release() { p.update(func() { p.releases++ }) }

func (p *Proxy) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()

	l := &link{proxy: p, client: client.(*net.TCPConn), server: server.(*net.TCPConn)}
	p.update(func() {
		p.links[l] = struct{}{}
		if p.condition == cut {
			l.close()
		}
	})
	l.run()
	p.update(func() { delete(p.links, l) })
}
