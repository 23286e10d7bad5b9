//go:build chaos && linux

package chaos

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/silt/silt/internal/testkit/history"
	"github.com/silt/silt/internal/testkit/pgtest"
)

// A disaster takes commits from Postgres, or makes a second database. When strike returns, the cluster takes writes again.
type disaster struct {
	name   string
	strike func(*round)
}

var disasters = []disaster{
	{"rewind", func(r *round) { r.healed(r.rewind(r.db.Rewind), 0) }},
	// To Postgres this is a restart, so only gateways that remember their commits can notice it.
	{"rewind-disk", func(r *round) { r.healed(r.rewind(r.db.RewindDisk), 0) }},
	{"rewind-kill-one", func(r *round) { r.healed(r.rewind(r.db.Rewind), 1) }},
	{"rewind-kill-some", func(r *round) { r.healed(r.rewind(r.db.Rewind), 2+r.luck.IntN(2)) }},
	{"rewind-kill-all", func(r *round) { r.restored(r.rewind(r.db.Rewind), r.gateways, r.restore) }},
	{"promote", func(r *round) { r.healed(r.lagStandby(), 0) }},
	{"promote-kill-one", func(r *round) { r.healed(r.lagStandby(), 1) }},
	{"destroy", func(r *round) { r.restored(r.db.Destroy, r.members(), r.restore) }},
	{"destroy-beside-gateways", func(r *round) { r.restored(r.db.Destroy, nil, r.restore) }},
	{"kill-restore", func(r *round) { r.restored(r.db.Destroy, r.members(), r.restoreAtSecondTry) }},
	{"clone", func(r *round) { r.clone(false) }},
	{"clone-in-the-dark", func(r *round) { r.clone(true) }},
}

// lateAnswers is how long an answer may take to reach its client after Postgres has decided it. A gateway answers a produce
// only once all its partitions are done, so one that Postgres has not committed holds up the others for as long as a produce is held.
const lateAnswers = producesHeld + 2*time.Second

// producesHeld is how long a gateway holds a produce whose own timeout is shorter.
const producesHeld = 5 * time.Second

// A round is one trial as it goes on.
type round struct {
	*ordeal
	trial
	luck *rand.Rand

	returned time.Time     // When there was a Postgres again.
	calm     chan struct{} // Closed once the circumstance has ended.
	topic    string        // The topic that was created shortly before the loss, if any.
}

func (r *round) upTo(d time.Duration) time.Duration { return time.Duration(r.luck.Int64N(int64(d))) }

// rewind takes a backup, and returns the function that goes back to it. One time in four, that goes to an earlier round's instead.
func (r *round) rewind(to func(pgtest.Backup)) (replace func()) {
	if r.luck.IntN(4) == 0 && r.old != nil {
		r.note("the backup is an earlier round's")
		return func() { to(*r.old) }
	}
	backup := r.db.Backup()
	return func() {
		to(backup)
		if r.old != nil && r.luck.IntN(4) > 0 {
			r.db.Discard(backup)
			return
		}
		if r.old != nil {
			r.db.Discard(*r.old)
		}
		r.old = &backup
	}
}

func (r *round) lagStandby() (promote func()) {
	standby := r.db.AddStandby()
	standby.Lag()
	return standby.Promote
}

// healed loses Postgres and some gateways, and leaves the rest to those that survive.
func (r *round) healed(replace func(), deaths int) {
	var victims []*member
	for _, i := range r.luck.Perm(len(r.gateways))[:deaths] {
		victims = append(victims, r.gateways[i])
	}
	r.lose(replace, victims, deaths == 0)
	searchedAt := func(t time.Duration) {
		if deaths > 1 {
			r.record(func(h *history.History) { h.Losses[len(h.Losses)-1].Searched = t })
		}
	}
	searchedAt(math.MaxInt64)
	<-r.calm
	for _, m := range victims {
		m.start()
	}
	r.resume()
	searchedAt(r.now() + lateAnswers)
}

// restored loses Postgres and the victims, and acts as an operator would: once a gateway names `silt restore`, it runs that.
func (r *round) restored(replace func(), victims []*member, restore func()) {
	logged := len(r.gateways[0].Log())
	r.lose(replace, victims, false)
	if r.namesRestore(r.gateways[0], logged) {
		restore()
	}
	<-r.calm
	for _, m := range victims {
		if m.Process == nil {
			m.start()
		}
	}
	r.resume()
}

