package transport

import (
	"runtime"
	"testing"
	"weak"
)

func TestLargeFrameIsNotKeptOnceItIsReleased(t *testing.T) {
	frame, release := borrowFrame(1<<maxPooledClass + 1)
	memory := weak.Make(&frame[0])
	release()
	runtime.GC() // What is in a pool survives one collection.
	if memory.Value() != nil {
		t.Error("the frame is still in memory")
	}
	runtime.KeepAlive(release) // A call keeps it until it is answered.
}
