package gateway

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/access"
)

// The operations, by the short names that keep the API table a table.
const (
	read            = kmsg.ACLOperationRead
	write           = kmsg.ACLOperationWrite
	create          = kmsg.ACLOperationCreate
	remove          = kmsg.ACLOperationDelete
	alter           = kmsg.ACLOperationAlter
	describe        = kmsg.ACLOperationDescribe
	clusterAction   = kmsg.ACLOperationClusterAction
	describeConfigs = kmsg.ACLOperationDescribeConfigs
	alterConfigs    = kmsg.ACLOperationAlterConfigs
	idempotentWrite = kmsg.ACLOperationIdempotentWrite
)

// needs is what an API's caller must be allowed on each resource that the request touches. Topics, groups, transactions
// and the security settings can only be reached through a permit, which refuses a kind that is left out here to everyone.
type needs struct {
	topic, group, transaction, cluster kmsg.ACLOperation
	// instead is an operation on the cluster that does in place of the others.
	instead kmsg.ACLOperation
}

// A permit decides what one request may do, by the ACLs as they are at each decision.
type permit struct {
	needs  needs
	server *server
	caller access.Caller
	exempt bool
}

type permitKey struct{}

func (p permit) into(ctx context.Context) context.Context {
	return context.WithValue(ctx, permitKey{}, p)
}

func permitOf(ctx context.Context) permit { return ctx.Value(permitKey{}).(permit) }

// unbound reports whether ACLs mean nothing to the caller.
func (p permit) unbound() bool { return p.exempt || !p.server.store.Policy().Binds(p.caller) }

func (p permit) may(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return op != 0 && (p.exempt || p.server.store.Policy().Allows(p.caller, op, kind, name))
}

func (p permit) mayOnTopic(op kmsg.ACLOperation, name string) bool {
	return p.may(op, kmsg.ACLResourceTypeTopic, name)
}

func (p permit) mayOnCluster(op kmsg.ACLOperation) bool {
	return p.may(op, kmsg.ACLResourceTypeCluster, access.ClusterName)
}

// covers is for leaving out of a list what the caller may not know of. The methods below are for what a request names.
func (p permit) covers(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return p.may(op, kind, name) || op != 0 && p.mayOnCluster(p.needs.instead)
}

func (p permit) topic(name string) error {
	return p.require(p.needs.topic, kmsg.ACLResourceTypeTopic, name, kerr.TopicAuthorizationFailed)
}

func (p permit) group(id string) error {
	return p.require(p.needs.group, kmsg.ACLResourceTypeGroup, id, kerr.GroupAuthorizationFailed)
}

func (p permit) transaction(id string) error {
	return p.require(p.needs.transaction, kmsg.ACLResourceTypeTransactionalId, id, kerr.TransactionalIDAuthorizationFailed)
}

func (p permit) cluster() error {
	return p.require(p.needs.cluster, kmsg.ACLResourceTypeCluster, access.ClusterName, kerr.ClusterAuthorizationFailed)
}

// require leaves the resource's name out of the error, since a request may have given only a topic's id.
func (p permit) require(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string, code *kerr.Error) error {
	if p.covers(op, kind, name) {
		return nil
	}
	p.server.metrics.denials.Inc()
	p.server.security.logDenial.Do(func() {
		p.server.log.Info("denied", "principal", p.caller.Principal, "client", p.caller.Host,
			"operation", op, "resource", kind, "name", name[:min(len(name), maxMessage)])
	})
	return refuse(code, "no ACL allows %s to %s this %s", p.caller.Principal, op, kind)
}

var possibleOperations = map[kmsg.ACLResourceType][]kmsg.ACLOperation{
	kmsg.ACLResourceTypeTopic:   {read, write, create, remove, alter, describe, describeConfigs, alterConfigs},
	kmsg.ACLResourceTypeGroup:   {read, remove, describe, describeConfigs, alterConfigs},
	kmsg.ACLResourceTypeCluster: {create, alter, describe, clusterAction, describeConfigs, alterConfigs, idempotentWrite},
}

// operations returns a bit for each that the caller is allowed on a resource.
func (p permit) operations(kind kmsg.ACLResourceType, name string) (bits int32) {
	for _, op := range possibleOperations[kind] {
		if p.may(op, kind, name) {
			bits |= 1 << op
		}
	}
	return bits
}

func (p permit) clusterOperations() int32 {
	if !p.mayOnCluster(describe) {
		return 0
	}
	return p.operations(kmsg.ACLResourceTypeCluster, access.ClusterName)
}
