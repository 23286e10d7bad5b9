package conformance

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// password is the superuser's, and every other user's.
const password = "open-sesame"

const (
	onTopic       = kmsg.ACLResourceTypeTopic
	onGroup       = kmsg.ACLResourceTypeGroup
	onTransaction = kmsg.ACLResourceTypeTransactionalId
	onCluster     = kmsg.ACLResourceTypeCluster

	opAll             = kmsg.ACLOperationAll
	opRead            = kmsg.ACLOperationRead
	opWrite           = kmsg.ACLOperationWrite
	opCreate          = kmsg.ACLOperationCreate
	opDelete          = kmsg.ACLOperationDelete
	opAlter           = kmsg.ACLOperationAlter
	opDescribe        = kmsg.ACLOperationDescribe
	opClusterAction   = kmsg.ACLOperationClusterAction
	opDescribeConfigs = kmsg.ACLOperationDescribeConfigs
	opAlterConfigs    = kmsg.ACLOperationAlterConfigs
	opIdempotentWrite = kmsg.ACLOperationIdempotentWrite

	clusterName = "kafka-cluster"
)

// securedTests has the site of each test that has called withACLs, by its name.
var securedTests sync.Map

// withACLs makes a test parallel and moves it, with its subtests, to a broker that enforces ACLs. On that
// broker, connect logs in as the superuser, so every helper acts as the superuser too.
func withACLs(t *testing.T) *client {
	t.Helper()
	t.Parallel()
	s, err := securedSite()
	must(t, err)
	securedTests.Store(t.Name(), s)
	return connect(t)
}

func siteOf(t *testing.T) *site {
	test, _, _ := strings.Cut(t.Name(), "/")
	if s, ok := securedTests.Load(test); ok {
		return s.(*site)
	}
	return broker.site
}

func (c *client) logIn(mechanism sasl.Mechanism) *client {
	c.t.Helper()
	wantCode(c.t, ask(c, &kmsg.SASLHandshakeRequest{Mechanism: mechanism.Name()}).ErrorCode, noError)
	session, token, err := mechanism.Authenticate(c.t.Context(), "")
	for done := false; err == nil && !done; {
		resp := ask(c, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: token})
		wantCode(c.t, resp.ErrorCode, noError)
		done, token, err = session.Challenge(resp.SASLAuthBytes)
	}
	must(c.t, err)
	return c
}

var superuser = plain.Auth{User: "admin", Pass: password}.AsMechanism()

// A user has no ACLs at first.
type user string

func (u user) principal() string { return "User:" + string(u) }

func (u user) connect(t *testing.T) *client {
	t.Helper()
	return dial(t, siteOf(t).loginAddr).logIn(scram.Auth{User: string(u), Pass: password}.AsSha256Mechanism())
}

var saltedPassword = sync.OnceValues(func() ([]byte, error) {
	return pbkdf2.Key(sha256.New, password, []byte("salt"), minIterations, sha256.Size)
})

func (c *client) newUsers(count int) (users []user) {
	c.t.Helper()
	salted, err := saltedPassword()
	must(c.t, err)
	for range count {
		users = append(users, user(newUserName()))
	}
	for _, code := range c.alterCredentials(nil, each(users, func(u user) upsertion {
		return upsertion{Name: string(u), Mechanism: scramSHA256, Iterations: minIterations, Salt: []byte("salt"), SaltedPassword: salted}
	})...) {
		wantCode(c.t, code, noError)
	}
	return users
}

func (c *client) newUser() user { c.t.Helper(); return c.newUsers(1)[0] }

type acl kmsg.CreateACLsRequestCreation

// may returns a literal ACL for any host.
func (u user) may(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) acl {
	return acl{
		ResourceType: kind, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: u.principal(), Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func (a acl) denied() acl   { a.PermissionType = kmsg.ACLPermissionTypeDeny; return a }
func (a acl) prefixed() acl { a.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed; return a }

func (a acl) from(host string) acl { a.Host = host; return a }

type aclFilter = kmsg.DeleteACLsRequestFilter

// filter returns a filter that selects only this ACL.
func (a acl) filter() aclFilter {
	return aclFilter{
		ResourceType: a.ResourceType, ResourceName: &a.ResourceName, ResourcePatternType: a.ResourcePatternType,
		Principal: &a.Principal, Host: &a.Host, Operation: a.Operation, PermissionType: a.PermissionType,
	}
}

// filter selects all of a user's ACLs.
func (u user) filter() aclFilter {
	f := anyACL
	f.Principal = new(u.principal())
	return f
}

func createACLsRequest(acls ...acl) *kmsg.CreateACLsRequest {
	return &kmsg.CreateACLsRequest{Creations: each(acls, func(a acl) kmsg.CreateACLsRequestCreation { return kmsg.CreateACLsRequestCreation(a) })}
}

// addACLs creates ACLs, and returns once they are enforced.
func (c *client) addACLs(acls ...acl) {
	c.t.Helper()
	for _, result := range ask(c, createACLsRequest(acls...)).Results {
		wantCode(c.t, result.ErrorCode, noError)
	}
	c.settle()
}

// removeACLs returns how many ACLs each filter selected, once they are gone.
func (c *client) removeACLs(filters ...aclFilter) (counts []int) {
	c.t.Helper()
	for _, result := range ask(c, &kmsg.DeleteACLsRequest{Filters: filters}).Results {
		wantCode(c.t, result.ErrorCode, noError)
		counts = append(counts, len(result.MatchingACLs))
	}
	c.settle()
	return counts
}
