package archive

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/testkit/disktest"
)

// A rig writes an archive as an archiver would, and damages it.
type rig struct {
	*testing.T
	bucket   bucket.Bucket
	newest   Number
	previous int64
}

func newRig(t *testing.T) *rig {
	b := must(bucket.Open(t.Context(), must(bucket.Parse("file:///bucket")), bucket.Options{Disk: disktest.New()}))
	return &rig{T: t, bucket: b}
}

// twoCheckpoints has increments 1 to 9. Increment 1 names the older checkpoint, and 6 the newer one, whose base is 4.
func twoCheckpoints(t *testing.T) (r *rig, older, newer Checkpoint) {
	r = newRig(t)
	older = r.name(r.copyRows())
	r.extend(3)
	newer = r.copyRows()
	r.extend(1)
	r.name(newer)
	r.extend(3)
	return r, older, newer
}

func (r *rig) put(key string, data []byte) {
	if err := r.bucket.Put(r.Context(), key, data); err != nil {
		r.Fatal(err)
	}
}

// copyRows writes the parts of a checkpoint that no increment names yet.
func (r *rig) copyRows() Checkpoint {
	c := Checkpoint{ID: NewID(), Base: r.newest, Parts: 2}
	for i := range c.Parts {
		part := Part{PartHeader{Cluster: testCluster, Checkpoint: c.ID, Base: c.Base, Index: i}, sectionsFor(c.Part(i))}
		r.put(part.Key(), must(part.Encode()))
	}
	return c
}

// sectionsFor returns one row that holds the object's key.
func sectionsFor(name Name) []Section {
	s := Section{Table: "keys", Columns: []Column{{"key", "text"}}}
	s.Rows.Append([]byte(name.Key()))
	return []Section{s}
}

func (r *rig) write(c *Checkpoint) {
	r.newest++
	i := Increment{Header{Cluster: testCluster, Number: r.newest, ID: NewID(), Previous: r.previous, Checkpoint: c}, sectionsFor(Name{Number: r.newest})}
	r.previous = i.ID
	r.put(i.Key(), must(i.Encode()))
}

func (r *rig) name(c Checkpoint) Checkpoint {
	r.write(&c)
	return c
}

func (r *rig) extend(increments int) {
	for range increments {
		r.write(nil)
	}
}

// giveUp begins a new chain.
func (r *rig) giveUp() Checkpoint {
	r.previous = 0
	return r.name(r.copyRows())
}

// restore makes the next increment follow the state that a restore would load.
func (r *rig) restore() { r.previous = must(NewPlan(r.Context(), r.bucket)).Last.ID }

func (r *rig) get(key string) []byte { return must(r.bucket.Get(r.Context(), key)) }

// flip damages an object behind its header.
func (r *rig) flip(key string) {
	data := r.get(key)
	data[len(data)-checksumBytes-1] ^= 1
	r.put(key, data)
}

func (r *rig) remove(keys ...string) { must(r.bucket.Delete(r.Context(), keys)) }

// fromTheFuture gives an increment the next version of the format.
func (r *rig) fromTheFuture(n Number) {
	data := r.get(n.Key())
	binary.BigEndian.PutUint32(data[4:], version+1)
	r.put(n.Key(), reseal(incrementEnvelope, data))
}

func keysOf(c Checkpoint, increments ...Number) (keys []string) {
	for i := range c.Parts {
		keys = append(keys, c.Part(i).Key())
	}
	for _, n := range increments {
		keys = append(keys, n.Key())
	}
	return keys
}

func (r *rig) wantDamaged(damaged []Damage, want ...string) {
	r.Helper()
	if !slices.EqualFunc(damaged, want, func(d Damage, key string) bool { return strings.HasPrefix(d.Error(), key+" is ") }) {
		r.Errorf("the damage is %v, want %v", damaged, want)
	}
}

// wantPlan checks which objects' rows a restore would be given, and in what order.
func (r *rig) wantPlan(want []string, damaged ...string) Plan {
	r.Helper()
	plan, err := NewPlan(r.Context(), r.bucket)
	if err != nil {
		r.Fatal(err)
	}
	var got []string
	for step, err := range plan.Read(r.Context(), r.bucket) {
		if err != nil {
			r.Fatal(err)
		}
		got = append(got, string(valuesOf(step.Sections[0].Rows)[0][0]))
	}
	if !slices.Equal(got, want) || plan.Last.Key() != want[len(want)-1] || plan.Newest != r.newest {
		r.Errorf("read %v up to increment %d of %d, want %v", got, plan.Last.Number, plan.Newest, want)
	}
	r.wantDamaged(plan.Damaged, damaged...)
	return plan
}

func (r *rig) wantNoPlan(want error, named ...string) {
	r.Helper()
	_, err := NewPlan(r.Context(), r.bucket)
	if !errors.Is(err, want) {
		r.Fatalf("got %v, want %v", err, want)
	}
	for _, key := range named {
		if !strings.Contains(err.Error(), key) {
			r.Errorf("%q does not name %s", err, key)
		}
	}
}
