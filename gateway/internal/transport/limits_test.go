package transport

import "testing"

func TestLargerProducesLeaveMemoryForASmallOne(t *testing.T) {
	const part = 40 << 20
	m := NewMemory(part)
	take := func(size int) bool { return m.forProduce(size).Hold(int64(size), nil).TryGrow(int64(size)) }
	for _, size := range []int{1 << 20, 64 << 10} {
		for room := true; room; {
			room = take(size)
		}
	}
	if !take(8 << 10) {
		t.Error("the small produce has to wait")
	}
	if held := m.Held(); held > part+1<<20 {
		t.Errorf("%d bytes are held", held)
	}
}
