package cluster

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/internal/testkit/silttest"
)

func TestGatewaysRollTheDatabaseForwardAndEveryRecordKeepsItsOffset(t *testing.T) {
	// Each fault is prepared first. The commits from then on are lost when the function that it returns is called.
	for name, prepare := range map[string]func(*pgtest.Server) func(){
		"a standby that lags is promoted": func(db *pgtest.Server) func() {
			standby := db.AddStandby()
			standby.Lag()
			return standby.Promote
		},
		"the disk goes back to a snapshot": func(db *pgtest.Server) func() {
			backup := db.Backup()
			return func() { db.RewindDisk(backup) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, db := newLosableCluster(t)
			gateways, compactor := c.startSpooling(2), c.startCompactor()
			a, b := gateways[0], gateways[1]
			load := a.startLoad()
			groups := []*group{a.startGroup("classic", "classic"), a.startGroup("consumer", "consumer")}
			for _, g := range groups {
				g.awaitShares()
			}

			strike := prepare(db)
			load.awaitProgress()
			late := b.newReceiptBook("late")
			late.write(b, 3)
			for _, g := range groups {
				g.advance()
			}
			strike()

			load.finish()
			late.write(a, 1)
			want(t, "the offsets", late.offsets, []int64{0, 1, 2, 3})
			late.wantServedBy(a)
			a.awaitOneHealing()
			b.awaitOneHealing()
			for _, g := range groups {
				g.wantAllCommitted()
				g.mayRejoin = true
				g.awaitHeartbeats()
				g.awaitShares()
				g.advance()
			}
			eventually(t, "the compactor to go on", func() bool { return strings.Contains(compactor.Log(), "open again") })
			c.start().wantWholeLoad(load)
			c.mustRun("check")
		})
	}
}

func TestNoOffsetIsGivenTwiceWhenAGatewayIsLostWithTheCommits(t *testing.T) {
	for name, wakes := range map[string]bool{"it is dead": false, "it wakes later": true} {
		t.Run(name, func(t *testing.T) {
			c, db := newLosableCluster(t)
			gateways := c.startSpooling(2)
			survivor, lost := gateways[0], gateways[1]
			ofSurvivor, ofLost := survivor.newReceiptBook("of-survivor"), lost.newReceiptBook("of-lost")
			ofLost.write(lost, 2)
			backup := db.Backup()
			ofSurvivor.write(survivor, 3)
			ofLost.write(lost, 3)

			db.Crash()
			lost.signal(syscall.SIGSTOP)
			if !wakes {
				lost.Kill()
			}
			db.Rewind(backup)

			survivor.awaitOneHealing()
			ofLost.write(survivor, 1)
			if ofLost.last() < gapLength {
				t.Fatalf("the head did not jump: the next record got offset %d", ofLost.last())
			}
			if wakes {
				lost.signal(syscall.SIGCONT)
				ofLost.write(lost, 2)
				lost.awaitOneHealing()
				ofLost.wantServedBy(lost)
			}
			ofLost.wantServedBy(survivor)
			ofSurvivor.wantServedBy(survivor)
			want(t, "healings", survivor.metric("silt_healings_total"), 1)
		})
	}
}

func TestHealingWaitsForAGatewayThatRunsAndIsSlowToReachTheDatabase(t *testing.T) {
	c, db := newLosableCluster(t)
	prompt := c.start()
	toSlow := c.proxyPostgres()
	slow := c.start()
	awaitMembers(prompt, slow)
	backup := db.Backup()
	book := slow.newReceiptBook("orders")
	book.write(slow, 3)

	toSlow.Cut()
	toSlow.Stall() // As a pooler does while it has no server.
	db.Rewind(backup)
	prompt.awaitLogged("waiting for what it remembers")
	toSlow.Heal()

	prompt.awaitOneHealing()
	book.write(prompt, 1)
	want(t, "the offsets", book.offsets, []int64{0, 1, 2, 3})
	book.wantServedBy(prompt)
}

