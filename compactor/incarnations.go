package compactor

import (
	"context"
	"sync"
)

// A shift runs a compactor, and can replace it by one that has none of its plans, merged objects and notes. Those are worthless once
// the database may have lost commits. The objects that it leaves behind are deleted as orphans.
type shift struct {
	ctx       context.Context // Ends every compactor of the shift.
	compactor *compactor
	stop      context.CancelFunc
	running   sync.WaitGroup
}

func (s *shift) start() {
	ctx, stop := context.WithCancel(s.ctx)
	s.stop = stop
	s.running.Go(func() { s.compactor.work(ctx) })
}

func (s *shift) end() {
	s.stop()
	s.running.Wait()
}

func (s *shift) restart(context.Context) error {
	s.end()
	s.compactor = s.compactor.successor()
	s.start()
	return nil
}
