package api

import (
	"time"

	"github.com/silt/silt/gateway/internal/meter"
)

// A Request is what a handler knows about a request, apart from its body.
type Request struct {
	Conn     *Conn
	Permit   Permit
	ClientID string
	Arrived  time.Time // When the whole frame had been read.
	Size     int       // Of the frame, in bytes.
	// Release gives a Produce's frame back for reuse. The batches point into the frame, so they must be copied first.
	Release func()
	// Parts is what the request did in each topic. The handlers that move records fill it in, and the transport counts it.
	Parts []meter.Part
}

// A Conn is what handlers know about a client's connection, and what they remember from one of its requests to the next.
// It has no lock. Its fields change only while a Produce is begun or another request is served, and those never overlap.
type Conn struct {
	Listener int // The index of the listener that accepted the connection.
	Opened   time.Time
	Gone     func() bool // Reports whether the client has closed the connection.
	HangUp   func()      // Closes the connection, and cancels its requests.

	Software string // The name that the client gave in ApiVersions, if it gave one.
	// Records is what Produce and Fetch remember, or nil before the first of them. It is closed after the last answer.
	Records interface{ Close() }

	usedTopics map[[16]byte]bool // The ids of the topics that Postgres has confirmed for this connection.
	mute       mute
}
