package spool

import (
	"bytes"
	"testing"

	"github.com/silt/silt/internal/segment"
)

func TestUploadFromMemoryHasExactlyTheCommittedBytes(t *testing.T) {
	o := offered{parts: [][]byte{[]byte("opening"), []byte("committed"), []byte("refused")}}
	for committed, want := range map[int64]string{16: "openingcommitted", 23: "openingcommittedrefused", 15: "", 24: ""} {
		if parts, ok := o.through(committed); string(bytes.Join(parts, nil)) != want || ok != (want != "") {
			t.Errorf("through %d: got %q and %t, want %q", committed, parts, ok, want)
		}
	}
}

func TestFewSegmentsWaitInMemoryAndOnlyForTheirFirstUpload(t *testing.T) {
	var k keeper
	offer := func(n int64) { k.offer(segment.ID{Number: n}, [][]byte{{1}}) }
	want := func(n int64, kept bool) {
		t.Helper()
		if got := k.takeOffer(segment.ID{Number: n}).parts != nil; got != kept {
			t.Errorf("segment %d is in memory: got %t, want %t", n, got, kept)
		}
	}
	for n := range int64(maxOffered + 1) {
		offer(n)
	}
	want(0, false)
	want(1, true)
	want(1, false)
	k.pauseUploads()
	offer(100)
	want(100, false)
}