// lose lets the cluster work for a random time in the round's circumstance. Then it crashes Postgres, kills the victims at the
// same moment, and has replace put another server at the same address.
func (r *round) lose(replace func(), victims []*member, remembered bool) {
	r.readHealersLogs()
	archived := r.watchArchive()
	began := r.now()
	ripen, end := r.circumstance.begin(r)
	lasts := 100*time.Millisecond + r.upTo(3*time.Second) + r.circumstance.least
	var founding sync.WaitGroup
	working, stop := context.WithCancel(r.t.Context())
	if after := r.upTo(lasts); r.luck.IntN(3) == 0 {
		founding.Go(func() { r.found(working, after) })
	}
	time.Sleep(lasts)
	ripen()

	// The victims are frozen first, so that none of them outlives Postgres.
	struck := r.now()
	eachOf(victims, (*member).pause)
	r.db.Crash()
	stop()
	loss := history.Loss{Safe: struck - *archiveLagFlag, At: r.now(), Quiet: r.now() + lateAnswers, Remembered: remembered}
	if r.circumstance.stopsArchive {
		loss.Safe = began - *archiveLagFlag
	}
	loss.Safe = max(loss.Safe, archived())
	r.record(func(h *history.History) { h.Losses = append(h.Losses, loss) })
	var names []string
	for _, m := range victims {
		m.kill()
		names = append(names, m.name)
	}
	r.note("Postgres is lost, and so are %v; what was decided by %.1fs must come back exactly", names, loss.Safe.Seconds())

	replace()
	r.returned = time.Now()
	r.note("there is a Postgres again")
	r.endLater(end)
	founding.Wait()
}

// endLater ends the circumstance a moment from now, so that a recovery may begin in it.
func (r *round) endLater(end func()) {
	r.calm = make(chan struct{})
	var outlasts time.Duration
	if r.circumstance.stopsArchive {
		outlasts = r.upTo(2 * time.Second)
	}
	time.AfterFunc(outlasts, func() {
		end()
		close(r.calm)
	})
}

// watchArchive follows the archive's progress until Postgres crashes. The function that it returns waits for that, and gives a time
// by which the archive said that it had all commits.
func (r *round) watchArchive() (archived func() time.Duration) {
	conn, err := pgx.Connect(r.t.Context(), r.db.DirectURL())
	must(r.t, err)
	result := make(chan time.Duration, 1)
	go func() {
		defer conn.Close(context.Background())
		lastSeen := map[int64]time.Duration{} // When a read last began that gave this number of started rounds.
		var safe time.Duration
		for {
			var started, finished int64
			began := r.now()
			if conn.QueryRow(r.t.Context(), `SELECT started, finished FROM archive`).Scan(&started, &finished) != nil {
				result <- safe
				return
			}
			lastSeen[started] = began
			safe = max(safe, lastSeen[finished-1])
			time.Sleep(50 * time.Millisecond)
		}
	}()
	return func() time.Duration { return <-result }
}

// resume waits until every gateway takes a write, and then looks at what the loss did to topics.
func (r *round) resume() {
	deadline := time.Now().Add(recovery)
	for i, g := range r.gateways {
		to := history.Place{Partition: history.Partition{Topic: quorumTopic}}
		if !eventually(time.Until(deadline), func() bool { return r.founder.sendOnce(g.fromClients.Addr(), to) }) {
			r.anomaly(history.Stuck, "%s takes no write %v after %s", g.name, recovery, r.trial)
			return
		}
		if i == 0 {
			r.pauses[r.disaster.name] = append(r.pauses[r.disaster.name], time.Since(r.returned))
		}
	}
	r.note("every gateway takes writes")
	if !eventually(recovery, r.spoolsSearched) {
		r.anomaly(history.Stuck, "a spool has not been searched %v after %s", recovery, r.trial)
	}
	r.readNewTopics()
}

// spoolsSearched reports whether every gateway's spool has given up the records that only it had.
func (r *round) spoolsSearched() (searched bool) {
	conn, err := pgx.Connect(r.t.Context(), r.db.DirectURL())
	must(r.t, err)
	defer conn.Close(r.t.Context())
	const query = `SELECT NOT EXISTS (SELECT FROM jumps) OR count(*) >= $1 FROM searched_spools WHERE jump = (SELECT max(number) FROM jumps)`
	must(r.t, conn.QueryRow(r.t.Context(), query, len(r.gateways)).Scan(&searched))
	return searched
}

func (r *round) isCalm() bool {
	select {
	case <-r.calm:
		return true
	default:
		return false
	}
}

// addAborted adds to the transactions that the latest loss has named.
func (o *ordeal) addAborted(named []history.Identity) {
	o.record(func(h *history.History) {
		if len(h.Losses) > 0 {
			last := &h.Losses[len(h.Losses)-1]
			last.Aborted = slices.Concat(last.Aborted, named)
			o.counts["transactions named as aborted"] += len(named)
		}
	})
}
