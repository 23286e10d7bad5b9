package netfault_test

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/silt/silt/internal/testkit/netfault"
)

func TestCutClosesOldAndNewConnectionsUntilHealed(t *testing.T) {
	proxy, connect := setUp(t)
	client, server := connect()
	proxy.Cut()
	client.wantEnd()
	server.wantEnd()
	client, _ = connect()
	client.wantEnd()

	proxy.Heal()
	client, server = connect()
	client.send("request")
	server.want("request")
	server.send("reply")
	client.want("reply")
}

func TestStallDelaysBytesUntilHealed(t *testing.T) {
	proxy, connect := setUp(t)
	proxy.Stall()
	client, server := connect()
	client.send("request")
	server.wantSilence()
	proxy.Heal()
	server.want("request")
}

func TestForwardThenCutLosesOnlyTheReply(t *testing.T) {
	proxy, connect := setUp(t)
	proxy.Intercept(onCommit(netfault.ForwardThenCut))
	client, server := connect()
	client.send("commit")
	server.want("commit")
	server.send("done")
	client.wantEnd()
	server.wantEnd()
}

func TestDropAndCutLosesTheRequest(t *testing.T) {
	proxy, connect := setUp(t)
	proxy.Intercept(onCommit(netfault.DropAndCut))
	client, server := connect()
	client.send("commit")
	server.wantEnd()
	client.wantEnd()
}

func TestHeldBytesOutliveTheirClient(t *testing.T) {
	proxy, connect := setUp(t)
	held := make(chan struct{})
	proxy.Intercept(func(toServer bool, data []byte) netfault.Action {
		action := onCommit(netfault.Hold)(toServer, data)
		if action == netfault.Hold {
			close(held)
		}
		return action
	})
	client, server := connect()
	client.send("commit")
	<-held
	server.wantSilence()
	server.send("notice")
	client.wantSilence()
	_ = client.Close()
	server.wantSilence()

	otherClient, otherServer := connect()
	otherClient.send("unaffected")
	otherServer.want("unaffected")

	proxy.Release()
	server.want("commit")
	server.wantEnd()
}

func onCommit(action netfault.Action) func(bool, []byte) netfault.Action {
	return func(toServer bool, data []byte) netfault.Action {
		if toServer && string(data) == "commit" {
			return action
		}
		return netfault.Forward
	}
}

// setUp returns a proxy, and a function that returns both ends of a new connection through it.
func setUp(t *testing.T) (*netfault.Proxy, func() (client, server end)) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	proxy := netfault.New(t, listener.Addr().String())
	adopt := func(conn net.Conn, err error) end {
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		return end{conn, t}
	}
	return proxy, func() (client, server end) {
		return adopt(net.Dial("tcp", proxy.Addr())), adopt(listener.Accept())
	}
}

type end struct {
	net.Conn
	t *testing.T
}

func (e end) send(text string) {
	e.t.Helper()
	if _, err := io.WriteString(e, text); err != nil {
		e.t.Fatal(err)
	}
}

func (e end) want(text string) {
	e.t.Helper()
	if got, err := e.read(10 * time.Second); got != text {
		e.t.Fatalf("read %q, %v; want %q", got, err, text)
	}
}

func (e end) wantEnd() {
	e.t.Helper()
	if got, err := e.read(10 * time.Second); !errors.Is(err, io.EOF) {
		e.t.Fatalf("read %q, %v; want the end of the stream", got, err)
	}
}

func (e end) wantSilence() {
	e.t.Helper()
	if got, err := e.read(50 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		e.t.Fatalf("read %q, %v; want silence", got, err)
	}
}

func (e end) read(timeout time.Duration) (string, error) {
	_ = e.SetReadDeadline(time.Now().Add(timeout))
	buffer := make([]byte, 100)
	n, err := e.Read(buffer)
	return string(buffer[:n]), err
}
