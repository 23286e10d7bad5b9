package keytable

import (
	"bytes"
	"crypto/md5"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"runtime"
	"testing"

	"pgregory.net/rapid"
)

func TestAgreesWithAMap(t *testing.T) {
	anyKey := rapid.Custom(func(t *rapid.T) []byte {
		padding := make([]byte, rapid.IntRange(0, 40).Draw(t, "padding"))
		return append(padding, rapid.SliceOfN(rapid.ByteRange(0, 3), 0, 2).Draw(t, "suffix")...)
	})
	rapid.Check(t, func(t *rapid.T) {
		table, want := New(rapid.IntRange(0, 20_000).Draw(t, "max bytes")), map[string]int64{}
		if rapid.Bool().Draw(t, "every key collides") {
			table.hashMask = 0
		}
		keys := rapid.SliceOfN(anyKey, 200, 500).Draw(t, "keys")
		for _, key := range keys {
			offset := rapid.Int64().Draw(t, "offset")
			if table.Put(key, offset) {
				want[string(key)] = offset
			} else if _, known := want[string(key)]; known || len(want) == 0 {
				t.Fatalf("refused %x, which is known or the first", key)
			}
		}
		for _, key := range keys {
			wantOffset, known := want[string(key)]
			if got, ok := table.Get(key); got != wantOffset || ok != known {
				t.Fatalf("%x: got %d, %v, want %d, %v", key, got, ok, wantOffset, known)
			}
		}
	})
}

func TestKeepsLookalikesApart(t *testing.T) {
	// These two keys have the same MD5. They are Marc Stevens's single-block collision.
	twin, _ := hex.DecodeString("4dc968ff0ee35c209572d4777b721587d36fa7b21bdc56b74a3dc0783e7b9518" +
		"afbfa200a8284bf36e8e4b55b35f427593d849676da0d1555d8360fb5f07fea2")
	otherTwin, _ := hex.DecodeString("4dc968ff0ee35c209572d4777b721587d36fa7b21bdc56b74a3dc0783e7b9518" +
		"afbfa202a8284bf36e8e4b55b35f427593d849676da0d1d55d8360fb5f07fea2")
	if bytes.Equal(twin, otherTwin) || md5.Sum(twin) != md5.Sum(otherTwin) {
		t.Fatal("the pair is no MD5 collision")
	}
	digest := sha256.Sum256(twin)
	keys := [][]byte{twin, otherTwin, digest[:], {}, {0}, {0, 0}}

	table := New(1 << 20)
	for i, key := range keys {
		if _, ok := table.Get(key); ok || !table.Put(key, int64(i)) {
			t.Errorf("%x was known already, or refused", key)
		}
	}
	for i, key := range keys {
		if got, ok := table.Get(key); !ok || got != int64(i) {
			t.Errorf("%x: got %d, %v, want %d", key, got, ok, i)
		}
	}
}

// numbered writes n over the start of key.
func numbered(key []byte, n int64) []byte {
	binary.BigEndian.PutUint64(key, uint64(n))
	return key
}

func TestHoldsThreeMillionKeysIn128MiB(t *testing.T) {
	const maxBytes, runtimeNoise = 128 << 20, 32 << 10
	var before, after runtime.MemStats
	key, count := make([]byte, 16), int64(0)

	runtime.ReadMemStats(&before)
	table := New(maxBytes)
	for table.Put(numbered(key, count), count) {
		count++
	}
	runtime.ReadMemStats(&after)

	allocated := after.TotalAlloc - before.TotalAlloc
	t.Logf("%d keys in %d bytes", count, allocated)
	if count < 3_000_000 || allocated > maxBytes+runtimeNoise {
		t.Error("too few keys, or too many bytes")
	}
	for n := int64(0); n < count; n += 101 {
		if got, ok := table.Get(numbered(key, n)); !ok || got != n {
			t.Fatalf("key %d: got %d, %v", n, got, ok)
		}
	}
}

func BenchmarkPutAndGet(b *testing.B) {
	const keys = 1 << 20
	for name, key := range map[string][]byte{"whole": make([]byte, 16), "digest": make([]byte, 100)} {
		b.Run(name, func(b *testing.B) {
			table := New(128 << 20)
			b.ReportAllocs()
			for n := int64(0); b.Loop(); n++ {
				table.Put(numbered(key, n%keys), n)
				table.Get(numbered(key, n/2%keys))
			}
		})
	}
}
