package cluster

import (
	"errors"
	"testing"
)

func TestADrainUploadsWhatTheSpoolHolds(t *testing.T) {
	q := newQuorum(t)
	a, b, l := q.startOutage(longSegments)
	b.lose()
	q.link.Heal()
	must(t, a.Stop())
	want(t, "segments that are not stored", len(q.holders()), 0)
	want(t, "copies left", len(a.copies()), 0)
	q.wantInBucket(l)
}

func TestBothHoldersCanDrainAtOnceDuringAnOutage(t *testing.T) {
	q := newQuorum(t)
	a, b, l := q.startOutage("--drain-timeout=50s")
	l.write(b.gateway, 3)
	c, d := q.startHolder(), q.startHolder()

	stopped := make(chan error)
	go func() { stopped <- a.Stop() }()
	must(t, errors.Join(b.Stop(), <-stopped))
	a.lose()
	b.lose()
	c.lose()
	l.wantServedBy(d.gateway)
	q.wantInBucket(l)
}

func TestADrainThatFindsNoNewHolderFailsAndKeepsItsSpool(t *testing.T) {
	q := newQuorum(t)
	a, b, l := q.startOutage("--drain-timeout=2s")
	err := a.Stop()
	if err == nil {
		t.Fatal("the gateway left its records with one copy, and exited with status 0")
	}
	wantText(t, err.Error(), "exit status 1", "keep it, and start a gateway on it")

	b.lose()
	l.wantServedBy(q.startOn(a.dir).gateway)
	q.wantInBucket(l)
}

func TestASegmentThatIsOpenedLateDoesNotNameASpoolThatHasDrained(t *testing.T) {
	q := newQuorum(t)
	a, postgres := q.startBehindProxy()
	b := q.startHolder()
	l, producer := a.newJournal("orders"), a.connect()
	q.link.Cut()
	_, err := q.db.Exec(t.Context(), `
		CREATE TABLE named AS SELECT holders FROM spooled;
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO named VALUES (NEW.holders); RETURN NEW; END';
		CREATE TRIGGER note AFTER INSERT ON spooled FOR EACH ROW EXECUTE FUNCTION note()`)
	must(t, err)
	release := q.holdStatements(postgres, opensSegment, func() { producer.send(produceRequest(l.partition, l.batch(0))) })

	must(t, b.Stop())
	release()
	q.startHolder()
	producer.produced()
	l.write(a.gateway, 1)
	const named = "SELECT bool_or(lpad(to_hex(id), 16, '0') = $1) FROM named, unnest(holders) AS id"
	want(t, "a segment named the spool that had left", holds(t, q.db, named, b.spoolID()), false)
	q.wantInBucket(l)
}
