package api

import (
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/internal/auth"
)

// Needs says which operation an API's caller must be allowed on each kind of resource that a request touches. Handlers reach
// topics, groups, transactions and the security settings only through a Permit. If a kind is left out here, the Permit denies it
// to everyone.
type Needs struct {
	Topic, Group, Transaction, Cluster kmsg.ACLOperation
	// Instead is an operation on the cluster. A caller who is allowed it needs none of the others.
	Instead kmsg.ACLOperation
}

// An Authorizer issues the permits of a gateway's requests, and counts and logs their denials.
type Authorizer struct {
	policy     func() *access.Policy
	superusers []string
	log        *slog.Logger
	denials    prometheus.Counter
	logDenial  rate.Sometimes
}

// NewAuthorizer returns an Authorizer that calls policy for the current ACLs.
func NewAuthorizer(policy func() *access.Policy, superusers []string, log *slog.Logger, denials prometheus.Counter) *Authorizer {
	return &Authorizer{policy: policy, superusers: superusers, log: log, denials: denials, logDenial: rate.Sometimes{Interval: time.Second}}
}

// Permit returns the permit for one request to an API with the given needs.
func (a *Authorizer) Permit(caller access.Caller, n Needs) Permit {
	return Permit{Needs: n, Caller: caller, authorizer: a, exempt: auth.IsSuperuser(caller.Principal, a.superusers)}
}

// A Permit decides what one request may do. Each decision uses the ACLs as they are at that moment.
type Permit struct {
	Needs  Needs
	Caller access.Caller

	authorizer *Authorizer
	exempt     bool // The caller is a superuser.
}

// Unbound reports whether ACLs do not apply to the caller.
func (p Permit) Unbound() bool { return p.exempt || !p.authorizer.policy().Binds(p.Caller) }

func (p Permit) may(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return op != 0 && (p.exempt || p.authorizer.policy().Allows(p.Caller, op, kind, name))
}

// MayOnTopic reports whether the caller is allowed an operation on a topic, whatever the API needs.
func (p Permit) MayOnTopic(op kmsg.ACLOperation, name string) bool {
	return p.may(op, kmsg.ACLResourceTypeTopic, name)
}

func (p Permit) mayOnCluster(op kmsg.ACLOperation) bool {
	return p.may(op, kmsg.ACLResourceTypeCluster, access.ClusterName)
}

// MayWriteSomeTopic reports whether the ACLs let the caller write to at least one topic.
func (p Permit) MayWriteSomeTopic() bool {
	return p.authorizer.policy().AllowsAny(p.Caller, kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic)
}

// Covers reports whether the caller is allowed op on a resource, or else Needs.Instead on the cluster. It counts and logs no
// denial, so it suits filtering a list. For a resource that a request names, use Topic, Group, Transaction or Cluster.
func (p Permit) Covers(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return p.may(op, kind, name) || op != 0 && p.mayOnCluster(p.Needs.Instead)
}

// Topic returns an error unless the caller is allowed what the API needs on a topic.
func (p Permit) Topic(name string) error {
	return p.require(p.Needs.Topic, kmsg.ACLResourceTypeTopic, name, kerr.TopicAuthorizationFailed)
}

// Topics is Topic for each of several topics.
func (p Permit) Topics(names []string) error {
	for _, name := range names {
		if err := p.Topic(name); err != nil {
			return err
		}
	}
	return nil
}

// Group returns an error unless the caller is allowed what the API needs on a group.
func (p Permit) Group(id string) error {
	return p.require(p.Needs.Group, kmsg.ACLResourceTypeGroup, id, kerr.GroupAuthorizationFailed)
}

// Transaction returns an error unless the caller is allowed what the API needs on a transactional id.
func (p Permit) Transaction(id string) error {
	return p.require(p.Needs.Transaction, kmsg.ACLResourceTypeTransactionalId, id, kerr.TransactionalIDAuthorizationFailed)
}

// Cluster returns an error unless the caller is allowed what the API needs on the cluster.
func (p Permit) Cluster() error {
	return p.require(p.Needs.Cluster, kmsg.ACLResourceTypeCluster, access.ClusterName, kerr.ClusterAuthorizationFailed)
}

// require counts, logs and returns a denial unless the permit covers the operation. The error leaves out the resource's name,
// because the request may have given only a topic's id.
func (p Permit) require(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string, code *kerr.Error) error {
	if p.Covers(op, kind, name) {
		return nil
	}
	p.authorizer.denials.Inc()
	p.authorizer.logDenial.Do(func() {
		p.authorizer.log.Info("denied", "principal", p.Caller.Principal, "client", p.Caller.Host,
			"operation", op, "resource", kind, "name", name[:min(len(name), maxMessage)])
	})
	return Refuse(code, "no ACL allows %s to %s this %s", p.Caller.Principal, op, kind)
}

var possibleOperations = map[kmsg.ACLResourceType][]kmsg.ACLOperation{
	kmsg.ACLResourceTypeTopic: {
		kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete,
		kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs,
	},
	kmsg.ACLResourceTypeGroup: {
		kmsg.ACLOperationRead, kmsg.ACLOperationDelete, kmsg.ACLOperationDescribe,
		kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs,
	},
	kmsg.ACLResourceTypeCluster: {
		kmsg.ACLOperationCreate, kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe, kmsg.ACLOperationClusterAction,
		kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs, kmsg.ACLOperationIdempotentWrite,
	},
}

// Operations returns a bit for each operation that the caller is allowed on a resource.
func (p Permit) Operations(kind kmsg.ACLResourceType, name string) (bits int32) {
	for _, op := range possibleOperations[kind] {
		if p.may(op, kind, name) {
			bits |= 1 << op
		}
	}
	return bits
}

// ClusterOperations is Operations for the cluster. A caller who may not describe the cluster gets none.
func (p Permit) ClusterOperations() int32 {
	if !p.mayOnCluster(kmsg.ACLOperationDescribe) {
		return 0
	}
	return p.Operations(kmsg.ACLResourceTypeCluster, access.ClusterName)
}
