package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const produceRate, fetchRate = "producer_byte_rate", "consumer_byte_rate"

type (
	quotaChange = kmsg.AlterClientQuotasRequestEntry
	quotaOp     = kmsg.AlterClientQuotasRequestEntryOp
	quotaFilter = kmsg.DescribeClientQuotasRequestComponent
)

// quota takes an entity of the form "type=name,type", where a type without a name stands for its default.
func quota(entity string, ops ...quotaOp) quotaChange {
	change := quotaChange{Ops: ops}
	for part := range strings.FieldsFuncSeq(entity, func(r rune) bool { return r == ',' }) {
		kind, name := splitConfig(part)
		change.Entity = append(change.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: name})
	}
	return change
}

func limit(key string, value float64) quotaOp { return quotaOp{Key: key, Value: value} }

func exactly(kind, name string) quotaFilter { return quotaFilter{EntityType: kind, Match: &name} }

// alterQuota returns once the change has taken effect.
func (c *client) alterQuota(change quotaChange) (code int16) {
	c.t.Helper()
	entry := only(c.t, ask(c, &kmsg.AlterClientQuotasRequest{Entries: []quotaChange{change}}).Entries)
	want(c.t, "parts of the entity", len(entry.Entity), len(change.Entity))
	c.settle()
	return entry.ErrorCode
}

// quotas returns lines of the form "entity key=value", sorted.
func (c *client) quotas(strict bool, filters ...quotaFilter) (lines []string) {
	c.t.Helper()
	resp := ask(c, &kmsg.DescribeClientQuotasRequest{Components: filters, Strict: strict})
	wantCode(c.t, resp.ErrorCode, noError)
	for _, entry := range resp.Entries {
		parts := each(entry.Entity, func(e kmsg.DescribeClientQuotasResponseEntryEntity) string {
			if e.Name == nil {
				return e.Type
			}
			return e.Type + "=" + *e.Name
		})
		slices.Sort(parts)
		for _, v := range entry.Values {
			lines = append(lines, fmt.Sprint(strings.Join(parts, ","), " ", v.Key, "=", v.Value))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestQuotasAreSetReplacedAndRemoved(t *testing.T) {
	forEachVersion(t, kmsg.AlterClientQuotas, func(t *testing.T, c *client, _ int16) {
		name := newUserName()
		user, filter := "user="+name, exactly("user", name)
		ask(c, &kmsg.AlterClientQuotasRequest{Entries: []quotaChange{quota(user, limit(produceRate, 1))}, ValidateOnly: true})
		c.settle()
		want(t, "after a dry run", c.quotas(false, filter), nil)

		wantCode(t, c.alterQuota(quota(user, limit(produceRate, 1000), limit(fetchRate, 2000))), noError)
		wantCode(t, c.alterQuota(quota(user, limit(produceRate, 3000))), noError)
		want(t, "quotas", c.quotas(false, filter), list(user+" consumer_byte_rate=2000", user+" producer_byte_rate=3000"))

		wantCode(t, c.alterQuota(quota(user, quotaOp{Key: produceRate, Remove: true}, quotaOp{Key: fetchRate, Remove: true})), noError)
		want(t, "after their removal", c.quotas(false, filter), nil)
	})
}

func TestDescribeClientQuotasFilters(t *testing.T) {
	name, clientID := newUserName(), newName()
	entities := list("client-id,user="+name, "client-id="+clientID, "client-id="+clientID+",user="+name, "user="+name)
	for _, entity := range entities {
		wantCode(t, connect(t).alterQuota(quota(entity, limit(fetchRate, 5))), noError)
	}
	lines := each(entities, func(entity string) string { return entity + " consumer_byte_rate=5" })
	withDefault, clientAlone, both, userAlone := lines[0], lines[1], lines[2], lines[3]
	user := exactly("user", name)

	forEachVersion(t, kmsg.DescribeClientQuotas, func(t *testing.T, c *client, _ int16) {
		want(t, "of the user", c.quotas(false, user), list(withDefault, both, userAlone))
		want(t, "of the user alone", c.quotas(true, user), list(userAlone))
		want(t, "of the client", c.quotas(false, exactly("client-id", clientID)), list(clientAlone, both))
		want(t, "of the default client", c.quotas(true, user, quotaFilter{EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeDefault}), list(withDefault))
		want(t, "of any client", c.quotas(true, user, quotaFilter{EntityType: "client-id", MatchType: kmsg.QuotasMatchTypeAny}), list(withDefault, both))
		want(t, "among all", slices.Contains(c.quotas(false), both), true)
		want(t, "of no entity", c.quotas(true), nil)
		want(t, "of an address", c.quotas(false, exactly("ip", "127.0.0.3")), nil)
	})
}

func TestDescribeClientQuotasRefusesBadFilters(t *testing.T) {
	c := connect(t)
	for name, tc := range map[string]struct {
		filters []quotaFilter
		want    *kerr.Error
	}{
		"an unknown type":       {[]quotaFilter{exactly("team", "a")}, kerr.UnsupportedVersion},
		"an empty type":         {[]quotaFilter{exactly("", "a")}, kerr.InvalidRequest},
		"a type twice":          {[]quotaFilter{exactly("user", "a"), exactly("user", "b")}, kerr.InvalidRequest},
		"no name to match":      {[]quotaFilter{{EntityType: "user"}}, kerr.InvalidRequest},
		"an address and a user": {[]quotaFilter{exactly("ip", "127.0.0.3"), exactly("user", "a")}, kerr.InvalidRequest},
	} {
		wantAnswer(t, name, ask(c, &kmsg.DescribeClientQuotasRequest{Components: tc.filters}).ErrorCode, tc.want)
	}
}

func TestABadQuotaChangesNothing(t *testing.T) {
	c, name := connect(t), newUserName()
	user, good := "user="+name, limit(fetchRate, 5)
	for what, change := range map[string]quotaChange{
		"no entity":       quota("", good),
		"an unknown type": quota(user+",team=a", good),
		"an empty name":   quota("user=", good),
		"an unknown key":  quota(user, good, limit("speed", 1)),
		"a key twice":     quota(user, good, good),
		"zero":            quota(user, good, limit(produceRate, 0)),
		"a negative rate": quota(user, good, limit(produceRate, -1)),
		"a fraction":      quota(user, good, limit(produceRate, 1.5)),
	} {
		wantAnswer(t, what, c.alterQuota(change), kerr.InvalidRequest)
	}
	want(t, "quotas", c.quotas(false, exactly("user", name)), nil)

	ask(c, &kmsg.AlterClientQuotasRequest{Entries: []quotaChange{quota(user+",team=a", good), quota(user, good)}})
	c.settle()
	want(t, "a good one after a bad one", c.quotas(false, exactly("user", name)), list(user+" consumer_byte_rate=5"))
}

func TestQuotasOtherThanByteRates(t *testing.T) {
	c, user := connect(t), "user="+newUserName()
	for _, change := range []quotaChange{
		quota(user, limit("request_percentage", 50)),
		quota(user, limit("controller_mutation_rate", 50)),
		quota("ip=127.0.0.2", limit("connection_creation_rate", 50)),
	} {
		wantAnswer(t, change.Ops[0].Key, c.alterQuota(change), pick(byteRatesOnly, noError, kerr.InvalidRequest))
	}
}