func TestAnotherGatewayHealsWhenTheHealerDies(t *testing.T) {
	c, db := newLosableCluster(t)
	bucket := c.proxyBucket(drivers["minio"])
	a, b := c.startPair()
	backup := db.Backup()
	book := a.newReceiptBook("orders")
	book.write(a, 2)
	book.write(b, 2)

	bucket.Stall()
	db.Rewind(backup)
	gateways := []gateway{a, b}
	isHealing := func(g gateway) bool { return strings.Contains(g.Log(), "this gateway is rolling it forward") }
	eventually(t, "a healer", func() bool { return slices.ContainsFunc(gateways, isHealing) })
	healer := slices.IndexFunc(gateways, isHealing)
	other := gateways[1-healer]
	gateways[healer].Kill()
	eventually(t, "an explanation", func() bool {
		status, body := other.get("/readyz")
		return status == http.StatusOK && strings.Contains(body, "rolling it forward")
	})
	want(t, "silt_database_closed", other.metric("silt_database_closed"), 1)
	bucket.Heal()

	other.awaitOneHealing()
	book.write(other, 1)
	want(t, "the offsets", book.offsets, []int64{0, 1, 2, 3, 4})
	book.wantServedBy(other)
}

func TestAGatewayThatReachesACopyLeavesTheOriginalAndHealsNothingWhileAnotherServes(t *testing.T) {
	for name, failover := range map[string]bool{"the copy takes over": true, "it was a mistake": false} {
		t.Run(name, func(t *testing.T) {
			c, db := newLosableCluster(t)
			original := c.connectPostgres()
			toLate := c.proxyPostgres()
			late := c.start()
			c.postgres = db.URL()
			toEarly := c.proxyPostgres()
			early := c.start()
			awaitMembers(early, late)
			book := early.newReceiptBook("orders")
			clone := pgtest.Addr(db.Clone().URL())
			book.write(early, 2)

			// Only new connections go to the copy, as after a change of a DNS name. To have one opened while others remain,
			// the old ones are ended one at a time, and the rest are kept busy.
			toEarly.Retarget(clone)
			eventually(t, "the gateway to reach the copy", func() bool {
				_, err := original.Exec(t.Context(), `
					SELECT pg_terminate_backend(pid) FROM (
						SELECT pid FROM pg_stat_activity WHERE application_name = 'silt' ORDER BY backend_start LIMIT 1) AS oldest;
					LOCK incarnation;
					SELECT pg_sleep(0.5)`)
				must(t, err)
				return strings.Contains(early.Log(), "answered the roll call")
			})
			early.awaitLogged("other gateways are serving from another copy")
			eventually(t, "its lease in the original to run out", func() bool {
				return holds(t, original, `SELECT expires_at < now() FROM gateways WHERE node_id = $1`, early.NodeID())
			})
			book.write(late, 2)

			moved, to := toEarly, pgtest.Addr(db.URL())
			if failover {
				moved, to = toLate, clone
				db.Crash()
			}
			moved.Retarget(to)
			moved.Cut()
			moved.Heal()
			book.write(early, 1)
			book.write(late, 1)
			want(t, "the offsets", book.offsets, []int64{0, 1, 2, 3, 4, 5})
			book.wantServedBy(early)
			want(t, "the gateway has healed", early.metric("silt_healings_total") > 0, failover)
		})
	}
}

func TestARestartOfPostgresNeedsNeitherTheBucketNorEveryGateway(t *testing.T) {
	c, db := newLosableCluster(t)
	bucket := c.proxyBucket(drivers["minio"])
	gateways := c.startSpooling(3)
	awake, asleep := gateways[0], gateways[2]
	book := awake.newReceiptBook("orders")
	book.write(asleep, 2)

	bucket.Stall()
	asleep.signal(syscall.SIGSTOP)
	db.Crash()
	db.Restart()
	book.write(awake, 2)
	asleep.signal(syscall.SIGCONT)
	book.write(asleep, 1)

	want(t, "the offsets", book.offsets, []int64{0, 1, 2, 3, 4})
	for _, g := range gateways {
		want(t, "healings", g.metric("silt_healings_total"), 0)
	}
}

