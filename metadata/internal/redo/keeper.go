package redo

import (
	"container/list"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/silt/silt/internal/ledger"
)

const (
	// MaxBytes bounds what a process remembers. Beyond it the oldest records are dropped, and the memory is partial until the archive
	// has them.
	MaxBytes = 64 << 20
	// Lanes is the number of a process's receipts. It must be no less than the number of its connections.
	Lanes = 16
	// doubtTerm is how long after its COMMIT was sent a transaction may still commit. It is well beyond Postgres's timeouts.
	doubtTerm = 30 * time.Second
	// rowsPerStatement is how many of the rows from Draft.Latest are replayed together.
	rowsPerStatement = 500
	rowOverhead      = 160
)

// A Keeper holds one process's records until the archive has them. The methods that transactions call do nothing on a nil Keeper.
type Keeper struct {
	// Process names this process's receipts.
	Process int64

	limit    int64
	lanes    chan int16
	receipts atomic.Int64
	accounts atomic.Int64

	mu        sync.Mutex
	life      int64
	bytes     int64
	drafts    list.List // Of *Draft, oldest first.
	rows      map[rowKey]keptRow
	trims     map[ledger.Tip]keptTrim
	issued    [Lanes]keptReceipt
	spare     spareStamps
	droppedTo time.Time // When the newest record that had to be dropped was settled. Zero if the archive has them all.
}

type keptRow struct {
	values    []byte
	stamp     int64
	settledAt time.Time
}

type keptTrim struct {
	Entry
	settledAt time.Time
}

type keptReceipt struct {
	number    int64
	settledAt time.Time
}

// NewKeeper returns a Keeper that holds up to limit bytes.
func NewKeeper(limit int64) *Keeper {
	k := &Keeper{Process: rand.Int64(), limit: limit, lanes: make(chan int16, Lanes)}
	for lane := range int16(Lanes) {
		k.lanes <- lane
	}
	k.Forget()
	return k
}

// TakeLane returns a receipt for a transaction that is about to commit. Call FreeLane when it has ended.
func (k *Keeper) TakeLane() Receipt {
	lane := <-k.lanes
	return Receipt{Lane: lane, Number: k.receipts.Add(1)}
}

// FreeLane lets another transaction use the receipt's lane.
func (k *Keeper) FreeLane(r Receipt) { k.lanes <- r.Lane }

// Accounts counts the times that the process has given an account of its commits, or has forgotten them.
func (k *Keeper) Accounts() int64 {
	if k == nil {
		return 0
	}
	return k.accounts.Load()
}

// Doubt keeps a draft whose COMMIT is about to be sent. Other processes may build on the transaction before its reply comes, and the
// reply may never come. Nothing may be added to the draft afterwards.
func (k *Keeper) Doubt(d *Draft) {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	d.life, d.doubtful, d.settledAt = k.life, true, time.Now().Add(doubtTerm)
	k.hold(d)
}

// Confirm keeps a draft that has committed. accounts is what Accounts returned before Postgres was asked. If the process has given
// an account since, that account lacks the transaction, which may have been lost with the server that answered. Confirm then
// reports false, and no client may be told that the transaction committed.
func (k *Keeper) Confirm(d *Draft, accounts int64) bool {
	if k == nil {
		return true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if accounts != k.accounts.Load() {
		return false
	}
	if d.doubtful && d.life != k.life {
		return true // A recovery has dealt with it.
	}
	d.doubtful, d.settledAt = false, time.Now()
	k.spare.add(d.Drawn)
	if r := d.Receipt; r.Number > k.issued[r.Lane].number {
		k.issued[r.Lane] = keptReceipt{number: r.Number, settledAt: d.settledAt}
	}
	for _, r := range d.rows {
		k.dropRow(r.key)
		k.rows[r.key] = keptRow{values: r.values, stamp: d.Stamp, settledAt: d.settledAt}
		k.bytes += rowBytes(r.key, r.values)
	}
	d.rows = nil
	k.hold(d)
	return true
}

// Discard drops a draft that is known not to have committed.
func (k *Keeper) Discard(d *Draft) {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.dropDraft(d)
}

// Overhear keeps an entry that the process has read, and that only drops old records. See Deposit.Trims.
func (k *Keeper) Overhear(e Entry) {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, held := k.trims[e.Tip()]; !held && k.bytes+trimBytes(e) <= k.limit {
		k.trims[e.Tip()] = keptTrim{Entry: e, settledAt: time.Now()}
		k.bytes += trimBytes(e)
	}
}

func rowBytes(key rowKey, values []byte) int64 {
	return int64(rowOverhead + len(key.name) + cap(values))
}

func trimBytes(e Entry) int64 { return int64(rowOverhead + cap(e.Packed)) }

// hold adds the draft unless it is held already, and then drops whatever is beyond the limit. The caller holds the lock.
func (k *Keeper) hold(d *Draft) {
	d.finishRecord()
	if d.place == nil && len(d.records) > 0 {
		d.place, d.bytes = k.drafts.PushBack(d), 0
		for i := range d.records {
			d.bytes += d.records[i].Bytes()
		}
		k.bytes += d.bytes
	}
	for k.bytes > k.limit && k.drafts.Len() > 0 {
		oldest := k.drafts.Front().Value.(*Draft)
		if oldest.settledAt.After(k.droppedTo) {
			k.droppedTo = oldest.settledAt
		}
		k.dropDraft(oldest)
	}
	if k.bytes > k.limit {
		for key := range k.rows {
			k.dropRow(key)
		}
		if now := time.Now(); now.After(k.droppedTo) {
			k.droppedTo = now
		}
	}
}

func (k *Keeper) dropDraft(d *Draft) {
	if d.place != nil {
		k.drafts.Remove(d.place)
		k.bytes, d.place = k.bytes-d.bytes, nil
	}
}

func (k *Keeper) dropRow(key rowKey) {
	if old, held := k.rows[key]; held {
		k.bytes -= rowBytes(key, old.values)
		delete(k.rows, key)
	}
}

func (k *Keeper) dropDrafts(due func(*Draft) bool) {
	for e := k.drafts.Front(); e != nil; {
		d := e.Value.(*Draft)
		e = e.Next()
		if due(d) {
			k.dropDraft(d)
		}
	}
}

// Release drops whatever was known to be committed before a time. The caller has learned that the archive has it.
func (k *Keeper) Release(before time.Time) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.dropDrafts(func(d *Draft) bool { return d.settledAt.Before(before) })
	for key, r := range k.rows {
		if r.settledAt.Before(before) {
			k.dropRow(key)
		}
	}
	for tip, t := range k.trims {
		if t.settledAt.Before(before) {
			k.bytes -= trimBytes(t.Entry)
			delete(k.trims, tip)
		}
	}
	for lane, r := range k.issued {
		if r.settledAt.Before(before) {
			k.issued[lane] = keptReceipt{}
		}
	}
	if k.droppedTo.Before(before) {
		k.droppedTo = time.Time{}
	}
}

