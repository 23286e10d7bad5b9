package access

import "slices"

// Admin is the superuser that --admin-password creates.
const Admin = "admin"

// SaltBytes is the length of the salts that Silt makes itself.
const SaltBytes = 24

// ApplyAdminPassword extends a change so that it sets admin's password. It does nothing if that password has been applied before.
// Otherwise a gateway that restarts with old flags would bring back a password that was replaced because it had leaked.
func (p *Policy) ApplyAdminPassword(c *Change, clusterID, password string) error {
	// The salt is fixed for the cluster, so a password always gives the same verifier. One hash therefore tells whether it was applied before.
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

// RetireAdminPassword extends a change that gives admin a new password, so that it also removes the password from --admin-password.
// That flag sets a credential for every mechanism, while Kafka's tools change one at a time, so the old password would otherwise still work.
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
