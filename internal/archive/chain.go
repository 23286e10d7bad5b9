package archive

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/silt/silt/internal/bucket"
)

func newestFirst(increments []Entry) []Entry {
	reversed := slices.Clone(increments)
	slices.Reverse(reversed)
	return reversed
}

// A chain follows increments back from the newest intact one, by their ids. It does no I/O.
type chain struct {
	last, first Header       // The newest and the oldest link.
	links       []Entry      // Newest first.
	named       []Checkpoint // Those that the links name and that were not taken yet, newest first.
	damaged     []Damage
	// suspect is what is wrong with the increment just below the oldest link. It does not count if the chain goes on further
	// down, because a restore has then passed over it.
	suspect *Damage
}

// visit takes the next older increment, or the error of reading it. It returns that error unless it is a Damage.
func (c *chain) visit(e Entry, h Header, err error) error {
	damage, isDamage := errors.AsType[Damage](err)
	switch {
	case err != nil && !isDamage:
		return err
	case isDamage && len(c.links) == 0:
		c.damaged = append(c.damaged, damage)
	case !isDamage && (len(c.links) == 0 || h.ID == c.first.Previous && h.Cluster == c.last.Cluster):
		if len(c.links) == 0 {
			c.last = h
		}
		c.first, c.links, c.suspect = h, append(c.links, e), nil
		if h.Checkpoint != nil {
			c.named = append(c.named, *h.Checkpoint)
		}
	case e.Number == c.first.Number-1:
		if !isDamage {
			damage = Damage{e.Key(), corrupt("it is not the one that increment %d follows", c.first.Number)}
		}
		c.suspect = &damage
	}
	return nil
}

// ended reports whether the oldest link follows no other.
func (c *chain) ended() bool { return len(c.links) > 0 && c.first.Previous == 0 }

// takeReached returns the checkpoints for which the chain now has every increment after the base, each of them only once.
func (c *chain) takeReached() (reached []Checkpoint) {
	c.named = slices.DeleteFunc(c.named, func(named Checkpoint) bool {
		if c.first.Number > named.Base+1 && (!c.ended() || named != *c.first.Checkpoint) {
			return false
		}
		reached = append(reached, named)
		return true
	})
	return reached
}

// after returns the links above base, oldest first.
func (c *chain) after(base Number) []Entry {
	links := slices.DeleteFunc(slices.Clone(c.links), func(e Entry) bool { return e.Number <= base })
	slices.Reverse(links)
	return links
}

// gap names the increment that the oldest link follows, which the walk did not find.
func (c *chain) gap() Damage {
	if c.suspect != nil {
		return *c.suspect
	}
	return Damage{max(1, c.first.Number-1).Key(), bucket.ErrNotFound}
}

func (c *chain) broken() error {
	const maxNamed = 10
	var reasons []string
	for _, damage := range c.damaged[:min(len(c.damaged), maxNamed)] {
		reasons = append(reasons, damage.Error())
	}
	if more := len(c.damaged) - maxNamed; more > 0 {
		reasons = append(reasons, fmt.Sprintf("%d more objects are damaged", more))
	}
	if len(c.links) > 0 && !c.ended() {
		reasons = append(reasons, c.gap().Error())
	}
	return fmt.Errorf("%w, and no intact checkpoint covers the break: %s", ErrBroken, strings.Join(reasons, "; "))
}
