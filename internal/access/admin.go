package access

import "slices"

// Admin is the superuser that --admin-password creates.
const Admin = "admin"

// SaltBytes is the length of the salts that Silt makes itself.
const SaltBytes = 24

// ApplyAdminPassword adds to a change what makes a password admin's, unless the cluster has been given that password before.
// Otherwise a gateway that restarts would bring back a password that was replaced because it had leaked.
func (p *Policy) ApplyAdminPassword(c *Change, clusterID, password string) error {
	// With one salt for the cluster, a password always gives the same verifier, so one hash finds it among all earlier ones.
	salt := SHA256.Sum([]byte(clusterID))[:SaltBytes]
	verifiers := map[Credential]*Verifier{}
	var keys [][]byte
	for _, m := range Mechanisms {
		v, err := m.FromPassword(password, salt, MinIterations)
		if err != nil || p.AdminPasswords[string(v.StoredKey)] {
			return err
		}
		verifiers[Credential{Admin, m}], keys = &v, append(keys, v.StoredKey)
	}
	c.Verifiers, c.AddAdminPasswords = verifiers, keys
	return nil
}

// RetireAdminPassword makes a change that gives admin a new password also remove the one from --admin-password.
// That flag sets a credential for every mechanism, and Kafka's tools change one at a time.
func (p *Policy) RetireAdminPassword(c *Change) {
	if !slices.ContainsFunc(Mechanisms, func(m Mechanism) bool { return c.Verifiers[Credential{Admin, m}] != nil }) {
		return
	}
	for _, m := range Mechanisms {
		id := Credential{Admin, m}
		if c.Verifiers[id] == nil && p.AdminPasswords[string(p.Verifiers[id].StoredKey)] {
			c.Verifiers[id] = nil
		}
	}
}

// IsAdminPassword reports whether a password logs admin in.
func (p *Policy) IsAdminPassword(password string) bool {
	return slices.ContainsFunc(Mechanisms, func(m Mechanism) bool {
		v, known := p.Verifiers[Credential{Admin, m}]
		return known && m.Recognises(v, password)
	})
}
