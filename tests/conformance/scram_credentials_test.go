package conformance

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	scramSHA256   int8 = 1
	scramSHA512   int8 = 2
	minIterations      = 4096
)

type (
	upsertion         = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	credentialRemoval = kmsg.AlterUserSCRAMCredentialsRequestDeletion
)

func newUserName() string { return "user-" + newName() }

// credential returns a SCRAM credential that matches no known password.
func credential(user string, mechanism int8, iterations int32) upsertion {
	return upsertion{Name: user, Mechanism: mechanism, Iterations: iterations, Salt: randomBytes(16), SaltedPassword: randomBytes(32)}
}

// alterCredentials returns each user's code, once the changes have taken effect.
func (c *client) alterCredentials(removals []credentialRemoval, upsertions ...upsertion) map[string]int16 {
	c.t.Helper()
	codes := map[string]int16{}
	for _, result := range ask(c, &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: removals, Upsertions: upsertions}).Results {
		codes[result.User] = result.ErrorCode
	}
	c.settle()
	return codes
}

func describeUsersRequest(users ...string) *kmsg.DescribeUserSCRAMCredentialsRequest {
	return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: each(users, func(name string) kmsg.DescribeUserSCRAMCredentialsRequestUser {
		return kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name}
	})}
}

// wantCredentials checks a user's iterations by mechanism. With none, the user must be unknown.
func (c *client) wantCredentials(user string, expected map[int8]int32) {
	c.t.Helper()
	resp := ask(c, describeUsersRequest(user))
	wantCode(c.t, resp.ErrorCode, noError)
	result := only(c.t, resp.Results)
	want(c.t, "user", result.User, user)
	if expected == nil {
		wantCode(c.t, result.ErrorCode, kerr.ResourceNotFound)
		return
	}
	wantCode(c.t, result.ErrorCode, noError)
	got := map[int8]int32{}
	for _, info := range result.CredentialInfos {
		got[info.Mechanism] = info.Iterations
	}
	want(c.t, "credentials", got, expected)
}

func TestScramCredentialsAreSetReplacedAndDeleted(t *testing.T) {
	c, user := connect(t), newUserName()
	done := map[string]int16{user: 0}
	c.wantCredentials(user, nil)
	want(t, "the first", c.alterCredentials(nil, credential(user, scramSHA256, 4096)), done)
	want(t, "the second", c.alterCredentials(nil, credential(user, scramSHA512, 16384)), done)
	want(t, "a replacement", c.alterCredentials(nil, credential(user, scramSHA256, 8192)), done)
	c.wantCredentials(user, map[int8]int32{scramSHA256: 8192, scramSHA512: 16384})

	isUser := func(r kmsg.DescribeUserSCRAMCredentialsResponseResult) bool { return r.User == user }
	want(t, "listed among all", slices.ContainsFunc(ask(c, describeUsersRequest()).Results, isUser), true)
	wantCode(t, only(t, ask(c, describeUsersRequest(user, user)).Results).ErrorCode, kerr.DuplicateResource)

	first, second := []credentialRemoval{{Name: user, Mechanism: scramSHA256}}, []credentialRemoval{{Name: user, Mechanism: scramSHA512}}
	want(t, "a deletion", c.alterCredentials(first), done)
	c.wantCredentials(user, map[int8]int32{scramSHA512: 16384})
	wantCode(t, c.alterCredentials(first)[user], kerr.ResourceNotFound)
	want(t, "the last deletion", c.alterCredentials(second), done)
	c.wantCredentials(user, nil)
}

func TestABadScramCredentialFailsOnlyItsUser(t *testing.T) {
	c := connect(t)
	good, weak, slow, odd, twice := newUserName(), newUserName(), newUserName(), newUserName(), newUserName()
	want(t, "codes", c.alterCredentials(nil,
		credential("", scramSHA256, minIterations), credential(weak, scramSHA256, minIterations-1), credential(slow, scramSHA256, 16385),
		credential(odd, 3, minIterations), credential(twice, scramSHA256, minIterations), credential(twice, scramSHA256, minIterations),
		credential(good, scramSHA256, minIterations),
	), map[string]int16{
		"": kerr.UnacceptableCredential.Code, weak: kerr.UnacceptableCredential.Code, slow: kerr.UnacceptableCredential.Code,
		odd: kerr.UnsupportedSaslMechanism.Code, twice: kerr.DuplicateResource.Code, good: 0,
	})
	c.wantCredentials(good, map[int8]int32{scramSHA256: minIterations})
	for _, user := range list(weak, slow, odd, twice) {
		c.wantCredentials(user, nil)
	}
}

func TestBothOfAUsersCredentialsInOneRequest(t *testing.T) {
	c, user := connect(t), newUserName()
	codes := c.alterCredentials(nil, credential(user, scramSHA256, minIterations), credential(user, scramSHA512, 1))
	wantCode(t, codes[user], pick(bothMechanisms, kerr.DuplicateResource, kerr.UnacceptableCredential))
	c.wantCredentials(user, nil)

	codes = c.alterCredentials(nil, credential(user, scramSHA256, minIterations), credential(user, scramSHA512, minIterations))
	wantCode(t, codes[user], pick(bothMechanisms, kerr.DuplicateResource, noError))
	c.wantCredentials(user, pick(bothMechanisms, nil, map[int8]int32{scramSHA256: minIterations, scramSHA512: minIterations}))
}
