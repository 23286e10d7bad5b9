package cluster

import (
	"context"

	"github.com/silt/silt/internal/auth"
	"github.com/silt/silt/internal/web"
)

// GuardPages puts the profiles of a process that is not a gateway behind the cluster's logins.
func (c Connection) GuardPages(ctx context.Context, server *web.Server, superusers []string) error {
	secret, err := c.Store.Binding.PeerSecret(ctx)
	if err != nil {
		return err
	}
	users := auth.Cluster{Secret: secret, Policy: c.Store.Policy.Current, FreshPolicy: c.Store.Policy.Fresh}
	server.Guard(auth.NewLogins(users, nil, c.Bucket.endpoints.Logger, server.Metrics).PageGuard(superusers))
	server.WarnIfExposed(c.Store.Policy.Current().Secured())
	return nil
}
