//go:build chaos && linux

package chaos

import (
	"bytes"
	"strings"
	"sync"
	"time"

	"github.com/silt/silt/internal/testkit/history"
	"github.com/silt/silt/internal/testkit/netfault"
	"github.com/silt/silt/internal/testkit/pgtest"
)

// clone starts a gateway and a compactor on a copy of the database, with the cluster's bucket. Both must stop and name
// `silt restore`, and the cluster must not notice.
//
// A clone in the dark cannot reach the cluster's gateways, nor at first the archive, so it takes itself for the original. All that
// then stops it is finding that another database has written the archive's next object.
func (r *round) clone(dark bool) {
	if r.twins == nil {
		r.twins = []*member{r.newGateway(9, false), r.newMember("compactor-9", false)}
	}
	ripen, end := r.circumstance.begin(r)
	time.Sleep(r.upTo(time.Second))
	clone := r.db.Clone()
	defer clone.Remove()
	var number int64
	must(r.t, clone.Scan(&number, `SELECT number FROM archive`))
	reveal := nothing
	if dark {
		const hide = `WITH moved AS (UPDATE gateways SET peer = $1 RETURNING 1) SELECT count(*) FROM moved`
		must(r.t, clone.Scan(new(int), hide, netfault.New(r.t, "").Addr()))
		reveal = eachOf(r.twins, func(m *member) func() {
			return r.spoil("a clone's requests for the archive refused", m.toBucket, 1, netfault.DropAndCut, func(toServer bool, data []byte) bool {
				line, _, _ := bytes.Cut(data, []byte("\r\n"))
				return toServer && bytes.Contains(line, []byte("archive"))
			})
		})
	}
	ripen()

	r.endLater(end)
	var starting sync.WaitGroup
	for _, m := range r.twins {
		m.toPostgres.Retarget(pgtest.Addr(clone.URL()))
		starting.Go(func() { r.startTwin(m) })
	}
	starting.Wait()
	<-r.calm
	if g := r.twins[0]; !dark && g.Process != nil {
		// Whatever the clone acknowledges is missing from the cluster's log.
		r.founder.sendOnce(g.fromClients.Addr(), history.Place{Partition: history.Partition{Topic: quorumTopic}})
	}
	// The object after the clone's last may be one that was under way, which either database can take as its own.
	if dark && !eventually(recovery, func() bool { return r.db.holds(`SELECT number > $1::bigint + 1 FROM archive`, number) }) {
		r.anomaly(history.Stuck, "the archive stands still beside a clone")
	}
	reveal()
	r.awaitTwinsEnd()
}

// startTwin returns once the process is running, or has refused the database.
func (r *round) startTwin(m *member) {
	cfg := m.nextConfig()
	var err error
	if !eventually(setupTimeout, func() bool { err = m.tryStart(cfg); return err == nil || strings.Contains(err.Error(), restoreCommand) }) {
		r.anomaly(history.Stuck, "%s neither starts on a clone nor names %s: %v", m.name, restoreCommand, err)
	}
	if err != nil {
		r.count("processes that refused a clone")
	}
}

func (r *round) awaitTwinsEnd() {
	deadline := time.Now().Add(recovery)
	for _, m := range r.twins {
		if m.Process == nil {
			continue
		}
		if eventually(time.Until(deadline), m.Ended) && strings.Contains(m.Log(), restoreCommand) {
			r.count("processes that started on a clone, and stopped")
		} else {
			r.anomaly(history.TwoDatabases, "%s has not stopped on a clone with an error that names %s", m.name, restoreCommand)
		}
		m.Kill()
		m.keepLog()
	}
}
