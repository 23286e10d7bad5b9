package conformance

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEveryAPIIsAuthorized(t *testing.T) {
	c := withACLs(t)
	required := siltVersions()
	if !broker.isKafka {
		required = advertisedVersions(ask(c, apiVersionsRequest()))
	}
	for key := range required {
		want(t, key.Name()+" has a row", slices.ContainsFunc(guardedRequests, func(row guardedRequest) bool { return row.key == key }), true)
	}
	for _, row := range guardedRequests {
		served := servedVersions(row.key)
		versions := versionRange{max(served.min, row.from), cmp.Or(row.to, served.max)}
		// A request that changes the scene needs a new scene each time, so only the lowest
		// and highest versions are tried with an authorized caller.
		for _, version := range slices.Compact([]int16{versions.min, versions.max}) {
			t.Run(strings.TrimSpace(fmt.Sprint(row.key.Name(), " v", version, " ", row.variant)), func(t *testing.T) {
				t.Parallel()
				if len(row.needs) == 0 {
					resp := dial(t, siteOf(t).addr).exchange(row.request(nil), version)
					want(t, "errors", errorCodes(resp), errorsOf(cmp.Or(row.served, noError)))
					return
				}
				row.check(newScene(t), versions, version)
			})
		}
	}
}

func TestNoAPIIsServedBeforeALogin(t *testing.T) {
	withACLs(t)
	s := newScene(t)
	before := s.state()
	for _, row := range guardedRequests {
		if !slices.Contains([]kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}, row.key) {
			c := dial(t, siteOf(t).loginAddr).pin(row.key, cmp.Or(row.to, apis[row.key].max))
			c.send(row.request(s))
			want(t, row.key.Name(), c.conn.ExpectClose(), nil)
		}
	}
	want(t, "the scene", s.state(), before)
}

func errorsOf(answer *kerr.Error) []int16 {
	if answer == noError {
		return nil
	}
	return codesOf(answer)
}

// An intruder is a caller who lacks one of the ACLs that a request needs, or that one and all that are checked after it.
type intruder struct {
	*client
	who   string
	lacks need
	// seesTopic says that it may describe the topic, and so learn its name and id.
	seesTopic bool
}

func (row guardedRequest) check(s *scene, versions versionRange, version int16) {
	t := s.admin.t
	if row.prepare != nil {
		row.prepare(s)
	}
	authorized, intruders := row.callers(s)
	before := s.state()
	for v := versions.min; v <= versions.max; v++ {
		for _, in := range intruders {
			req, what := row.request(s), fmt.Sprint("at v", v, ", ", in.who)
			resp := in.exchange(req, v)
			want(t, what+" got errors", errorCodes(resp), errorsOf(in.lacks.lacking))
			learnt := slices.DeleteFunc(s.revealed(req, resp), func(name string) bool {
				return in.seesTopic && name == "topic name" || row.key == kmsg.AlterShareGroupOffsets && name == "topic id" && pick(smallDifferences, true, false)
			})
			want(t, what+" learnt", strings.Join(learnt, ", "), "")
		}
		// A refusal must not show whether a name is in use. An id cannot be guessed, so requests that name one are exempt.
		if req := row.request(s.ghost()); !namesID(row.request(s), v, s.p.id) {
			want(t, fmt.Sprint("at v", v, ", errors about what does not exist"), errorCodes(intruders[0].exchange(req, v)), errorsOf(row.needs[0].lacking))
		}
	}
	want(t, "the scene after the refusals", s.state(), before)

	req := row.request(s)
	resp := authorized.exchange(req, version)
	want(t, "the authorized caller's errors", errorCodes(resp), errorsOf(cmp.Or(row.served, noError)))
	// These also show that the checks above can fail.
	want(t, "it changed the scene", s.state() != before, row.effect == changes)
	if row.effect == reveals {
		want(t, "it learnt something", len(s.revealed(req, resp)) > 0, true)
	}
}

func namesID(req kmsg.Request, version int16, id topicID) bool {
	req.SetVersion(version)
	return bytes.Contains(req.AppendTo(nil), id[:])
}

// callers returns a user who has exactly the ACLs that the row needs, and the intruders
// who must be refused. The first intruder has no ACL at all.
func (row guardedRequest) callers(s *scene) (authorized *client, intruders []intruder) {
	t := s.admin.t
	var acls []acl
	grant := func(u user, needs ...need) (granted []acl) {
		for _, n := range needs {
			for _, name := range s.names(n.kind) {
				granted = append(granted, u.may(n.op, n.kind, name))
			}
		}
		return granted
	}
	users := s.admin.newUsers(2 + 2*len(row.needs))
	intruders = []intruder{
		{client: users[0].connect(t), who: "a user without ACLs", lacks: row.needs[0]},
		{client: dial(t, siteOf(t).addr), who: "an anonymous caller", lacks: row.needs[0]},
	}
	for i, n := range row.needs {
		without, allBut := users[2+2*i], users[3+2*i]
		others := slices.Delete(slices.Clone(row.needs), i, i+1)
		acls = slices.Concat(acls, grant(without, others...), grant(allBut, append(others, need{op: opAll, kind: n.kind})...),
			each(grant(allBut, n), acl.denied))
		intruders = append(intruders,
			intruder{client: without.connect(t), who: fmt.Sprint("a user without ", n), lacks: n},
			intruder{allBut.connect(t), fmt.Sprint("a user with all but ", n), n, n.kind == onTopic && n.op != opDescribe})
	}
	s.admin.addACLs(append(acls, grant(users[1], row.needs...)...)...)
	return users[1].connect(t), intruders
}
