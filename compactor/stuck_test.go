package compactor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/segment"
)

var errRefused = errors.New("access denied")

// A refusing bucket neither reads nor deletes the keys that have a prefix.
type refusing struct {
	*hooked
	prefix string
}

func (b refusing) GetRange(ctx context.Context, key string, position, length int64) ([]byte, error) {
	if strings.HasPrefix(key, b.prefix) {
		return nil, errRefused
	}
	return b.hooked.GetRange(ctx, key, position, length)
}

func (b refusing) Delete(ctx context.Context, keys []string) ([]string, error) {
	gone, err := b.hooked.Delete(ctx, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return strings.HasPrefix(key, b.prefix) }))
	if len(gone) < len(keys) {
		err = errRefused
	}
	return gone, err
}

func TestSegmentThatTheBucketRefusesToReadHoldsUpNoOtherPartition(t *testing.T) {
	r := newRig(t)
	orders, healthy, w := r.topic("orders"), r.topic("healthy"), r.worker()
	bad := r.write(orders, nil, ancient, "a=1")
	r.write(healthy, nil, ancient, "b=1")
	w.use(refusing{w.hooked, bad.Key()})
	w.runUntilIdle()
	r.want("tier of the healthy partition", r.number(`SELECT tier FROM slices WHERE partition_id = $1`, healthy.ID), 1)
	r.want("named", strings.Contains(r.logged.String(), "key="+bad.Key()), true)
	r.wantRecords(orders, "0:a=1")
}

func TestOutageOfTheBucketIsNotTakenForDamage(t *testing.T) {
	r := newRig(t)
	orders, w := r.topic("orders"), r.worker()
	r.write(orders, nil, ancient, "a=1")
	w.use(refusing{w.hooked, ""})
	w.runUntilIdle()
	r.want("told of the failure", strings.Contains(r.logged.String(), "cannot merge"), true)
	r.want("told of damage", strings.Contains(r.logged.String(), "damaged"), false)
}

func TestOrphanThatCannotBeDeletedKeepsNoOther(t *testing.T) {
	r := newRig(t)
	for number := range int64(deletionsAtOnce + 10) {
		r.check(r.objects.Put(r.Context(), segment.ID{Writer: 1, Number: number + 1}.Key(), []byte("x")))
	}
	w, first := r.worker(), r.objects.keys(segment.Folder)[0]
	w.use(refusing{w.hooked, first})
	w.collect()
	r.want("objects", len(r.objects.keys(segment.Folder)), 1)
}
