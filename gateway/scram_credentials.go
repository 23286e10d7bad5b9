package gateway

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
)

// DescribeUserScramCredentials and AlterUserScramCredentials, v0. A user's changes are made all or none.

const (
	// maxName keeps a user's name, or a quota's client id, within what Postgres can index.
	maxName = 1000
	maxSalt = 1024
)

func (c *conn) describeSCRAMCredentials(ctx context.Context, req *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	resp := responseTo[*kmsg.DescribeUserSCRAMCredentialsResponse](req)
	p, err := c.readPolicy(ctx)
	resp.ErrorCode, resp.ErrorMessage = adminCodes.explain(err)
	if err == nil && len(req.Users) == 0 {
		users := map[string]bool{}
		for id := range p.Verifiers {
			users[id.User] = true
		}
		for _, user := range slices.Sorted(maps.Keys(users)) {
			req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: user})
		}
	}
	users, repeated := distinct(req.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name })
	for _, user := range users {
		result, failed := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: user.Name}, err
		switch {
		case err != nil:
		case repeated[user.Name]:
			failed = refuse(kerr.DuplicateResource, "the user is named twice")
		case !p.HasUser(user.Name):
			failed = refuse(kerr.ResourceNotFound, "the user has no credentials")
		default:
			for _, m := range access.Mechanisms {
				if v, has := p.Verifiers[access.Credential{User: user.Name, Mechanism: m}]; has {
					result.CredentialInfos = append(result.CredentialInfos,
						kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: int8(m), Iterations: v.Iterations})
				}
			}
		}
		result.ErrorCode, result.ErrorMessage = adminCodes.explain(failed)
		resp.Results = append(resp.Results, result)
	}
	return resp
}

// A credentialChange sets a credential, or deletes it if it has no upsertion.
type credentialChange struct {
	access.Credential
	upsertion *kmsg.AlterUserSCRAMCredentialsRequestUpsertion
}

func (c *conn) alterSCRAMCredentials(ctx context.Context, req *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	var asks []credentialChange
	for _, d := range req.Deletions {
		asks = append(asks, credentialChange{Credential: access.Credential{User: d.Name, Mechanism: access.Mechanism(d.Mechanism)}})
	}
	for i, u := range req.Upsertions {
		asks = append(asks, credentialChange{access.Credential{User: u.Name, Mechanism: access.Mechanism(u.Mechanism)}, &req.Upsertions[i]})
	}
	// Kafka refuses any two changes of one user, but its own tool sends both mechanisms in one request.
	asks, repeated := distinct(asks, func(a credentialChange) access.Credential { return a.Credential })

	refused := map[string]error{}
	err := c.changePolicy(ctx, func(p *access.Policy) access.Change {
		change := access.Change{Verifiers: map[access.Credential]*access.Verifier{}}
		for _, ask := range asks {
			var err error
			if change.Verifiers[ask.Credential], err = ask.verifier(p); repeated[ask.Credential] {
				err = refuse(kerr.DuplicateResource, "the credential is named twice")
			}
			refused[ask.User] = cmp.Or(refused[ask.User], err)
		}
		maps.DeleteFunc(change.Verifiers, func(id access.Credential, _ *access.Verifier) bool { return refused[id.User] != nil })
		p.RetireAdminPassword(&change)
		return change
	})

	resp := responseTo[*kmsg.AlterUserSCRAMCredentialsResponse](req)
	users, _ := distinct(asks, func(a credentialChange) string { return a.User })
	for _, ask := range users {
		result := kmsg.AlterUserSCRAMCredentialsResponseResult{User: ask.User}
		result.ErrorCode, result.ErrorMessage = adminCodes.explain(cmp.Or(err, refused[ask.User]))
		resp.Results = append(resp.Results, result)
	}
	return resp
}

func (ask credentialChange) verifier(p *access.Policy) (*access.Verifier, error) {
	_, exists := p.Verifiers[ask.Credential]
	switch u := ask.upsertion; {
	case ask.User == "" || len(ask.User) > maxName || strings.Contains(ask.User, "\x00"):
		return nil, refuse(kerr.UnacceptableCredential, "a user's name has 1 to %d bytes, and no NUL", maxName)
	case !slices.Contains(access.Mechanisms, ask.Mechanism):
		return nil, refuse(kerr.UnsupportedSaslMechanism, "%d is not a SCRAM mechanism", ask.Mechanism)
	case u == nil && !exists:
		return nil, refuse(kerr.ResourceNotFound, "the user has no such credential")
	case u == nil:
		return nil, nil
	case u.Iterations < access.MinIterations || u.Iterations > access.MaxIterations:
		return nil, refuse(kerr.UnacceptableCredential, "the iterations must be between %d and %d", access.MinIterations, access.MaxIterations)
	case len(u.Salt) == 0 || len(u.Salt) > maxSalt || len(u.SaltedPassword) == 0:
		return nil, refuse(kerr.UnacceptableCredential, "a credential needs a salted password, and a salt of 1 to %d bytes", maxSalt)
	default:
		return new(ask.Mechanism.FromSalted(u.SaltedPassword, u.Salt, u.Iterations)), nil
	}
}
