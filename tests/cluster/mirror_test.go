package cluster

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/internal/testkit/authtest"
)

func TestAMirrorFollowsItsSourceUntilTheTopicIsPromoted(t *testing.T) {
	s := newStandby(t)
	admin, sh := s.source.connect(), s.shell()
	p := admin.createTopic("orders", 1)
	s.source.store("orders", keyed("a=1", "b=2", "c=3")...)
	s.source.shell().run("topics", "trim", "orders", "--before=1", "--yes")
	s.source.transact("orders", kgo.TryAbort, keyed("d=aborted")...)
	s.source.transact("orders", kgo.TryCommit, keyed("e=committed")...)
	s.source.commitFor("billing", p, 2)
	admin.wantStored(admin.createTopic("taken", 1), batchOf("theirs"), 0)
	ours := s.target.connect().createTopic("taken", 1)
	admin.createTopic("left-out", 1)

	m := s.startMirror("--exclude-topics=left-.*")
	s.awaitHead(p, 7)
	sh.wantOutput("2\n3\ncommitted\n", "consume", "orders")
	eventually(t, "the group's offset", func() bool { return s.target.committedBy("billing", p) == 2 })
	m.awaitLog(`topic=taken err="its name is taken`)
	want(t, "the end of the ordinary topic", s.target.connect().head(ours), 0)
	sh.wantFailure("no mirrored topic", "mirror", "promote", "taken", "--yes")

	admin.growToTwoPartitions("orders")
	admin.configureTopic("orders", "retention.ms", "123456789012")
	admin.wantStored(partition{"orders", 1}, batchOf("in a new partition"), 0)
	admin.wantStored(admin.createTopic("new", 1), batchOf("in a new topic"), 0)
	s.awaitHead(partition{"orders", 1}, 1)
	s.awaitHead(partition{"new", 0}, 1)
	eventually(t, "the new config", func() bool { return strings.Contains(sh.run("topics", "describe", "orders", "--json"), "123456789012") })
	m.awaitMetric(`silt_mirror_lag_offsets{topic="orders"} 0`)
	m.awaitMetric("silt_mirror_refused_topics 1")
	wantText(t, sh.run("mirror", "verify", "--topics=orders,new"), "No difference found.")
	want(t, "the excluded topic is there", strings.Contains(sh.run("topics"), "left-out"), false)

	// With this interval, only the promotion copies the last offset.
	must(t, m.Stop(waitTimeout))
	sh.wantFailure("no mirror is running", "mirror", "promote", "orders", "--yes")
	m = s.startMirror("--sync-interval=1h", "--topics=orders,new")
	m.awaitLog("the first copy is complete")
	wantText(t, sh.run("mirror", "promote", "orders", "--dry-run"), "cannot be undone")
	sh.wantFailure("pass --yes", "mirror", "promote", "orders")
	admin.beginTransaction().write(admin, p)
	s.source.commitFor("billing", p, 7)
	wantText(t, sh.run("mirror", "promote", "orders", "--yes"), "Promoted topic orders", "Aborted 1 open transaction")
	want(t, "the group's last offset", s.target.committedBy("billing", p), 7)
	s.target.store("orders", keyed("f=on Silt")...)
	sh.wantOutput("2\n3\ncommitted\non Silt\n", "consume", "orders", "--partition=0")
	wantText(t, sh.run("mirror", "promote", "orders"), "already promoted")
	s.operate(0, "check", "--deep")
}

func TestMirrorsShareTheWorkAndLoseNothingToKillsOrARestore(t *testing.T) {
	const partitions = 8
	s := newStandby(t)
	admin := s.source.connect()
	admin.createTopic("events", partitions)
	rounds := 0
	write := func() {
		for i := range int32(partitions) {
			admin.wantStored(partition{"events", i}, batchOf(fmt.Sprint(rounds), "and another"), 2*rounds)
		}
		rounds++
	}
	write()
	a, b := s.startMirror(), s.startMirror()
	a.awaitMetric("silt_mirror_partitions 4")
	b.awaitMetric("silt_mirror_partitions 4")
	for range 3 {
		write()
		a.Kill()
		a = s.startMirror()
		write()
	}
	a.Kill()
	write()
	b.awaitMetric("silt_mirror_partitions 8")
	wantRow(t, s.shell().run("mirror", "verify", "--wait=1m"), "events", fmt.Sprint(2*rounds*partitions), "0", "0")
	s.operate(0, "check", "--deep")

	must(t, b.Stop(waitTimeout))
	must(t, s.target.Stop())
	s.cluster = s.onEmptyDatabase()
	s.runRestore("--yes")
	s.target = s.start()
	write()
	s.startMirror()
	wantRow(t, s.shell().run("mirror", "verify", "--wait=1m"), "events", fmt.Sprint(2*rounds*partitions), "0", "0")
	s.operate(0, "check", "--deep")
}

