package incarnation_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/silt/silt/internal/testkit/pgtest"
	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/incarnation"
	"github.com/silt/silt/metadata/internal/dbtest"
	"github.com/silt/silt/metadata/internal/storetest"
	"github.com/silt/silt/metadata/leases"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func open(t *testing.T, url string) *metadata.Store {
	return storetest.OpenIdle(t, metadata.Config{URL: url, Logger: slog.New(slog.DiscardHandler)})
}

func read(t *testing.T, s *metadata.Store) (st incarnation.Status) {
	t.Helper()
	dbtest.Eventually(t, "the row can be read", func() bool {
		var err error
		st, err = s.Incarnation.Read(t.Context())
		return err == nil
	})
	return st
}

// wantShutOut checks that reads and writes are refused, and that a write is known not to have happened.
func wantShutOut(t *testing.T, s *metadata.Store) {
	t.Helper()
	dbtest.Eventually(t, "a read is refused", func() bool {
		_, err := s.Now(t.Context())
		if err == nil {
			t.Fatal("a read succeeded")
		}
		return errors.Is(err, metadata.ErrClosed)
	})
	if err := s.Segments.RegisterWriter(t.Context()); !errors.Is(err, metadata.ErrClosed) || errors.Is(err, metadata.ErrUnknown) {
		t.Fatalf("a write gave %v", err)
	}
}

func TestARoleWithoutPrivilegesTellsARestartFromAPromotion(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, nil)
	admin := dbtest.At(t, server.URL())
	admin.Exec(`CREATE ROLE plain LOGIN PASSWORD 'plain'; GRANT CREATE ON SCHEMA public TO plain`)
	url := "postgres://plain:plain@" + pgtest.Addr(server.URL()) + "/postgres?sslmode=disable"
	dbtest.Check(t, metadata.Migrate(t.Context(), metadata.Config{URL: url}))
	s := open(t, url)

	rollCall := func(wantReplaced bool) {
		t.Helper()
		wantShutOut(t, s)
		dbtest.Check(t, s.Incarnation.Close(t.Context(), read(t, s), false))
		call := read(t, s)
		dbtest.WantEqual(t, "replaced", call.Replaced, wantReplaced)
		wantShutOut(t, s)
		dbtest.Check(t, s.Reopen(t.Context(), call, metadata.Reopening{Intact: true}))
		wantShutOut(t, s)
		s.Incarnation.Enter(read(t, s))
		dbtest.Check(t, s.Segments.RegisterWriter(t.Context()))
	}
	server.Crash()
	server.Restart()
	rollCall(false)
	server.AddStandby().Promote()
	rollCall(true)
}

func TestAProcessThatHasLeftIsRefusedByItsOwnDatabaseUntilItEntersAgain(t *testing.T) {
	s := open(t, dbtest.New(t).URL)
	s.Incarnation.Leave()
	wantShutOut(t, s)
	s.Incarnation.Enter(s.Incarnation.Entered())
	dbtest.Check(t, s.Segments.RegisterWriter(t.Context()))
}

func TestRowsThatArePutBackUnderARunningServerAreNoticed(t *testing.T) {
	db := dbtest.New(t)
	s := open(t, db.URL)
	db.Exec(`VACUUM (FULL, FREEZE) incarnation`)
	dbtest.Check(t, s.Segments.RegisterWriter(t.Context()))

	db.Exec(`WITH old AS (DELETE FROM incarnation RETURNING *) INSERT INTO incarnation SELECT * FROM old`)
	wantShutOut(t, s)
	dbtest.Check(t, s.Incarnation.Close(t.Context(), read(t, s), false))
	dbtest.WantEqual(t, "replaced", read(t, s).Replaced, true)

	db.Exec(`DROP SCHEMA public CASCADE; CREATE SCHEMA public`)
	wantShutOut(t, s)
	if _, err := s.Incarnation.Read(t.Context()); !errors.Is(err, incarnation.ErrNoSchema) {
		t.Fatalf("reading an empty database gave %v", err)
	}
}

