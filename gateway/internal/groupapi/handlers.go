// Package groupapi serves the Kafka APIs of groups, with one file for each API. A gateway answers for the groups that
// are routed to it, and each group's state machine makes the decisions.
package groupapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/gateway/internal/coordinator"
	"github.com/silt/silt/gateway/internal/group"
	"github.com/silt/silt/gateway/internal/group/core"
	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/gateway/reader"
	"github.com/silt/silt/metadata/groups"
	"github.com/silt/silt/metadata/journal"
)

// Handlers serves the APIs of groups and their offsets.
type Handlers struct {
	Topics      *journal.Topics
	Groups      *groups.Store
	Members     *routing.Membership
	Coordinator *coordinator.Coordinator
	Reader      *reader.Reader
	Drain       *api.Drain
}

func groupClient(r *api.Request) group.Client {
	p := r.Permit
	client := group.Client{ID: r.ClientID, Host: "/" + p.Caller.Host.String()}
	if !p.Unbound() {
		client.Principal = p.Caller.Principal
	}
	return client
}

// inGroup checks that the request may use a group, and then runs fn on the group's state machine.
func (h *Handlers) inGroup(ctx context.Context, r *api.Request, id string, fn func(*group.Group, group.Env)) error {
	if err := api.CheckGroup(r.Permit, id); err != nil {
		return err
	}
	return h.Coordinator.Do(ctx, id, fn)
}

// inAnyGroup is inGroup for the requests that cannot create a group, and so accept an id of any length.
func (h *Handlers) inAnyGroup(ctx context.Context, r *api.Request, id string, fn func(*group.Group, group.Env)) error {
	if err := r.Permit.Group(id); err != nil {
		return err
	}
	return h.Coordinator.Do(ctx, id, fn)
}

// awaitGroup is inGroup for a request whose answer waits for other members. A drain cuts that wait short.
func (h *Handlers) awaitGroup(ctx context.Context, r *api.Request, id string, fn func(*group.Group, group.Env, group.Ticket)) (kmsg.Response, error) {
	if err := api.CheckGroup(r.Permit, id); err != nil {
		return nil, err
	}
	ctx, cancel := h.Drain.UntilSentAway(ctx)
	defer cancel()
	return h.Coordinator.Await(ctx, id, fn)
}

// changeOffsets stores the changes to a group's offsets that admit returns, unless the client has gone.
func (h *Handlers) changeOffsets(
	ctx context.Context, r *api.Request, id string, admit func(*group.Group, group.Env) (coordinator.Offsets, error),
) error {
	if err := api.CheckGroup(r.Permit, id); err != nil {
		return err
	}
	var refused error
	err := h.Coordinator.ChangeOffsets(ctx, id, func(g *group.Group, env group.Env) (offsets coordinator.Offsets) {
		// A client that gave up on this connection may since have committed newer offsets on another.
		if r.Conn.Gone() {
			refused = coordinator.ErrUnavailable
			return nil
		}
		offsets, refused = admit(g, env)
		return offsets
	})
	return cmp.Or(err, refused)
}

// prepareJoin precedes a heartbeat to a share or streams group, and does nothing unless that is a join. A join can create the group,
// so it waits for the version gate. It also refreshes the topics, because a program often creates its topics just before it joins.
func (h *Handlers) prepareJoin(ctx context.Context, r *api.Request, memberEpoch int32) error {
	if memberEpoch != core.JoinEpoch {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	if err := h.Groups.AllowNewKinds(ctx); err != nil {
		return err
	}
	return api.ConfirmTopics(ctx, h.Topics, r.Permit).Err
}
