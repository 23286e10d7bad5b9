package pg

import "time"

// The tests are outside the package because their helpers import it. These give them what they need of its insides.

const MaxConnections = maxConnections

var (
	ParseURL  = parseURL
	ReadURL   = Config.readURL
	Attempts  = attempts
	WithGoose = withGoose
)

func (p *Pool) SetHeadStart(d time.Duration) { p.headStart = d }

// Waiting returns how many callers wait for a connection.
func (p *Pool) Waiting() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.line)
}

// Limit returns how many connections the share may hold at once.
func (s *Share) Limit() int64 { return connectionsFor[s.use] }
