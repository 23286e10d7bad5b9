package metadata

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/access"
)

const (
	policyInterval = 250 * time.Millisecond
	// maxPolicyRows bounds the ACLs, the verifiers and the quotas, each. Every process holds them all.
	maxPolicyRows = 100_000
)

// ErrPolicyFull means that a change would make too many ACLs, verifiers or quotas.
var ErrPolicyFull = fmt.Errorf("a cluster can have %d each of ACLs, SCRAM credentials and quotas", maxPolicyRows)

const (
	selectSecurity = `SELECT version, enforced, guarded FROM security WHERE one`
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

// policyCopy is this process's copy of the security settings.
type policyCopy struct {
	current atomic.Pointer[access.Policy]

	mu    sync.Mutex // One refresh at a time. Those that waited for it share the next.
	began time.Time
	err   error
}

// Policy returns the security settings as of a moment ago, or as they last were if Postgres is away.
func (s *Store) Policy() *access.Policy { return s.policy.current.Load() }

// FreshPolicy returns them as of a look that began after now. With an error, it returns what Policy does.
func (s *Store) FreshPolicy(ctx context.Context) (*access.Policy, error) {
	asked, c := time.Now(), &s.policy
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.began.After(asked) {
		// Others rely on this look, so it must outlive its caller.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseTimeout)
		defer cancel()
		c.began = time.Now()
		c.err = s.refreshPolicy(ctx)
	}
	return s.Policy(), c.err
}

func (s *Store) refreshPolicy(ctx context.Context) error {
	p := &access.Policy{}
	db := read(s.control)
	scanRow(db.queue(selectSecurity), &p.Version, &p.Enforced, &p.Guarded)
	if err := db.send(ctx); err != nil || isSamePolicy(p, s.Policy()) {
		return err
	}
	err := snapshot(ctx, s.control, func(tx *session) error {
		scanRow(tx.queue(selectSecurity), &p.Version, &p.Enforced, &p.Guarded)
		queuePolicyRows(tx, p)
		return nil
	})
	if err == nil {
		p.Index()
		s.policy.current.Store(p)
	}
	return err
}

func isSamePolicy(a, b *access.Policy) bool {
	return b != nil && a.Version == b.Version && a.Enforced == b.Enforced && a.Guarded == b.Guarded
}

func queuePolicyRows(tx *session, p *access.Policy) {
	p.Verifiers, p.Quotas = map[access.Credential]access.Verifier{}, map[access.Quota]float64{}
	var first, second, third []byte
	var a access.ACL
	eachRow(tx.queue(selectACLs), []any{&a.Type, &a.Kind, &first, &second, &third, &a.Operation, &a.Permission}, func() error {
		a.Name, a.Principal, a.Host = string(first), string(second), string(third)
		p.ACLs = append(p.ACLs, a)
		return nil
	})
	var m access.Mechanism
	var v access.Verifier
	eachRow(tx.queue(selectVerifiers), []any{&first, &m, &v.Iterations, &v.Salt, &v.StoredKey, &v.ServerKey}, func() error {
		p.Verifiers[access.Credential{User: string(first), Mechanism: m}] = v
		return nil
	})
	p.AdminPasswords = map[string]bool{}
	eachRow(tx.queue(selectAdminPasswords), []any{&first}, func() error {
		p.AdminPasswords[string(first)] = true
		return nil
	})
	var q access.Quota
	var limit float64
	eachRow(tx.queue(selectQuotas), []any{&q.User.Scope, &first, &q.Client.Scope, &second, &q.Rate, &limit}, func() error {
		q.User.Name, q.Client.Name = string(first), string(second)
		p.Quotas[q] = limit
		return nil
	})
}

// ChangePolicy makes the change that decide returns for the settings as they are, all of it or none.
// This process obeys it once that has succeeded, and every other within a moment.
func (s *Store) ChangePolicy(ctx context.Context, decide func(*access.Policy) access.Change) error {
	err := transact(ctx, s.work, func(tx *session) error {
		p := &access.Policy{}
		scanRow(tx.queue(lockSecurity), &p.Version, &p.Enforced, &p.Guarded)
		if err := tx.send(ctx); err != nil {
			return err
		}
		if known := s.Policy(); isSamePolicy(p, known) {
			p = known
		} else {
			queuePolicyRows(tx, p)
			if err := tx.send(ctx); err != nil {
				return err
			}
		}
		return queueChange(tx, p, decide(p))
	})
	if err == nil {
		_, _ = s.FreshPolicy(ctx) // The change stands, and the next look finds it.
	}
	return err
}

func queueChange(tx *session, p *access.Policy, c access.Change) error {
	if c.Empty() {
		return nil
	}
	tx.queue(raiseSecurity, c.Enforce, c.Guard)
	queueACLs := func(sql string, acls []access.ACL) {
		for _, a := range acls {
			tx.queue(sql, int16(a.Type), int16(a.Kind), []byte(a.Name), []byte(a.Principal), []byte(a.Host), int16(a.Operation), int16(a.Permission))
		}
	}
	queueACLs(deleteACL, c.RemoveACLs)
	queueACLs(insertACL, c.AddACLs)
	for _, key := range c.AddAdminPasswords {
		tx.queue(insertAdminPassword, key)
	}
	verifiers, quotas := len(p.Verifiers), len(p.Quotas)
	for id, v := range c.Verifiers {
		if tx.queue(deleteVerifier, []byte(id.User), id.Mechanism); v != nil {
			tx.queue(insertVerifier, []byte(id.User), id.Mechanism, v.Iterations, v.Salt, v.StoredKey, v.ServerKey)
		}
		if _, replaces := p.Verifiers[id]; v != nil && !replaces {
			verifiers++
		}
	}
	for q, limit := range c.Quotas {
		key := []any{q.User.Scope, []byte(q.User.Name), q.Client.Scope, []byte(q.Client.Name), q.Rate}
		if tx.queue(deleteQuota, key...); limit > 0 {
			tx.queue(insertQuota, append(key, limit)...)
		}
		if limit > 0 && p.Quotas[q] == 0 {
			quotas++
		}
	}
	if max(len(p.ACLs)+len(c.AddACLs), verifiers, quotas) > maxPolicyRows {
		return ErrPolicyFull
	}
	return nil
}
