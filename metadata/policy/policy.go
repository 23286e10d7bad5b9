// Package policy stores the security settings: ACLs, SCRAM verifiers and quotas. It keeps a copy of them in each process.
//
// Its API may change.
package policy

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/access"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/redo"
)

// maxPolicyRows is the most ACLs that a cluster can have, and likewise the most verifiers and the most quotas. They need a limit
// because every process holds them all in memory.
const maxPolicyRows = 100_000

// ErrFull means that a change would make too many ACLs, verifiers or quotas.
var ErrFull = fmt.Errorf("a cluster can have %d each of ACLs, SCRAM credentials and quotas", maxPolicyRows)

const (
	selectSecurity = `SELECT version, enforced, guarded FROM security WHERE one`
	selectVersion  = `SELECT version FROM security WHERE one`
	lockSecurity   = selectSecurity + ` FOR UPDATE`
	raiseSecurity  = `UPDATE security SET version = version + 1, enforced = enforced OR $1, guarded = guarded OR $2 WHERE one`

	aclColumns = `resource_type, pattern_type, name, principal, host, operation, permission`
	selectACLs = `SELECT ` + aclColumns + ` FROM acls ORDER BY ` + aclColumns
	insertACL  = `INSERT INTO acls VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING`
	deleteACL  = `DELETE FROM acls WHERE (` + aclColumns + `) = ($1, $2, $3, $4, $5, $6, $7)`

	selectVerifiers = `SELECT name, mechanism, iterations, salt, stored_key, server_key FROM verifiers`
	insertVerifier  = `INSERT INTO verifiers VALUES ($1, $2, $3, $4, $5, $6)`
	deleteVerifier  = `DELETE FROM verifiers WHERE name = $1 AND mechanism = $2`

	selectAdminPasswords = `SELECT stored_key FROM admin_passwords`
	insertAdminPassword  = `INSERT INTO admin_passwords VALUES ($1)`

	selectQuotas = `SELECT user_scope, user_name, client_scope, client_id, rate, bytes FROM quotas`
	insertQuota  = `INSERT INTO quotas VALUES ($1, $2, $3, $4, $5, $6)`
	deleteQuota  = `DELETE FROM quotas WHERE (user_scope, user_name, client_scope, client_id, rate) = ($1, $2, $3, $4, $5)`
)

var securityChain = redo.Chain{Name: "security", Read: redo.NewStatement(selectVersion)}

// A Store keeps this process's copy of the security settings, and changes them in Postgres.
type Store struct {
	pool    *pg.Pool
	current atomic.Pointer[access.Policy]

	mu    sync.Mutex // One refresh runs at a time. Callers that waited for it share the next one.
	began time.Time  // When the latest refresh began.
	err   error      // What the latest refresh returned.
}

// New returns a Store that has no settings until Load has succeeded.
func New(pool *pg.Pool) *Store { return &Store{pool: pool} }

// Current returns this process's copy of the security settings. It is a moment old, or older if Postgres cannot be reached.
func (s *Store) Current() *access.Policy { return s.current.Load() }

// Seen says how far this process has seen the security settings get.
func (s *Store) Seen() redo.Step {
	version := s.Current().Version
	return redo.Step{Chain: securityChain, From: version, To: version}
}

// Fresh returns the security settings as of a refresh that began after the call. If that refresh fails, it returns the error
// together with what Current returns.
func (s *Store) Fresh(ctx context.Context) (*access.Policy, error) {
	asked := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.began.After(asked) {
		// Other callers may share this refresh, so it must not end when this caller's context does.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pg.RenewTimeout)
		defer cancel()
		s.began = time.Now()
		s.err = s.Load(ctx)
	}
	return s.Current(), s.err
}

// Load reads the settings from Postgres, unless the copy already has their version. Call it once at startup, and Fresh after that.
func (s *Store) Load(ctx context.Context) error {
	p := &access.Policy{}
	db := s.pool.Control.Pipeline()
	pg.ScanRow(db.Queue(selectSecurity), &p.Version, &p.Enforced, &p.Guarded)
	if err := db.Send(ctx); err != nil || isSamePolicy(p, s.Current()) {
		return err
	}
	return s.read(ctx)
}

// Reload reads the settings whatever their version, which a database that has lost commits may have given out twice.
func (s *Store) Reload(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.read(ctx)
}

func (s *Store) read(ctx context.Context) error {
	p := &access.Policy{}
	err := s.pool.Control.Snapshot(ctx, func(tx *pg.Pipeline) error {
		pg.ScanRow(tx.Queue(selectSecurity), &p.Version, &p.Enforced, &p.Guarded)
		queuePolicyRows(tx, p)
		return nil
	})
	if err == nil {
		p.Index()
		s.current.Store(p)
	}
	return err
}

