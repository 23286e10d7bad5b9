package api

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/gateway/internal/routing"
	"github.com/silt/silt/internal/topicconfig"
	"github.com/silt/silt/metadata/journal"
)

const (
	// confirmTimeout is how long a request waits for Postgres to say which topics there are.
	confirmTimeout = 2 * time.Second

	// DefaultReplicationFactor is for a topic whose creator gave none.
	DefaultReplicationFactor = 1

	// OffsetsTopic exists because tools expect it. It stays empty.
	OffsetsTopic = topicconfig.OffsetsTopic
)

// ErrOffsetsTopic refuses a change to OffsetsTopic.
var ErrOffsetsTopic = Refuse(kerr.InvalidTopicException, "%s is internal", OffsetsTopic)

// CheckTopicName returns an error for a name that Kafka does not allow.
func CheckTopicName(name string) error {
	if err := topicconfig.CheckName(name); err != nil {
		return Refuse(kerr.InvalidTopicException, "%v", err)
	}
	return nil
}

// ReplicationFactor returns the factor for a new topic whose creator asked for the given one, or for the default with -1.
func ReplicationFactor(asked int16) (int16, error) {
	if asked == -1 {
		return DefaultReplicationFactor, nil
	}
	if asked < 1 || asked > routing.MaxReplicas {
		return 0, Refuse(kerr.InvalidReplicationFactor, "the replication factor must be 1 to %d, or -1 for the default", routing.MaxReplicas)
	}
	return asked, nil
}

// A TopicRef is how a request names a topic: by name or by id.
type TopicRef struct {
	Name string
	ID   [16]byte
	ByID bool
}

// Unknown returns the error that says that there is no such topic.
func (r TopicRef) Unknown() error {
	if r.ByID {
		return kerr.UnknownTopicID
	}
	return kerr.UnknownTopicOrPartition
}

// A Lookup finds topics for one request, and checks that its caller may use them.
type Lookup struct {
	topics *journal.Topics
	Permit Permit
	Err    error // Why Postgres did not confirm the topics, which may then be stale.
}

// ConfirmTopics refreshes the gateway's topics from Postgres, and returns a Lookup of them. The refresh begins after the call.
// If it fails, the Lookup has an Err and uses the topics that the gateway already knew.
func ConfirmTopics(ctx context.Context, topics *journal.Topics, p Permit) Lookup {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	return Lookup{topics: topics, Permit: p, Err: topics.Confirm(ctx, time.Now())}
}

// All returns the topics that the caller may know of, sorted by name.
func (l Lookup) All() []*journal.Topic {
	return slices.DeleteFunc(slices.Clone(l.topics.All()), func(t *journal.Topic) bool {
		return !l.Permit.Covers(l.Permit.Needs.Topic, kmsg.ACLResourceTypeTopic, t.Name)
	})
}

// Find returns a topic. It calls a topic unknown only if Postgres has confirmed that, because clients drop records on that
// answer. A caller whom the ACLs deny a name gets the same refusal whether or not the topic exists.
func (l Lookup) Find(ref TopicRef) (*journal.Topic, error) {
	t, name := l.topics.ByName(ref.Name), ref.Name
	if ref.ByID {
		if t = l.topics.ByID(ref.ID); t != nil {
			name = t.Name
		}
	}
	if t != nil || !ref.ByID {
		if err := l.Permit.Topic(name); err != nil {
			return nil, err
		}
	}
	switch {
	case t != nil:
		return t, nil
	case l.Err != nil:
		return nil, l.Err
	}
	return nil, ref.Unknown()
}

// FindToChange is Find for a topic that is to be grown or deleted. It fails unless Postgres has confirmed the topics.
func (l Lookup) FindToChange(ref TopicRef) (*journal.Topic, error) {
	if l.Err != nil {
		return nil, l.Err
	}
	t, err := l.Find(ref)
	if err == nil && t.Name == OffsetsTopic {
		return nil, ErrOffsetsTopic
	}
	return t, err
}

// FindNamed is Find for the APIs that answer an illegal name with another code than an unknown one.
func (l Lookup) FindNamed(name string) (*journal.Topic, error) {
	if err := CheckTopicName(name); err != nil {
		return nil, cmp.Or(l.Permit.Topic(name), err)
	}
	return l.Find(TopicRef{Name: name})
}