func TestAHealerThatWasOvertakenCanNeitherWriteNorOpen(t *testing.T) {
	db := dbtest.New(t)
	s := open(t, db.URL)
	dbtest.Check(t, s.Incarnation.Close(t.Context(), read(t, s), true))

	slow, quick := s.ForRecovery(), s.ForRecovery()
	err := slow.Incarnation.Heal(t.Context(), read(t, s), func(context.Context) error {
		dbtest.Check(t, slow.Segments.RegisterWriter(t.Context()))
		overtake := func() error {
			return quick.Incarnation.Heal(t.Context(), read(t, s), func(context.Context) error { return nil })
		}
		if err := overtake(); !errors.Is(err, metadata.ErrConflict) {
			t.Fatalf("taking over a live lease gave %v", err)
		}
		dbtest.Eventually(t, "the takeover", func() bool {
			db.Exec(`UPDATE incarnation SET held_until = now(), written_by = pg_current_xact_id()::xid`)
			return overtake() == nil
		})
		wantShutOut(t, slow)
		return nil
	})
	if !errors.Is(err, metadata.ErrConflict) {
		t.Fatalf("the overtaken healer got %v", err)
	}
}

func TestAnAnswerThatFindsALossKeepsTheDatabaseFromOpening(t *testing.T) {
	db := dbtest.New(t)
	s := open(t, db.URL)
	renew := func() leases.Renewal {
		dbtest.Check(t, storetest.Renew(t, s))
		r, _ := s.Leases.LastRenewal()
		return r
	}
	kept, lost := renew(), renew()
	db.Exec(`UPDATE gateways SET expires_at = $1`, kept.Until)
	db.Exec(`UPDATE incarnation SET started_at = now()`)
	dbtest.Check(t, s.Incarnation.Close(t.Context(), read(t, s), false))

	for wanted, r := range map[bool]leases.Renewal{false: kept, true: lost} {
		got, err := s.Incarnation.LostRenewal(t.Context(), r)
		dbtest.Check(t, err)
		dbtest.WantEqual(t, "the renewal is lost", got, wanted)
	}
	call := read(t, s)
	dbtest.Check(t, s.Incarnation.Answer(t.Context(), call, lost, true))
	if err := s.Reopen(t.Context(), call, metadata.Reopening{}); !errors.Is(err, metadata.ErrConflict) {
		t.Fatalf("opening gave %v", err)
	}
}

func TestAGatewayThatCameAndWentIsExpectedOnlyIfTheDatabaseMayNotKnowAllThatItDid(t *testing.T) {
	for name, rewound := range map[string]bool{"rewound to before it came": true, "up to date": false} {
		t.Run(name, func(t *testing.T) {
			db := dbtest.New(t)
			s, other := open(t, db.URL), open(t, db.URL)
			dbtest.Check(t, storetest.Renew(t, s))
			before, _ := s.Leases.LastRenewal()
			_, err := other.Leases.Renew(t.Context(), &leases.Lease{NodeID: 77, Process: 77, Addresses: []string{}})
			dbtest.Check(t, err)
			dbtest.Check(t, storetest.Renew(t, s))
			dbtest.Check(t, other.Leases.Release(t.Context(), 77))
			dbtest.Check(t, storetest.Renew(t, s))
			dbtest.Check(t, storetest.Renew(t, s))

			if rewound {
				db.Exec(`UPDATE gateways SET expires_at = $1`, before.Until)
			}
			dbtest.Check(t, s.Incarnation.Close(t.Context(), read(t, s), true))
			latest, _ := s.Leases.LastRenewal()
			dbtest.Check(t, s.Incarnation.Answer(t.Context(), read(t, s), latest, rewound))
			dbtest.WantEqual(t, "it is expected", db.Number(`SELECT count(*) FROM roll_call WHERE holder = 77 AND expected`) == 1, rewound)
		})
	}
}

func TestAnOperatorCanReadAClosedDatabaseButNotChangeIt(t *testing.T) {
	db := dbtest.New(t)
	s := open(t, db.URL)
	operator, err := metadata.OpenForOperator(t.Context(), metadata.Config{URL: db.URL})
	dbtest.Check(t, err)
	defer operator.Close()
	dbtest.Check(t, operator.Leases.Release(t.Context(), 1))

	dbtest.Check(t, s.Incarnation.MarkBehind(t.Context()))
	_, err = operator.Binding.Read(t.Context())
	dbtest.Check(t, err)
	if err := operator.Leases.Release(t.Context(), 1); !errors.Is(err, metadata.ErrClosed) {
		t.Fatalf("a change gave %v", err)
	}
}
