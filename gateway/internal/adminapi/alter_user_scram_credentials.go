package adminapi

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/api"
	"github.com/silt/silt/internal/access"
)

const maxSalt = 1024

// A credentialChange sets a credential, or deletes it if it has no upsertion.
type credentialChange struct {
	access.Credential
	upsertion *kmsg.AlterUserSCRAMCredentialsRequestUpsertion
}

// AlterUserSCRAMCredentials serves v0. Either all the changes for one user are made, or none is.
func (h *Handlers) AlterUserSCRAMCredentials(ctx context.Context, r *api.Request, req *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	var asks []credentialChange
	for _, d := range req.Deletions {
		asks = append(asks, credentialChange{Credential: access.Credential{User: d.Name, Mechanism: access.Mechanism(d.Mechanism)}})
	}
	for i, u := range req.Upsertions {
		asks = append(asks, credentialChange{access.Credential{User: u.Name, Mechanism: access.Mechanism(u.Mechanism)}, &req.Upsertions[i]})
	}
	// Kafka refuses any two changes to one user. Its own tool sends both mechanisms in one request, so only a repeat of the same
	// mechanism is refused here.
	asks, repeated := api.Distinct(asks, func(a credentialChange) access.Credential { return a.Credential })

	refused := map[string]error{}
	err := h.changePolicy(ctx, r, func(p *access.Policy) access.Change {
		change := access.Change{Verifiers: map[access.Credential]*access.Verifier{}}
		for _, ask := range asks {
			var err error
			change.Verifiers[ask.Credential], err = ask.verifier(p)
			if repeated[ask.Credential] {
				err = api.Refuse(kerr.DuplicateResource, "the credential is named twice")
			}
			refused[ask.User] = cmp.Or(refused[ask.User], err)
		}
		maps.DeleteFunc(change.Verifiers, func(id access.Credential, _ *access.Verifier) bool { return refused[id.User] != nil })
		p.RetireAdminPassword(&change)
		return change
	})

	resp := api.ResponseTo[*kmsg.AlterUserSCRAMCredentialsResponse](req)
	users, _ := api.Distinct(asks, func(a credentialChange) string { return a.User })
	for _, ask := range users {
		result := kmsg.AlterUserSCRAMCredentialsResponseResult{User: ask.User}
		result.ErrorCode, result.ErrorMessage = api.AdminCodes.Explain(cmp.Or(err, refused[ask.User]))
		resp.Results = append(resp.Results, result)
	}
	return resp
}

func (ask credentialChange) verifier(p *access.Policy) (*access.Verifier, error) {
	_, exists := p.Verifiers[ask.Credential]
	switch u := ask.upsertion; {
	case ask.User == "" || len(ask.User) > maxName || strings.Contains(ask.User, "\x00"):
		return nil, api.Refuse(kerr.UnacceptableCredential, "a user's name has 1 to %d bytes, and no NUL", maxName)
	case !slices.Contains(access.Mechanisms, ask.Mechanism):
		return nil, api.Refuse(kerr.UnsupportedSaslMechanism, "%d is not a SCRAM mechanism", ask.Mechanism)
	case u == nil && !exists:
		return nil, api.Refuse(kerr.ResourceNotFound, "the user has no such credential")
	case u == nil:
		return nil, nil
	case u.Iterations < access.MinIterations || u.Iterations > access.MaxIterations:
		return nil, api.Refuse(kerr.UnacceptableCredential, "the iterations must be between %d and %d", access.MinIterations, access.MaxIterations)
	case len(u.Salt) == 0 || len(u.Salt) > maxSalt || len(u.SaltedPassword) == 0:
		return nil, api.Refuse(kerr.UnacceptableCredential, "a credential needs a salted password, and a salt of 1 to %d bytes", maxSalt)
	default:
		return new(ask.Mechanism.FromSalted(u.SaltedPassword, u.Salt, u.Iterations)), nil
	}
}
