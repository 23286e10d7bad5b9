package archive

import "testing"

func (r *rig) verify(deep bool) Health { return must(Verify(r.Context(), r.bucket, deep, func() {})) }

func (r *rig) wantHealth(deep bool, checkpoints int, damaged ...string) {
	r.Helper()
	health := r.verify(deep)
	if health.Checkpoints != checkpoints {
		r.Errorf("%d checkpoints are usable, want %d", health.Checkpoints, checkpoints)
	}
	r.wantDamaged(health.Damaged, damaged...)
}

func TestVerifyNamesDamageThatARestoreCouldStillAvoid(t *testing.T) {
	eachHarm(t, func(r *rig, older, _ Checkpoint, harm func(string)) {
		r.wantHealth(true, 2)
		harm(older.Part(1).Key())
		r.wantHealth(true, 1, older.Part(1).Key())
		harm(Number(3).Key())
		r.wantHealth(true, 1, Number(3).Key())
		harm(Number(8).Key())
		r.wantHealth(true, 0, Number(8).Key())
	})
}

func TestVerifyReadsOnlyHeadersUnlessItIsDeep(t *testing.T) {
	r, older, newer := twoCheckpoints(t)
	r.flip(newer.Part(0).Key())
	r.flip(Number(7).Key())
	r.wantHealth(false, 2)

	r.remove(older.Part(0).Key())
	r.wantHealth(false, 1, older.Part(0).Key())
	r.remove(Number(8).Key())
	r.wantHealth(false, 0, Number(8).Key())
}

func TestVerifyDoesNotBlameWhatTheArchiverDeletesMeanwhile(t *testing.T) {
	r, _, _ := twoCheckpoints(t)
	health := must(Verify(t.Context(), r.bucket, true, func() {
		if r.newest == 9 {
			r.name(r.copyRows())
			r.remove(r.survey().Obsolete()...)
		}
	}))
	r.wantDamaged(health.Damaged)
}