func TestATopicStopsIfTheSourceNoLongerContinuesIt(t *testing.T) {
	s := newStandby(t)
	admin, sh := s.source.connect(), s.shell()
	topics := []string{"recreated", "overtaken", "app-repartition", "replaced"}
	for _, topic := range topics {
		admin.wantStored(admin.createTopic(topic, 1), batchOf("copied"), 0)
	}
	admin.configureTopic("app-repartition", "retention.ms", "-1")
	m := s.startMirror()
	for _, topic := range topics {
		s.awaitHead(partition{topic, 0}, 1)
	}
	must(t, m.Stop(waitTimeout))

	admin.deleteTopic("recreated")
	admin.createTopic("recreated", 1)
	admin.wantStored(partition{"recreated", 0}, batchOf("other"), 0)
	for _, topic := range topics[:3] {
		admin.wantStored(partition{topic, 0}, batchOf("missed"), 1)
		admin.wantStored(partition{topic, 0}, batchOf("later"), 2)
	}
	s.source.shell().run("topics", "trim", "overtaken", "--before=2", "--yes")
	s.source.shell().run("topics", "trim", "app-repartition", "--before=2", "--yes")
	m = s.startMirror()
	s.awaitStop("recreated", "created again")
	s.awaitStop("overtaken", "retention overtook the mirror, and deleted offsets 1 to 1")
	s.awaitHead(partition{"app-repartition", 0}, 3)
	m.awaitMetric("silt_mirror_stopped_topics 2")
	must(t, m.Stop(waitTimeout))

	right := s.source
	s.source = s.another().start()
	s.source.connect().wantStored(s.source.connect().createTopic("replaced", 1), batchOf("of", "another cluster"), 0)
	m = s.startMirror("--topics=replaced")
	m.awaitLog("a copy from another cluster.*correct --from")
	m.awaitMetric("silt_mirror_refused_topics 1")
	must(t, m.Stop(waitTimeout))
	for _, topic := range []string{"recreated", "overtaken", "replaced"} {
		sh.wantOutput("copied\n", "consume", topic)
	}
	s.source = right
	admin.wantStored(partition{"replaced", 0}, batchOf("from the right source"), 1)
	s.startMirror("--topics=replaced")
	s.awaitHead(partition{"replaced", 0}, 2)
	wantText(t, sh.run("mirror", "promote", "recreated", "overtaken", "--force", "--yes"), "may be missing", "Promoted topic overtaken")
	s.target.store("recreated", keyed("a=on Silt")...)
	sh.wantOutput("copied\non Silt\n", "consume", "recreated")
}

func TestATopicStopsIfItsSourceIsTruncated(t *testing.T) {
	s := newStandby(t)
	admin := s.source.connect()
	short, regrown, alike := admin.createTopic("short", 1), admin.createTopic("regrown", 1), admin.createTopic("alike", 1)
	admin.wantStored(alike, batchOf("kept"), 0)
	admin.wantStored(short, batchOf("kept"), 0)
	admin.wantStored(regrown, batchOf("kept"), 0)
	must(t, s.source.Stop())
	earlier := s.origin.onCopiedBucket().onEmptyDatabase()
	earlier.runRestore("--yes")
	then := earlier.start()
	then.connect().wantStored(regrown, batchOf("not", "what was copied"), 1)
	then.connect().wantStored(alike, batchOf("as long as what was copied"), 1)

	s.source = s.origin.start()
	m := s.startMirror()
	for _, p := range []partition{short, regrown, alike} {
		s.source.connect().wantStored(p, batchOf("lost"), 1)
		s.awaitHead(p, 2)
	}
	must(t, m.Stop(waitTimeout))
	s.source = then
	s.startMirror()
	for _, p := range []partition{short, regrown, alike} {
		s.awaitStop(p.topic, "truncated")
		s.target.connect().wantLog(p, "kept", "lost")
	}
}

