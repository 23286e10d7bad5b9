package gateway

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata"
)

const (
	// lookPatience is how long a request waits for Postgres to say which topics there are.
	lookPatience = 2 * time.Second
	// adminPatience is how long an admin request waits for Postgres.
	adminPatience = 9 * time.Second

	defaultReplicationFactor = 1

	// offsetsTopic exists because tools expect it. It stays empty.
	offsetsTopic = "__consumer_offsets"
)

var (
	errOffsetsTopic = refuse(kerr.InvalidTopicException, "%s is internal", offsetsTopic)
	errNamedTwice   = refuse(kerr.InvalidRequest, "the topic is named twice")
)

func (s *server) createOffsetsTopic(ctx context.Context) error {
	if s.store.Topic(offsetsTopic) != nil {
		return nil
	}
	_, err := s.store.CreateTopic(ctx, metadata.NewTopic{
		Name: offsetsTopic, Partitions: 1, ReplicationFactor: defaultReplicationFactor,
		Configs: topicconfig.Overrides{"cleanup.policy": "compact"},
	})
	if errors.Is(err, metadata.ErrTopicExists) {
		return nil
	}
	return err
}

var legalTopicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func checkTopicName(name string) error {
	if !legalTopicName.MatchString(name) || name == "." || name == ".." {
		return refuse(kerr.InvalidTopicException,
			"a topic's name is 1 to 249 of a-z, A-Z, 0-9, '.', '_' and '-', and not '.' or '..'; %.300q is not", name)
	}
	return nil
}

// A topicRef is how a request names a topic.
type topicRef struct {
	name string
	id   [16]byte
	byID bool
}

func (r topicRef) unknown() error {
	if r.byID {
		return kerr.UnknownTopicID
	}
	return kerr.UnknownTopicOrPartition
}

// A lookup finds topics for one request.
type lookup struct {
	store  *metadata.Store
	permit permit
	err    error // Why the topics may be stale.
}

// knownTopics returns a lookup that asks nothing of Postgres.
func (s *server) knownTopics(ctx context.Context) lookup {
	return lookup{store: s.store, permit: permitOf(ctx)}
}

// confirmTopics returns a lookup that rests on a look at Postgres begun after now, if there is one to be had.
func (s *server) confirmTopics(ctx context.Context) lookup {
	ctx, cancel := context.WithTimeout(ctx, lookPatience)
	defer cancel()
	l := s.knownTopics(ctx)
	l.err = s.store.ConfirmTopics(ctx, time.Now())
	return l
}

// all returns the topics that the caller may know of, by name.
func (l lookup) all() []*metadata.Topic {
	return slices.DeleteFunc(slices.Clone(l.store.Topics()), func(t *metadata.Topic) bool {
		return !l.permit.covers(l.permit.needs.topic, kmsg.ACLResourceTypeTopic, t.Name)
	})
}

// find says that a topic is unknown only if Postgres has confirmed it. Clients drop records on that answer.
// A caller is refused a name whether or not a topic has it.
func (l lookup) find(ref topicRef) (*metadata.Topic, error) {
	t, name := l.store.Topic(ref.name), ref.name
	if ref.byID {
		if t = l.store.TopicByID(ref.id); t != nil {
			name = t.Name
		}
	}
	if t != nil || !ref.byID {
		if err := l.permit.topic(name); err != nil {
			return nil, err
		}
	}
	switch {
	case t != nil:
		return t, nil
	case l.err != nil:
		return nil, l.err
	}
	return nil, ref.unknown()
}

// findToChange finds a topic that is to be grown or deleted.
func (l lookup) findToChange(ref topicRef) (*metadata.Topic, error) {
	if l.err != nil {
		return nil, l.err
	}
	t, err := l.find(ref)
	if err == nil && t.Name == offsetsTopic {
		return nil, errOffsetsTopic
	}
	return t, err
}

// findNamed is find for the APIs that tell an illegal name from an unknown one.
func (l lookup) findNamed(name string) (*metadata.Topic, error) {
	if err := checkTopicName(name); err != nil {
		return nil, cmp.Or(l.permit.topic(name), err)
	}
	return l.find(topicRef{name: name})
}
