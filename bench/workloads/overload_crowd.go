package workloads

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/silt/silt/bench/rig"
	"github.com/silt/silt/internal/load"
	"github.com/silt/silt/internal/testkit/wire"
)

// A crowd is the clients that overload a gateway. They go on until leave is called.
type crowd struct {
	ctx     context.Context
	cancel  context.CancelFunc
	addr    string
	idlers  []*wire.Conn
	running sync.WaitGroup

	offered, acknowledged, evicted atomic.Int64
}

func newCrowd(ctx context.Context, addr string) *crowd {
	c := &crowd{addr: addr}
	c.ctx, c.cancel = context.WithCancel(ctx)
	return c
}

func (c *crowd) leave() {
	c.cancel()
	c.running.Wait()
	for _, conn := range c.idlers {
		_ = conn.Close()
	}
}

func (c *crowd) idle(connections int) error {
	for range connections {
		conn, err := wire.Dial(c.ctx, c.addr)
		if err != nil {
			return fmt.Errorf("connection %d (see ulimit -Hn): %w", len(c.idlers)+1, err)
		}
		c.idlers = append(c.idlers, conn)
	}
	return c.greet()
}

// greet sends one request on each idle connection, and waits for its answer.
func (c *crowd) greet() error {
	for _, conn := range c.idlers {
		if _, err := conn.Do(kmsg.NewPtrApiVersionsRequest()); err != nil {
			return err
		}
	}
	return nil
}

// stall opens connections that send half of a 1 MiB request and then stop. When the gateway closes one, it is opened again.
func (c *crowd) stall(connections int) {
	half := wire.Sized(make([]byte, mib))[:mib/2]
	for range connections {
		c.running.Go(func() {
			for rig.Sleep(c.ctx, rig.PollInterval) == nil {
				conn, err := wire.Dial(c.ctx, c.addr)
				if err != nil {
					continue
				}
				conn.Timeout = trialTimeout
				forget := context.AfterFunc(c.ctx, func() { _ = conn.Close() })
				_ = conn.Write(half) // It fails if the gateway has closed the connection.
				_ = conn.ExpectClose()
				if forget() {
					c.evicted.Add(1)
					_ = conn.Close()
				}
			}
		})
	}
}

// flood starts producers that together offer perSecond bytes a second, however slowly they are answered. A producer drops the
// records that its buffer has no room for. clientID names the nth producer.
func (c *crowd) flood(producers int, perSecond int64, clientID func(nth int) string) error {
	const recordBytes, bufferBytes = 64 << 10, 8 * mib
	source := load.NewRecords(0, recordBytes)
	gap := time.Second * recordBytes * time.Duration(producers) / time.Duration(perSecond)
	for nth := range producers {
		client, err := newProducer(c.addr, floodTopic, kgo.ClientID(clientID(nth)), kgo.MaxBufferedBytes(bufferBytes))
		if err != nil {
			return err
		}
		c.running.Go(func() {
			defer client.Close()
			for n, began := int64(0), time.Now(); rig.Sleep(c.ctx, time.Until(began.Add(time.Duration(n)*gap))) == nil; n++ {
				c.offered.Add(recordBytes)
				client.TryProduce(c.ctx, source.Record(n), func(_ *kgo.Record, err error) {
					if err == nil {
						c.acknowledged.Add(recordBytes)
					}
				})
			}
		})
	}
	return nil
}