func TestAPromotionWaitsWhileTheSourceGrows(t *testing.T) {
	s := newStandby(t)
	admin := s.source.connect()
	p := admin.createTopic("orders", 1)
	s.startMirror()
	s.awaitHead(p, 0)
	promotion := s.shell().onTerminal("mirror", "promote", "orders")
	promotion.await("Type yes")
	promotion.press("yes\n")
	written := 0
	eventually(t, "the promotion to wait", func() bool {
		admin.wantStored(p, batchOf("more"), written)
		written++
		s.awaitHead(p, written)
		return strings.Contains(promotion.text(), "Waiting: orders is")
	})
	wantText(t, promotion.wantExit(0), "Promoted topic orders")
	want(t, "the end of the copy", s.target.connect().head(p), written)
}

func TestASecuredSourceIsMirroredWithItsACLs(t *testing.T) {
	c, ca := newCluster(t), authtest.NewAuthority(t)
	s := &standby{cluster: c, target: c.start("--acls", "--superusers=User:ANONYMOUS")}
	s.source = c.another().start(serving(ca.Issue(named("source")), "--listen=sasl_ssl://127.0.0.1:0", "--admin-password", adminPassword)...)
	theirs := s.source.shell("SILT_CA="+ca.File, "SILT_USER=admin", "SILT_PASSWORD="+adminPassword)
	theirs.run("topics", "create", "orders")
	theirs.piping("secret\n").run("produce", "orders")
	theirs.run("acls", "allow", "billing", "--consume=orders")

	login := flags("--from-ca", ca.File, "--from-user=admin")
	s.shell().wantFailure("check --from-user, --from-password", append([]string{"mirror", "--from-password=wrong"}, login...)...)
	login = append(login, "--from-password", adminPassword)
	m := s.startMirror(append(login, "--copy-acls")...)
	wantRow(t, s.shell().run(append([]string{"mirror", "verify", "--wait=1m"}, login...)...), "orders", "1", "0", "0")
	db := c.connectPostgres()
	granted := func(user string) bool {
		return holds(t, db, "SELECT EXISTS (SELECT FROM acls WHERE principal = $1)", []byte("User:"+user))
	}
	eventually(t, "the ACL", func() bool { return granted("billing") })
	want(t, "the password is logged or stored", strings.Contains(m.Log()+c.backUp(), adminPassword), false)

	must(t, m.Stop(waitTimeout))
	s.shell().run("acls", "allow", "local", "--consume=orders")
	theirs.run("acls", "revoke", "billing", "--all", "--yes")
	theirs.run("acls", "allow", "moved", "--consume=orders")
	m = s.startMirror(append(login, "--copy-acls")...)
	eventually(t, "the revocation", func() bool { return granted("moved") && !granted("billing") })
	want(t, "an ACL that was made on Silt is kept", granted("local"), true)

	s.shell().run("mirror", "promote", "orders", "--force", "--yes")
	theirs.run("acls", "revoke", "moved", "--all", "--yes")
	m.awaitLog("ACLs are no longer copied")
	want(t, "an application that has moved keeps its rights", granted("moved"), true)
}

func TestAStandbyShowsItsFirstCopyAndTakesOverFromALostSource(t *testing.T) {
	s := newStandby(t)
	p := s.source.connect().createTopic("orders", 1)
	s.source.store("orders", keyed("a=1", "b=2")...)
	s.source.commitFor("billing", p, 1)
	commits, err := s.connectPostgres().Begin(t.Context())
	must(t, err)
	_, err = commits.Exec(t.Context(), "LOCK mirror_positions IN EXCLUSIVE MODE") // No copy commits until the bar has been seen.
	must(t, err)
	mirror := s.shell().onTerminal("mirror")
	t.Cleanup(func() { _ = mirror.cmd.Process.Kill() })
	mirror.await("Copying")
	must(t, commits.Rollback(t.Context()))
	mirror.await("the first copy is complete")
	eventually(t, "the group's offset", func() bool { return s.target.committedBy("billing", p) == 1 })

	s.source.Kill()
	sh := s.shell()
	wantText(t, sh.run("mirror", "status", "--json"), `"topic"`, `"orders"`)
	wantText(t, sh.run("mirror", "promote", "--force", "--yes", "orders"), "Promoted topic orders")
	s.target.store("orders", keyed("c=on the standby")...)
	sh.wantOutput("1\n2\non the standby\n", "consume", "orders")
	must(t, mirror.cmd.Process.Signal(os.Interrupt))
	mirror.wantExit(0)
}