func TestAGatewayThatWakesToFindItsCommitsMissingClosesTheDatabaseAgain(t *testing.T) {
	c := newCluster(t)
	awake, asleep := c.startPair()
	book := awake.newReceiptBook("orders")
	book.write(asleep, 2)

	// This looks like a restart to everyone but the sleeper, whose renewals it takes back.
	asleep.signal(syscall.SIGSTOP)
	_, err := c.connectPostgres().Exec(t.Context(), fmt.Sprintf(`
		UPDATE gateways SET expires_at = expires_at - interval '2 s' WHERE node_id = %d;
		UPDATE incarnation SET started_at = now(), written_by = pg_current_xact_id()::xid`, asleep.NodeID()))
	must(t, err)
	awake.awaitLogged("the database is open again")
	asleep.signal(syscall.SIGCONT)

	awake.awaitOneHealing()
	book.write(asleep, 1)
	want(t, "the offsets", book.offsets, []int64{0, 1, 2})
}

func TestADumpThatIsLoadedOverTheRunningDatabaseIsHealed(t *testing.T) {
	c := newCluster(t)
	c.postgres = pgtest.NewRole(t).URL
	g := c.start()
	book := g.newReceiptBook("orders")
	book.write(g, 2)
	dump, err := c.postgresTool("pg_dump", "--clean", "--if-exists").Output()
	must(t, err)
	book.write(g, 2)

	// Dropping the tables can deadlock with the gateway, and the dump is then loaded again.
	eventually(t, "the dump to be loaded", func() bool {
		psql := c.postgresTool("psql", "-q", "-v", "ON_ERROR_STOP=1")
		psql.Stdin = strings.NewReader(string(dump))
		out, err := psql.CombinedOutput()
		if err != nil && !strings.Contains(string(out), "deadlock") {
			t.Fatalf("psql: %v: %s", err, out)
		}
		return err == nil
	})
	g.awaitOneHealing()
	book.write(g, 1)
	want(t, "the offsets", book.offsets, []int64{0, 1, 2, 3, 4})
	book.wantServedBy(g)
}

func TestAGatewayOutlivesTheDestructionAndRestoreOfItsDatabase(t *testing.T) {
	c, db := newLosableCluster(t)
	old := c.startSpooling(1)[0]
	book := old.newReceiptBook("orders")
	book.write(old, 3)
	c.awaitRound()

	db.Destroy()
	old.awaitLogged("run `silt restore`, and this process will go on")
	c.wantRefusedStart("the database is empty")
	c.mustRun("restore", "--yes")
	old.awaitOneHealing()

	// A quorum write succeeds only if the old gateway has taken up the new database's peer secret.
	fresh := c.start("--spool", t.TempDir())
	awaitMembers(old, fresh)
	for _, g := range []gateway{old, fresh} {
		eventually(t, "a write to the spools", func() bool {
			book.write(g, 1)
			return g.metric(`silt_chunks_total{durable="spools"}`) > 0
		})
	}
	book.wantServedBy(old)
}

func TestACopyOfTheDatabaseCannotStartBesideTheOriginal(t *testing.T) {
	c, db := newLosableCluster(t)
	g := c.start()
	book := g.newReceiptBook("orders")
	book.write(g, 2)
	c.awaitRound() // So the copy is level with the archive, and looks just like the original after a restart.

	staging := *c
	staging.postgres = db.Clone().URL()
	staging.wantRefusedStart("this database is a copy")
	if compactor, err := silttest.StartCompactor(t.Context(), silttest.Config{Binary: binary, Postgres: staging.postgres, Bucket: c.bucket}); err == nil {
		compactor.Kill()
		t.Fatal("a compactor started on the copy")
	}

	book.write(g, 1)
	c.awaitRound()
	want(t, "the offsets", book.offsets, []int64{0, 1, 2})
	want(t, "healings", g.metric("silt_healings_total"), 0)
}

func TestADatabaseThatNoGatewayVouchesForStartsOnlyIfTheClusterWasStopped(t *testing.T) {
	c, db := newLosableCluster(t)
	g := c.start()
	book := g.newReceiptBook("orders")
	book.write(g, 2)
	must(t, g.Stop())
	stopped := db.Backup()

	db.Rewind(stopped)
	g = c.start()
	book.write(g, 1)
	want(t, "the offsets", book.offsets, []int64{0, 1, 2})
	c.awaitRound()
	running := db.Backup()
	g.Kill()

	db.Rewind(running)
	c.wantRefusedStart("while gateways were using it")
	db.RewindDisk(stopped)
	c.wantRefusedStart("archive is ahead of this database")
}
