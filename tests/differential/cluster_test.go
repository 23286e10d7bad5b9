//go:build compat

package differential

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *sequence) apiVersions() {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = mostly(s, "wire", "", "a b"), mostly(s, "1.0", "-1")
	if s.oneIn(2) {
		req.ClusterID, req.NodeID = mostly(s, &s.ids.clusterID, nil, new("other")), mostly[int32](s, 1, 2, -1)
	}
	ask(s, req)
}

func (s *sequence) describeCluster() {
	ask(s, &kmsg.DescribeClusterRequest{
		IncludeClusterAuthorizedOperations: s.oneIn(2), EndpointType: mostly[int8](s, 1, 0, 2, 3), IncludeFencedBrokers: s.oneIn(2),
	})
}

func (s *sequence) findCoordinator() {
	ask(s, &kmsg.FindCoordinatorRequest{CoordinatorType: oneOf[int8](s, 0, 1), CoordinatorKey: s.group(), CoordinatorKeys: some(s, s.group)})
}

func (s *sequence) saslHandshake() {
	ask(s, &kmsg.SASLHandshakeRequest{Mechanism: oneOf(s, "PLAIN", "SCRAM-SHA-256", "")})
}

func (s *sequence) saslAuthenticate() {
	ask(s, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: oneOf(s, []byte{}, []byte("\x00user\x00password"))})
}

func (s *sequence) acl() kmsg.CreateACLsRequestCreation {
	return kmsg.CreateACLsRequestCreation{
		ResourceType: oneOf(s, kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup), ResourceName: s.topic().name,
		ResourcePatternType: oneOf(s, kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed),
		Principal:           "User:" + s.user(), Host: "*", Operation: oneOf(s, kmsg.ACLOperationRead, kmsg.ACLOperationAll),
		PermissionType: oneOf(s, kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny),
	}
}

func (s *sequence) aclFilter() kmsg.DeleteACLsRequestFilter {
	a := s.acl()
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: a.ResourceType, ResourceName: oneOf(s, nil, &a.ResourceName), ResourcePatternType: a.ResourcePatternType,
		Principal: oneOf(s, nil, &a.Principal), Operation: a.Operation, PermissionType: a.PermissionType,
	}
}

func (s *sequence) createACLs() {
	ask(s, &kmsg.CreateACLsRequest{Creations: append(some(s, s.acl), s.acl())})
}

func (s *sequence) deleteACLs() {
	ask(s, &kmsg.DeleteACLsRequest{Filters: append(some(s, s.aclFilter), s.aclFilter())})
}

func (s *sequence) describeACLs() {
	f := s.aclFilter()
	ask(s, &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Operation: f.Operation, PermissionType: f.PermissionType,
	})
}

func (s *sequence) users() []string { return []string{s.prefix + "ann", s.prefix + "bob"} }

func (s *sequence) user() string { return oneOf(s, s.users()...) }

func (s *sequence) entityTypes() []string {
	return mostly(s, oneOf(s, []string{"user"}, []string{"client-id"}, []string{"user", "client-id"}),
		[]string{}, []string{"planet"}, []string{"user", "user"})
}

func (s *sequence) alterClientQuotas() {
	req := &kmsg.AlterClientQuotasRequest{ValidateOnly: s.oneIn(5)}
	for _, user := range s.users()[s.IntN(2):] {
		var e kmsg.AlterClientQuotasRequestEntry
		for i, kind := range slices.Compact(s.entityTypes()) {
			name := &user
			if i > 0 && s.oneIn(3) { // A default without a user would apply to every sequence.
				name = nil
			}
			e.Entity = append(e.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: name})
		}
		e.Ops = some(s, func() kmsg.AlterClientQuotasRequestEntryOp {
			return kmsg.AlterClientQuotasRequestEntryOp{
				Key:   mostly(s, oneOf(s, "producer_byte_rate", "consumer_byte_rate"), "no_such_rate"),
				Value: mostly(s, float64(1+s.IntN(9999)), 0, -1, 1.5, 1e30), Remove: s.oneIn(4),
			}
		})
		req.Entries = append(req.Entries, e)
	}
	ask(s, req)
	s.settle()
}

func (s *sequence) describeClientQuotas() {
	req := &kmsg.DescribeClientQuotasRequest{Strict: s.oneIn(2)}
	for _, kind := range s.entityTypes() {
		c := kmsg.DescribeClientQuotasRequestComponent{EntityType: kind, MatchType: mostly(s, kmsg.QuotasMatchType(s.IntN(3)), 3)}
		if (c.MatchType == kmsg.QuotasMatchTypeExact) != s.oneIn(14) {
			c.Match = new(s.user())
		}
		req.Components = append(req.Components, c)
	}
	ask(s, req)
}

func (s *sequence) alterCredentials() {
	req := &kmsg.AlterUserSCRAMCredentialsRequest{}
	for _, user := range s.users() {
		name, mechanism := mostly(s, user, ""), mostly(s, oneOf[int8](s, 1, 2), 0, 3)
		for range mostly(s, s.IntN(2), 2) {
			if s.oneIn(3) {
				req.Deletions = append(req.Deletions, kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: name, Mechanism: mechanism})
				continue
			}
			req.Upsertions = append(req.Upsertions, kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
				Name: name, Mechanism: mechanism, Iterations: mostly(s, 4096+s.Int32N(100), 4095, 16385),
				Salt: []byte("salt"), SaltedPassword: bytes.Repeat([]byte{7}, 32*int(max(mechanism, 1))),
			})
		}
	}
	ask(s, req)
	s.settle()
}

func (s *sequence) describeCredentials() {
	ask(s, &kmsg.DescribeUserSCRAMCredentialsRequest{Users: oneOf(s, nil, some(s, func() kmsg.DescribeUserSCRAMCredentialsRequestUser {
		return kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: s.user()}
	}))})
}