func isSamePolicy(a, b *access.Policy) bool {
	return b != nil && a.Version == b.Version && a.Enforced == b.Enforced && a.Guarded == b.Guarded
}

func queuePolicyRows(tx *pg.Pipeline, p *access.Policy) {
	p.Verifiers, p.Quotas = map[access.Credential]access.Verifier{}, map[access.Quota]float64{}
	var first, second, third []byte
	var a access.ACL
	pg.EachRow(tx.Queue(selectACLs), []any{&a.Type, &a.Kind, &first, &second, &third, &a.Operation, &a.Permission}, func() error {
		a.Name, a.Principal, a.Host = string(first), string(second), string(third)
		p.ACLs = append(p.ACLs, a)
		return nil
	})
	var m access.Mechanism
	var v access.Verifier
	pg.EachRow(tx.Queue(selectVerifiers), []any{&first, &m, &v.Iterations, &v.Salt, &v.StoredKey, &v.ServerKey}, func() error {
		p.Verifiers[access.Credential{User: string(first), Mechanism: m}] = v
		return nil
	})
	p.AdminPasswords = map[string]bool{}
	pg.EachRow(tx.Queue(selectAdminPasswords), []any{&first}, func() error {
		p.AdminPasswords[string(first)] = true
		return nil
	})
	var q access.Quota
	var limit float64
	pg.EachRow(tx.Queue(selectQuotas), []any{&q.User.Scope, &first, &q.Client.Scope, &second, &q.Rate, &limit}, func() error {
		q.User.Name, q.Client.Name = string(first), string(second)
		p.Quotas[q] = limit
		return nil
	})
}

// Change calls decide with the latest settings, under a lock, and makes all of the change that it returns or none of it. This
// process obeys the change once Change has succeeded, and every other process does within a moment.
func (s *Store) Change(ctx context.Context, decide func(*access.Policy) access.Change) error {
	err := s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) (err error) {
		p := &access.Policy{}
		pg.ScanRow(tx.Queue(lockSecurity), &p.Version, &p.Enforced, &p.Guarded)
		tx.QueueStamp()
		if err := tx.Send(ctx); err != nil {
			return err
		}
		if known := s.Current(); isSamePolicy(p, known) {
			p = known
		} else {
			queuePolicyRows(tx, p)
			if err := tx.Send(ctx); err != nil {
				return err
			}
		}
		tx.Remembering(func() { err = queueChange(tx, p, decide(p)) })
		return err
	})
	if err == nil {
		_, _ = s.Fresh(ctx) // If this fails the change still stands, and the next refresh finds it.
	}
	return err
}

func queueChange(tx *pg.Pipeline, p *access.Policy, c access.Change) error {
	if c.Empty() {
		tx.Draft().Found(securityChain, p.Version)
		return nil
	}
	tx.Draft().Move(securityChain, p.Version, p.Version+1)
	tx.Queue(raiseSecurity, c.Enforce, c.Guard)
	queueACLs := func(sql string, acls []access.ACL) {
		for _, a := range acls {
			tx.Queue(sql, int16(a.Type), int16(a.Kind), []byte(a.Name), []byte(a.Principal), []byte(a.Host), int16(a.Operation), int16(a.Permission))
		}
	}
	queueACLs(deleteACL, c.RemoveACLs)
	queueACLs(insertACL, c.AddACLs)
	for _, key := range c.AddAdminPasswords {
		tx.Queue(insertAdminPassword, key)
	}
	verifiers, quotas := len(p.Verifiers), len(p.Quotas)
	for id, v := range c.Verifiers {
		tx.Queue(deleteVerifier, []byte(id.User), id.Mechanism)
		if v != nil {
			tx.Queue(insertVerifier, []byte(id.User), id.Mechanism, v.Iterations, v.Salt, v.StoredKey, v.ServerKey)
		}
		if _, replaces := p.Verifiers[id]; v != nil && !replaces {
			verifiers++
		}
	}
	for q, limit := range c.Quotas {
		key := []any{q.User.Scope, []byte(q.User.Name), q.Client.Scope, []byte(q.Client.Name), q.Rate}
		tx.Queue(deleteQuota, key...)
		if limit > 0 {
			tx.Queue(insertQuota, append(key, limit)...)
		}
		if limit > 0 && p.Quotas[q] == 0 {
			quotas++
		}
	}
	if max(len(p.ACLs)+len(c.AddACLs), verifiers, quotas) > maxPolicyRows {
		return ErrFull
	}
	return nil
}
