package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/silt/silt/internal/progress"
	"github.com/silt/silt/internal/segment"
)

const (
	idleTimeout = time.Minute
	// maxIdleConnections is for each peer. Every waiting share fetch has a connection, and many of them can be answered at once.
	maxIdleConnections = 256
	// connectTimeout limits a dial or a handshake, which net/http continues after the call that began it has ended.
	connectTimeout = 5 * time.Second
	// silenceMemory is how long a peer that gave no answer is avoided. If the peer is dead, its lease has run out by then.
	silenceMemory = 5 * time.Second
)

// A Client calls other gateways. Every call needs a context with a deadline or a stall timeout. Calls report their progress
// to the context (see package progress).
type Client struct {
	transport atomic.Pointer[http.Transport]
	zone      string
	bytes     *prometheus.CounterVec

	mu     sync.Mutex
	silent map[string]time.Time // When each address last failed to answer.
}

// NewClient returns the client of a gateway in a zone. metrics may be nil.
func NewClient(config *tls.Config, zone string, metrics prometheus.Registerer) *Client {
	c := &Client{
		zone: zone, silent: map[string]time.Time{},
		bytes: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "silt_peer_bytes_total", Help: "Bytes of segments that this gateway sent to a peer's spool, or read from a peer.",
		}, []string{"call", "zone"}),
	}
	c.SetTLS(config)
	return c
}

// SetTLS makes later calls use new connections, with another configuration.
func (c *Client) SetTLS(config *tls.Config) {
	old := c.transport.Swap(&http.Transport{
		DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSClientConfig: config, TLSHandshakeTimeout: connectTimeout,
		MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: idleTimeout, DisableCompression: true, WriteBufferSize: 64 << 10,
	})
	if old != nil {
		old.CloseIdleConnections()
	}
}

// Close releases the connections.
func (c *Client) Close() { c.transport.Load().CloseIdleConnections() }

// A Peer is another gateway, and its spool if it has one.
type Peer struct {
	client        *Client
	address, zone string
	spool         segment.SpoolID
}

// At returns the peer at an address. It makes no connection.
func (c *Client) At(address, zone string, spool segment.SpoolID) Peer {
	return Peer{client: c, address: address, zone: zone, spool: spool}
}

// Silent reports whether a call to the peer has gone unanswered within the last silenceMemory.
func (p Peer) Silent() bool {
	p.client.mu.Lock()
	defer p.client.mu.Unlock()
	return time.Since(p.client.silent[p.address]) < silenceMemory
}

// Append implements Spool.
func (p Peer) Append(ctx context.Context, r segment.Range, body io.Reader) error {
	_, err := p.call(ctx, http.MethodPost, fmt.Sprintf("spools/%s/%s?position=%d", p.spool, r.Segment, r.Position), body, r.Length)
	if err == nil {
		p.count("append", r.Length)
	}
	return err
}

// Read implements Spool.
func (p Peer) Read(ctx context.Context, r segment.Range) ([]byte, error) {
	data, err := p.call(ctx, http.MethodGet, fmt.Sprintf("spools/%s/%s?position=%d&length=%d", p.spool, r.Segment, r.Position, r.Length), nil, 0)
	p.count("read", int64(len(data)))
	return data, err
}

// ID returns the id of the peer's spool.
func (p Peer) ID() segment.SpoolID { return p.spool }

// Live implements salvage.Copies.
func (Peer) Live() bool { return true }

// List returns the size of each copy in the peer's spool.
func (p Peer) List(ctx context.Context) (map[segment.ID]int64, error) {
	answer, err := p.call(ctx, http.MethodGet, fmt.Sprintf("spools/%s", p.spool), nil, 0)
	if err != nil {
		return nil, err
	}
	var named map[string]int64
	if err := json.Unmarshal(answer, &named); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	sizes := make(map[segment.ID]int64, len(named))
	for name, size := range named {
		id, ok := segment.ParseID(name)
		if !ok {
			return nil, fmt.Errorf("%w: %q is not a segment", ErrRefused, name)
		}
		sizes[id] = size
	}
	return sizes, nil
}

// Repair implements Spool.
func (p Peer) Repair(ctx context.Context, id segment.ID) error {
	_, err := p.call(ctx, http.MethodPost, fmt.Sprintf("spools/%s/%s/mend", p.spool, id), nil, 0)
	return err
}

