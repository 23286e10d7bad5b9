// Package meter counts a gateway's traffic by topic and by client, and adds up that of all gateways when it is asked to. It keeps
// its counts only in memory, and does nothing between requests.
package meter

import (
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/silt/silt/internal/traffic"
)

const (
	// These bound the tables. A pair is one client in one topic.
	maxTopics, maxClients, maxPairs = 12_000, 4_000, 8_000
	// maxName is how many bytes of a principal or a client id tell clients apart.
	maxName = 256
)

// A Meter counts the requests that one gateway has served.
type Meter struct {
	began time.Time

	mu                     sync.Mutex
	requests               uint64 // How many have been counted.
	topics, clients, pairs table
}

// New returns the meter of a gateway that began to serve at the given time.
func New(began time.Time) *Meter {
	return &Meter{began: began, topics: newTable(maxTopics), clients: newTable(maxClients), pairs: newTable(maxPairs)}
}

// A Request is one that has been served.
type Request struct {
	Principal, ClientID string
	API                 traffic.API
	Parts               []Part
	Failed              bool // Its response has an error code.
}

// A Part is what a request did in a topic. A request may have several for one topic, and still counts there as one request.
type Part struct {
	Topic          string // Empty if there is no such topic.
	Bytes, Records int64
	Failed         bool
}

// Count adds a request to its client and its topics.
func (m *Meter) Count(now time.Time, r Request) {
	client := traffic.Names{Principal: shorten(r.Principal), ClientID: shorten(r.ClientID)}
	whole := Part{Failed: r.Failed}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests++
	at := stamp{period: m.periodAt(now), request: m.requests, api: r.API}
	for _, p := range r.Parts {
		whole = Part{Bytes: whole.Bytes + p.Bytes, Records: whole.Records + p.Records, Failed: whole.Failed || p.Failed}
		if p.Topic != "" {
			pair := client
			pair.Topic = p.Topic
			m.topics.add(traffic.Names{Topic: p.Topic}, at, p)
			m.pairs.add(pair, at, p)
		}
	}
	m.clients.add(client, at, whole)
}

func (m *Meter) periodAt(now time.Time) int64 { return int64(now.Sub(m.began) / periodLength) }

// shorten bounds a name, and makes it the UTF-8 that JSON and the labels of metrics need.
func shorten(name string) string {
	switch {
	case len(name) > maxName:
		return strings.ToValidUTF8(name[:maxName], "") + "…"
	case !utf8.ValidString(name):
		return strings.ToValidUTF8(name, "\ufffd")
	}
	return name
}
