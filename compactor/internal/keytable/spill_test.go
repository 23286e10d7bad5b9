package keytable

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

func newSpill(t *testing.T, maxBytes int64) *Spill {
	folder := t.TempDir()
	s, err := NewSpill(folder, maxBytes)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	if names, err := os.ReadDir(folder); err != nil || len(names) > 0 {
		t.Errorf("a crash would leave %v behind: %v", names, err)
	}
	return s
}

func (s *Spill) resolveAll(tableBytes int) (err error) {
	for pile := 0; pile < Piles && err == nil; pile++ {
		err = s.Resolve(pile, tableBytes)
	}
	return err
}

func TestSpillAgreesWithAMap(t *testing.T) {
	for _, distinct := range []int{3, 50_000} { // With few distinct keys, each used pile has many blocks.
		r, s := rand.New(rand.NewPCG(1, 0)), newSpill(t, 1<<30)
		var keys []string
		var offsets []int64
		newest := map[string]int64{}
		for offset := int64(0); len(keys) < 100_000; offset += 1 + r.Int64N(2)<<r.IntN(30) {
			n := r.IntN(distinct)
			key := strings.Repeat(fmt.Sprint(n, "/"), n%12) // Some are empty, and some are long.
			keys, offsets, newest[key] = append(keys, key), append(offsets, offset), offset
			s.Put([]byte(key), offset)
		}
		if err := s.resolveAll(1 << 20); err != nil {
			t.Fatal(err)
		}
		for i, key := range keys {
			if i > 0 && r.IntN(10) == 0 {
				continue // Skip a record, as if another compactor had removed it.
			}
			if got, err := s.Superseded([]byte(key), offsets[i]); err != nil || got != (newest[key] > offsets[i]) {
				t.Fatalf("%q at %d, newest at %d: got %v, %v", key, offsets[i], newest[key], got, err)
			}
		}
	}
}

func TestOnlyRecordAtOffsetZeroIsNotSuperseded(t *testing.T) {
	s := newSpill(t, 1<<30)
	s.Put([]byte("a"), 0)
	unresolved := s.resolveAll(1 << 20)
	if got, err := s.Superseded([]byte("a"), 0); got || errors.Join(unresolved, err) != nil {
		t.Errorf("got %v, %v, %v", got, unresolved, err)
	}
}

func TestSpillGivesAnErrorRatherThanAWrongAnswer(t *testing.T) {
	filled := func() *Spill {
		s, key := newSpill(t, 1<<30), make([]byte, 8)
		for n := range int64(10_000) {
			s.Put(numbered(key, n/2), n)
		}
		return s
	}
	if err := filled().resolveAll(200); !errors.Is(err, errPileTooLarge) {
		t.Errorf("with too little memory: got %v", err)
	}

	s := filled()
	if err := s.resolveAll(1 << 20); err != nil {
		t.Fatal(err)
	}
	if _, err := s.file.WriteAt(make([]byte, s.size), 0); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Superseded(make([]byte, 8), 0); !errors.Is(err, errSpillDamaged) {
		t.Errorf("with a damaged file: got %v", err)
	}
}

func TestSpillIsFullAtItsLimit(t *testing.T) {
	s, count := newSpill(t, 100_000), int64(0)
	for count < 1_000_000 && s.Put([]byte("key"), count) {
		count++
	}
	if s.size < 100_000 || s.size > 100_000+2*spillBlockBytes {
		t.Errorf("%d keys took %d bytes", count, s.size)
	}
}
