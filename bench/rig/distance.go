package rig

import (
	"bytes"
	"net"
	"time"
)

// startDistance starts a proxy to a TCP address, which adds roundTrip to every round trip and does not limit the rate.
// Its connections end with their peers, and it takes no new ones once it is closed.
func startDistance(target string, roundTrip time.Duration) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				client.Close()
				continue
			}
			// All of the delay is in one direction, so that only one timer can be late.
			go copyLate(server, client, 0)
			go copyLate(client, server, roundTrip)
		}
	}()
	return listener, nil
}

// copyLate writes whatever it reads a delay later, and closes to at the end.
func copyLate(to, from net.Conn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 1024)
	go func() {
		defer close(inFlight)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- packet{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	defer to.Close()
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // The other direction sees the same failure, and closes from.
	}
}
