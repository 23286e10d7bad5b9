package journal

import (
	"slices"

	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// lockTransactions waits for each row's lock, and reads the row as the previous transaction left it. Taking the lock is a write, so
// even a retry that changes nothing is answered only once the standby has the state that it found.
const lockTransactions = `SELECT id, stamp, packed FROM transactions WHERE id = ANY ($1) ORDER BY id FOR NO KEY UPDATE`

// The stamp alone would not do, because the first release changes a row without stamping it.
const presumeTransactions = `
SELECT presume((SELECT stamp = k.stamp AND packed = k.packed FROM transactions WHERE id = k.id FOR NO KEY UPDATE))
FROM unnest($1::bytea[], $2::bigint[], $3::bytea[]) AS k (id, stamp, packed)`

const updateTransaction = `UPDATE transactions SET packed = $2, serial = $3, deadline = $4, stamp = $5, updated_at = now() WHERE id = $1`

type transactionRow struct {
	stamp  int64
	packed []byte
}

// lockedTransactions is the rows of the transactional ids that one Postgres transaction has locked. An id without a row is absent.
type lockedTransactions struct {
	views  *Views
	tx     *pg.Pipeline
	states map[string]*ledger.Transaction
	rows   map[string]transactionRow
}

func (vs *Views) newLockedTransactions(tx *pg.Pipeline) *lockedTransactions {
	return &lockedTransactions{views: vs, tx: tx, states: map[string]*ledger.Transaction{}, rows: map[string]transactionRow{}}
}

// queueTransactionLocks queues the locking of the ids' rows. The result is filled when tx is sent.
func (vs *Views) queueTransactionLocks(tx *pg.Pipeline, ids []string) *lockedTransactions {
	lt := vs.newLockedTransactions(tx)
	if len(ids) == 0 {
		return lt
	}
	var id []byte
	var row transactionRow
	pg.EachRow(tx.Queue(lockTransactions, pg.ByteStrings(ids)), []any{&id, &row.stamp, &row.packed}, func() error {
		return lt.found(string(id), row)
	})
	return lt
}

// presumeTransactions is queueTransactionLocks for a presumed transaction. It takes the rows as this process last left them.
func (vs *Views) presumeTransactions(tx *pg.Pipeline, ids []string) (*lockedTransactions, error) {
	lt := vs.newLockedTransactions(tx)
	if len(ids) == 0 {
		return lt, nil
	}
	slices.Sort(ids) // The rows are locked in this order.
	stamps, packed := make([]int64, len(ids)), make([][]byte, len(ids))
	for i, id := range ids {
		row, known := vs.transactionRows.Get(id)
		if !known {
			return nil, pg.ErrMustRead
		}
		if err := lt.found(id, row); err != nil {
			return nil, err
		}
		stamps[i], packed[i] = row.stamp, row.packed
	}
	tx.Queue(presumeTransactions, pg.ByteStrings(ids), stamps, packed)
	return lt, nil
}

func (lt *lockedTransactions) found(id string, row transactionRow) (err error) {
	lt.tx.Draft().Found(transactionChain(id), row.stamp)
	lt.rows[id] = row
	lt.states[id], err = ledger.UnpackTransaction(row.packed)
	return err
}

// update queues the storing of an id's state as it is now.
func (lt *lockedTransactions) update(id string) {
	t := lt.states[id]
	var deadline *int64
	if t.State == ledger.Ongoing {
		deadline = new(t.Deadline())
	}
	row := transactionRow{stamp: lt.tx.Draft().Restamp(transactionChainName(id)), packed: t.Pack()}
	lt.rows[id] = row
	lt.tx.Remembering(func() { lt.tx.Queue(updateTransaction, []byte(id), row.packed, t.Serial, deadline, row.stamp) })
}

// publish lets later transactions presume the rows. Call it only once they are known to be committed.
func (lt *lockedTransactions) publish() {
	for id, row := range lt.rows {
		lt.views.transactionRows.Set(id, row, len(id)+cap(row.packed))
	}
}
