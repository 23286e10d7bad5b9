package adminapi

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/access"
)

// maxName keeps a user's name, or a quota's client id, within what Postgres can index.
const maxName = 1000

var errACLsOff = api.Refuse(kerr.SecurityDisabled, "ACLs would bind nobody; give a gateway logins, client certificates or --acls")

func invalidRequest(err error) error {
	if err == nil {
		return nil
	}
	return api.Refuse(kerr.InvalidRequest, "%v", err)
}

// readPolicy returns the security settings as Postgres has them now, to a caller who may see them.
func (h *Handlers) readPolicy(ctx context.Context, r *api.Request) (*access.Policy, error) {
	if err := r.Permit.Cluster(); err != nil {
		return nil, err
	}
	return h.Policy.Fresh(ctx)
}

// changePolicy changes the security settings, if the caller may.
func (h *Handlers) changePolicy(ctx context.Context, r *api.Request, decide func(*access.Policy) access.Change) error {
	if err := r.Permit.Cluster(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, api.AdminTimeout)
	defer cancel()
	return h.Policy.Change(ctx, decide)
}

// changeACLs is changePolicy, but fails if the cluster is not secured, so that ACLs would apply to nobody.
func (h *Handlers) changeACLs(ctx context.Context, r *api.Request, decide func(*access.Policy) access.Change) error {
	var off error
	err := h.changePolicy(ctx, r, func(p *access.Policy) access.Change {
		if !p.Secured() {
			off = errACLsOff
			return access.Change{}
		}
		return decide(p)
	})
	return cmp.Or(err, off)
}