// Forget drops everything, and begins a new life.
func (k *Keeper) Forget() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.accounts.Add(1)
	k.dropDrafts(func(*Draft) bool { return true })
	k.life, k.bytes, k.droppedTo, k.spare = rand.Int64(), 0, time.Time{}, spareStamps{}
	k.rows, k.trims, k.issued = map[rowKey]keptRow{}, map[ledger.Tip]keptTrim{}, [Lanes]keptReceipt{}
}

// A Status says what a Keeper holds.
type Status struct {
	Life    int64 // A random number, which changes when the Keeper forgets.
	Bytes   int64
	Partial bool // See Deposit.Partial.
}

// Status returns what the Keeper holds now.
func (k *Keeper) Status() Status {
	k.mu.Lock()
	defer k.mu.Unlock()
	return Status{Life: k.life, Bytes: k.bytes, Partial: !k.droppedTo.IsZero()}
}

// Newest gives an account of the newest commits: the number of each lane's last receipt, and each shard's last entry, which it adds
// to seen. A database that has those has all that the Keeper holds, since a database only ever loses its newest commits.
func (k *Keeper) Newest(seen *Seen) (receipts [Lanes]int64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.accounts.Add(1)
	for lane, r := range k.issued {
		receipts[lane] = r.number
	}
	for e := k.drafts.Front(); e != nil; e = e.Next() {
		d := e.Value.(*Draft)
		for _, r := range d.records {
			for _, entry := range r.Entries {
				if !d.doubtful && entry.Tip().Seq > seen.Tips[entry.Shard].Seq {
					seen.Tips[entry.Shard] = entry.Tip()
				}
			}
		}
	}
	return receipts
}

// Deposit gives an account of all that the Keeper holds. The caller fills in the writer and what it has seen.
func (k *Keeper) Deposit() (*Deposit, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.accounts.Add(1)
	records, err := rowRecords(k.rows)
	deposit := &Deposit{Partial: !k.droppedTo.IsZero(), Records: records}
	for e := k.drafts.Front(); e != nil; e = e.Next() {
		d := e.Value.(*Draft)
		deposit.Records, deposit.NewestStamp = append(deposit.Records, d.finished()...), max(deposit.NewestStamp, d.Stamp)
	}
	for _, r := range k.rows {
		deposit.NewestStamp = max(deposit.NewestStamp, r.stamp)
	}
	for _, t := range k.trims {
		deposit.Trims = append(deposit.Trims, t.Entry)
	}
	return deposit, err
}

// rowRecords gathers rows into statements. The records have no stamp, so they are replayed first.
func rowRecords(rows map[rowKey]keptRow) (records []Record, _ error) {
	bySQL := map[string][]keptRow{}
	for key, r := range rows {
		bySQL[key.sql] = append(bySQL[key.sql], r)
	}
	for _, sql := range slices.Sorted(maps.Keys(bySQL)) {
		for some := range slices.Chunk(bySQL[sql], rowsPerStatement) {
			var columns []any
			for _, r := range some {
				values, err := Statement{args: r.values}.Args()
				if err != nil {
					return nil, err
				}
				for i, v := range append(values, r.stamp) {
					if i == len(columns) {
						columns = append(columns, &[]any{})
					}
					column := columns[i].(*[]any)
					*column = append(*column, v)
				}
			}
			records = append(records, Record{Statements: []Statement{NewStatement(sql, columns...)}})
		}
	}
	return records, nil
}
