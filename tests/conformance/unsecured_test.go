package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// anyACL selects every ACL. At v0 it selects only the literal ones, since that version knows no others.
var anyACL = kmsg.DeleteACLsRequestFilter{
	ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
	Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
}

func describeACLsRequest(f kmsg.DeleteACLsRequestFilter) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}
}

func TestDescribeAclsSaysThatThereAreNone(t *testing.T) {
	forEachVersion(t, kmsg.DescribeACLs, func(t *testing.T, c *client, _ int16) {
		resp := ask(c, describeACLsRequest(anyACL))
		wantCode(t, resp.ErrorCode, kerr.SecurityDisabled)
		want(t, "resources", len(resp.Resources), 0)
	})
}

func TestCreateAclsIsRefusedWhileNoneWouldBeEnforced(t *testing.T) {
	forEachVersion(t, kmsg.CreateACLs, func(t *testing.T, c *client, _ int16) {
		resp := ask(c, &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: newName(), ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: "User:*", Host: "*", Operation: kmsg.ACLOperationAll, PermissionType: kmsg.ACLPermissionTypeDeny,
		}}})
		wantCode(t, only(t, resp.Results).ErrorCode, kerr.SecurityDisabled)
	})
}

func TestDeleteAclsSaysThatThereAreNone(t *testing.T) {
	forEachVersion(t, kmsg.DeleteACLs, func(t *testing.T, c *client, _ int16) {
		resp := ask(c, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{anyACL}})
		wantCode(t, only(t, resp.Results).ErrorCode, kerr.SecurityDisabled)
	})
}

func TestSaslHandshakeOnAPlaintextListenerIsOutOfPlace(t *testing.T) {
	forEachVersion(t, kmsg.SASLHandshake, func(t *testing.T, c *client, _ int16) {
		resp := ask(c, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
		wantCode(t, resp.ErrorCode, kerr.IllegalSaslState)
		want(t, "mechanisms", len(resp.SupportedMechanisms), 0)
		c.wantServed()
	})
}

func TestSaslAuthenticateOnAPlaintextListenerIsOutOfPlace(t *testing.T) {
	forEachVersion(t, kmsg.SASLAuthenticate, func(t *testing.T, c *client, _ int16) {
		wantCode(t, ask(c, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00user\x00password")}).ErrorCode, kerr.IllegalSaslState)
		c.wantServed()
	})
}
