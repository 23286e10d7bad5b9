package disk

import (
	"slices"
	"sync"
)

// A stage is an aligned buffer through which bytes are copied, so that they can bypass the page cache.
//
// A disk is handed a write as a list of pieces of physical memory. On ordinary pages a MiB is 256 pieces, and a virtual disk can
// take several times as long for those as for one. So a few stages lie on huge pages, where the system gives those only on request.
const (
	stageBytes = 1 << 20 // An ordinary stage fits in a core's cache.

	hugeStageBytes = 4 << 20
	// A process has this many huge stages, which take memory from their first use on. When all are in use, a write does without.
	hugeStageCount = 4
)

var (
	stages     = sync.Pool{New: func() any { return new(alignedBuffer(stageBytes)) }}
	hugeStages = sync.OnceValue(func() *shelf { return newShelf(mapHugePages(hugeStageCount * hugeStageBytes)) })
)

// A shelf lends a fixed set of stages. It lends the one that came back last, so that those which are not needed stay untouched.
type shelf struct {
	mu   sync.Mutex
	idle [][]byte
}

func newShelf(memory []byte) *shelf {
	return &shelf{idle: slices.Collect(slices.Chunk(memory, hugeStageBytes))}
}

// take returns nil if no stage is idle. It never waits, because the stages may be held by writes to another disk that hangs.
func (s *shelf) take() (stage []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.idle) - 1; last >= 0 {
		stage, s.idle = s.idle[last], s.idle[:last]
	}
	return stage
}

func (s *shelf) put(stage []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, stage)
}

// borrowStage returns a stage. It is a huge one if the write will bypass the cache, and one is idle.
func borrowStage(bypass bool) (stage []byte, giveBack func()) {
	if bypass {
		if stage = hugeStages().take(); stage != nil {
			return stage, func() { hugeStages().put(stage) }
		}
	}
	pooled := stages.Get().(*[]byte)
	return *pooled, func() { stages.Put(pooled) }
}
