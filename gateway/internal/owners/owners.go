// Package owners takes a call about a share group's records to the group's coordinator, which owns them. That is this gateway or a
// peer. Only offsets travel between the two, and never a record's bytes.
package owners

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/internal/pause"
	"github.com/silt/silt/internal/peer"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/leases"
)

const (
	// hold is how long a call waits for a takeover or for Postgres. franz-go gives up a session whose fetch is 5 seconds overdue.
	hold = 4 * time.Second
	// retryPace is how often a call is sent again while the routes and the coordinator disagree.
	retryPace = 50 * time.Millisecond
	// MaxWait is the longest that an ask for offers may wait. It is well within the timeouts between peers.
	MaxWait = 10 * time.Second
)

// The names of the calls between peers.
const (
	offerCall       = "offer"
	acquireCall     = "acquire"
	acknowledgeCall = "acknowledge"
)

// Owners finds and calls the owners of share groups. Its methods are the Coordinator's of the same names.
type Owners struct {
	Local   *coordinator.Coordinator
	Members *routing.Membership
	PeerAt  func(leases.Lease) peer.Peer
}

// Offer waits for available records.
func (o *Owners) Offer(ctx context.Context, ask coordinator.OfferAsk) (coordinator.Offers, error) {
	deadline := time.Now().Add(ask.MaxWait)
	return withOwner(ctx, o, ask.Group, ask.MaxWait, func(ctx context.Context, owner *leases.Lease) (coordinator.Offers, error) {
		ask.MaxWait = time.Until(deadline)
		return send(ctx, o, owner, offerCall, ask, o.Local.Offer)
	})
}

// Acquire locks records.
func (o *Owners) Acquire(ctx context.Context, ask coordinator.AcquireAsk) (coordinator.Acquired, error) {
	return withOwner(ctx, o, ask.Group, 0, func(ctx context.Context, owner *leases.Lease) (coordinator.Acquired, error) {
		return send(ctx, o, owner, acquireCall, ask, o.Local.Acquire)
	})
}

// Acknowledge applies and stores acknowledgements.
func (o *Owners) Acknowledge(ctx context.Context, ask coordinator.AcknowledgeAsk) (coordinator.Acknowledged, error) {
	return withOwner(ctx, o, ask.Group, 0, func(ctx context.Context, owner *leases.Lease) (coordinator.Acknowledged, error) {
		return send(ctx, o, owner, acknowledgeCall, ask, o.Local.Acknowledge)
	})
}

// withOwner makes a call to the gateway that a group is routed to, which is nil for this one. It repeats the call only if that
// surely had no effect. A repeat of an acknowledgement that was applied would be refused, and its member would be misled.
func withOwner[Answer any](
	ctx context.Context, o *Owners, group string, wait time.Duration, call func(context.Context, *leases.Lease) (Answer, error),
) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, max(wait, 0)+hold)
	defer cancel()
	for {
		answer, err := call(ctx, o.ownerOf(group))
		failure, _ := errors.AsType[*net.OpError](err)
		untouched := errors.Is(err, coordinator.ErrElsewhere) || failure != nil && failure.Op == "dial"
		if !untouched || !pause.For(ctx, retryPace) {
			return answer, err
		}
	}
}

func (o *Owners) ownerOf(group string) *leases.Lease {
	routes := o.Members.Routes()
	node := routes.Coordinator(groups.SlotOf(group))
	owner := &routes.Gateways[slices.IndexFunc(routes.Gateways, func(g leases.Lease) bool { return g.NodeID == node })]
	if o.Members.IsOwn(*owner) {
		return nil
	}
	return owner
}

// A reply is what a peer sends back. Any other failure is a refusal of the call.
type reply[Answer any] struct {
	Answer    Answer
	Elsewhere bool
	Code      int16 // Kafka's error code.
}

func send[Ask, Answer any](
	ctx context.Context, o *Owners, owner *leases.Lease, name string, ask Ask, local func(context.Context, Ask) (Answer, error),
) (Answer, error) {
	if owner == nil {
		return local(ctx, ask)
	}
	var r reply[Answer]
	body, err := encode(ask)
	if err == nil {
		body, err = o.PeerAt(*owner).Share(ctx, name, body)
	}
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(body)).Decode(&r)
	}
	switch {
	case err != nil:
		return r.Answer, err
	case r.Elsewhere:
		return r.Answer, coordinator.ErrElsewhere
	}
	return r.Answer, kerr.ErrorForCode(r.Code)
}

// Serve answers a peer's call.
func (o *Owners) Serve(ctx context.Context, name string, body []byte) ([]byte, error) {
	switch name {
	case offerCall:
		return serve(ctx, body, o.Local.Offer)
	case acquireCall:
		return serve(ctx, body, o.Local.Acquire)
	case acknowledgeCall:
		return serve(ctx, body, o.Local.Acknowledge)
	}
	return nil, fmt.Errorf("there is no call %q", name)
}

func serve[Ask, Answer any](ctx context.Context, body []byte, local func(context.Context, Ask) (Answer, error)) ([]byte, error) {
	var ask Ask
	if err := gob.NewDecoder(bytes.NewReader(body)).Decode(&ask); err != nil {
		return nil, err
	}
	answer, err := local(ctx, ask)
	r := reply[Answer]{Answer: answer, Elsewhere: errors.Is(err, coordinator.ErrElsewhere)}
	if refused, ok := errors.AsType[*kerr.Error](err); ok {
		r.Code = refused.Code
	} else if err != nil && !r.Elsewhere {
		return nil, err
	}
	return encode(r)
}

func encode(value any) ([]byte, error) {
	var b bytes.Buffer
	err := gob.NewEncoder(&b).Encode(value)
	return b.Bytes(), err
}