// Probe implements Spool.
func (p Peer) Probe(ctx context.Context) error {
	_, err := p.call(ctx, http.MethodPost, fmt.Sprintf("spools/%s/probe", p.spool), nil, 0)
	return err
}

// Fresh reads through the peer's cache, which loads the segment for its whole zone.
func (p Peer) Fresh(ctx context.Context, f Fresh) ([]byte, error) {
	path := fmt.Sprintf("fresh/%s?position=%d&length=%d&through=%d&spooled=%t", f.Segment, f.Position, f.Length, f.Through, f.Spooled)
	data, err := p.call(ctx, http.MethodGet, path, nil, 0)
	p.count("fresh", int64(len(data)))
	return data, err
}

// Hint tells the peer which shards were appended to, and returns the shards for which the peer wants hints. Both are bit sets.
func (p Peer) Hint(ctx context.Context, appended uint64) (watched uint64, err error) {
	answer, err := p.call(ctx, http.MethodPost, fmt.Sprintf("hint?shards=%x", appended), nil, 0)
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(string(answer), 16, 64)
}

// Share makes a call to the owner of a share group's records. The caller encodes the body and decodes the answer.
func (p Peer) Share(ctx context.Context, call string, body []byte) ([]byte, error) {
	return p.call(ctx, http.MethodPost, "shares/"+call, bytes.NewReader(body), int64(len(body)))
}

// Status fetches the peer's description of itself, and decodes it into status.
func (p Peer) Status(ctx context.Context, status any) error {
	answer, err := p.call(ctx, http.MethodGet, "status", nil, 0)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, status)
}

// Traffic asks the peer about its clients' traffic, and decodes the answer into report. A peer of the first release refuses.
func (p Peer) Traffic(ctx context.Context, query, report any) error {
	body, err := json.Marshal(query)
	if err != nil {
		return err
	}
	answer, err := p.call(ctx, http.MethodPost, "traffic", bytes.NewReader(body), int64(len(body)))
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, report)
}

// Lags decodes the peer's samples of some groups' lag into samples.
func (p Peer) Lags(ctx context.Context, keys []string, samples any) error {
	answer, err := p.call(ctx, http.MethodGet, "lags?"+url.Values{"group": keys}.Encode(), nil, 0)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, samples)
}

// Serving asks whether the peer's database takes its transactions now.
func (p Peer) Serving(ctx context.Context) (bool, error) {
	answer, err := p.call(ctx, http.MethodGet, "serving", nil, 0)
	if err != nil {
		return false, err
	}
	return strconv.ParseBool(string(answer))
}

func (p Peer) count(call string, bytes int64) {
	zone := "other"
	if p.zone == p.client.zone {
		zone = "same"
	}
	p.client.bytes.WithLabelValues(call, zone).Add(float64(bytes))
}

func (p Peer) call(ctx context.Context, method, path string, body io.Reader, length int64) ([]byte, error) {
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(int, textproto.MIMEHeader) error {
		progress.Report(ctx)
		return nil
	}})
	req, err := http.NewRequestWithContext(traced, method, "https://"+p.address+"/v1/"+path, body)
	if err != nil {
		return nil, err
	}
	req.ContentLength = length
	answer, err := p.client.exchange(req)
	if err == nil {
		return answer, nil
	}
	if !errors.Is(err, ErrRefused) && !errors.Is(err, context.Canceled) {
		p.client.noteSilence(p.address)
	}
	return nil, fmt.Errorf("call %s: %w", p.address, err)
}

func (c *Client) exchange(req *http.Request) ([]byte, error) {
	resp, err := c.transport.Load().RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK || resp.ContentLength < 0 || resp.ContentLength > maxBytes {
		reason, _ := io.ReadAll(io.LimitReader(resp.Body, 1024))
		return nil, fmt.Errorf("%w: %q", ErrRefused, reason)
	}
	answer := make([]byte, resp.ContentLength)
	_, err = io.ReadFull(progress.Body(req.Context(), resp.Body), answer)
	return answer, err
}

func (c *Client) noteSilence(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for other, at := range c.silent {
		if time.Since(at) > silenceMemory {
			delete(c.silent, other)
		}
	}
	c.silent[address] = time.Now()
}
