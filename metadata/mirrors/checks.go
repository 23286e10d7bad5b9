package mirrors

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/silt/silt/metadata/internal/pg"
)

// A check asks the running mirrors whether some topics are ready to be promoted. Only they can reach the source, since its address and
// its password are stored nowhere.

// CheckLifetime is how long a check can be answered.
const CheckLifetime = time.Minute

const deleteOldChecks = `DELETE FROM mirror_checks WHERE asked_at < now() - $1::interval`

const insertCheck = `INSERT INTO mirror_checks (id, topic_id) SELECT $1, unnest($2::uuid[])`

const selectOpenChecks = `SELECT id, topic_id FROM mirror_checks WHERE obstacle IS NULL AND asked_at >= now() - $1::interval`

const answerCheck = `UPDATE mirror_checks SET obstacle = $3, remarks = $4 WHERE id = $1 AND topic_id = ANY ($2) AND obstacle IS NULL`

const selectAnswers = `SELECT obstacle, remarks FROM mirror_checks WHERE id = $1 AND obstacle IS NOT NULL ORDER BY topic_id`

// An Answer is what a mirror has found in a check.
type Answer struct {
	Obstacle string   // Why the topics are not ready. It is empty if they are.
	Remarks  []string // Sentences for the operator.
}

// AskCheck begins a check of some topics, and returns its id.
func (s *Store) AskCheck(ctx context.Context, topics [][16]byte) (id int64, _ error) {
	id = rand.Int64()
	return id, s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(deleteOldChecks, CheckLifetime)
		tx.Queue(insertCheck, id, topics)
		return nil
	})
}

// OpenChecks returns, by each check's id, the topics for which it has no answer.
func (s *Store) OpenChecks(ctx context.Context) (map[int64][][16]byte, error) {
	open := map[int64][][16]byte{}
	var id int64
	var topic [16]byte
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectOpenChecks, CheckLifetime), []any{&id, &topic}, func() error {
		open[id] = append(open[id], topic)
		return nil
	})
	return open, db.Send(ctx)
}

// AnswerCheck answers for some of a check's topics.
func (s *Store) AnswerCheck(ctx context.Context, id int64, topics [][16]byte, a Answer) error {
	obstacle := strings.ToValidUTF8(strings.ReplaceAll(a.Obstacle, "\x00", "?"), "?")
	return s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(answerCheck, id, topics, obstacle, a.Remarks)
		return nil
	})
}

// CheckAnswer joins the answers to a check of so many topics. It reports false while some are missing and none has an obstacle.
func (s *Store) CheckAnswer(ctx context.Context, id int64, topics int) (joined Answer, answered bool, _ error) {
	var a Answer
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectAnswers, id), []any{&a.Obstacle, &a.Remarks}, func() error {
		topics--
		joined.Obstacle = cmp.Or(joined.Obstacle, a.Obstacle)
		for _, remark := range a.Remarks {
			if !slices.Contains(joined.Remarks, remark) {
				joined.Remarks = append(joined.Remarks, remark)
			}
		}
		return nil
	})
	err := db.Send(ctx)
	return joined, topics == 0 || joined.Obstacle != "", err
}
