package metadata

func (s *Store) Connections() int { return s.pool.Connections() }
