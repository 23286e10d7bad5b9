package mirror

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// A trouble that lasts is logged again after this long.
	repeatTrouble = 5 * time.Minute
	// A trouble that has not been met again for this long is forgotten, as when its topic is gone.
	forgetTrouble = 2 * time.Hour
)

// troubles logs what keeps failing, without repeating itself at every try.
type troubles struct {
	log   *slog.Logger
	count prometheus.Counter

	mu     sync.Mutex
	logged map[trouble]time.Time
}

type trouble struct{ task, topic string }

// note takes the outcome of a task, which completes the word "cannot". The topic may be empty.
func (t *troubles) note(ctx context.Context, task, topic string, err error) {
	if ctx.Err() != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	key := trouble{task, topic}
	at, failing := t.logged[key]
	var about slog.Attr
	if topic != "" {
		about = slog.String("topic", topic)
	}
	if err == nil {
		if failing {
			delete(t.logged, key)
			t.log.Info("can again "+task, about)
		}
		return
	}
	t.count.Inc()
	if time.Since(at) > repeatTrouble {
		t.remember(key)
		t.log.Warn("cannot "+task, about, "err", err)
	}
}

func (t *troubles) remember(key trouble) {
	if t.logged == nil {
		t.logged = map[trouble]time.Time{}
	}
	for old, at := range t.logged {
		if time.Since(at) > forgetTrouble {
			delete(t.logged, old)
		}
	}
	t.logged[key] = time.Now()
}
