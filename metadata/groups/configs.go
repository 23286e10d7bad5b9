package groups

import (
	"context"
	"errors"

	"github.com/silt/silt/internal/configdef"
	"github.com/silt/silt/internal/groupconfig"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
)

// The coordinator sees the new version when it next renews its claim. The lock also orders changes to one group.
const raiseConfigsVersion = `UPDATE coordinators SET configs_version = configs_version + 1 WHERE slot = $1`

const selectConfigsVersion = `SELECT configs_version FROM coordinators WHERE slot = $1`

const selectSlotConfigs = `SELECT group_id, configs FROM group_configs WHERE slot = $1`

const selectGroupConfigs = `SELECT coalesce((SELECT configs FROM group_configs WHERE slot = $1 AND group_id = $2), '{}')`

const deleteGroupConfigs = `DELETE FROM group_configs WHERE slot = $1 AND group_id = $2`

// maxConfiguredGroups bounds a slot's configs, which never expire and which its coordinator holds in memory.
const maxConfiguredGroups = 1024

// ErrTooManyConfigs means that no further group can be given configs.
var ErrTooManyConfigs = errors.New("too many groups have configs")

const insertGroupConfigs = `INSERT INTO group_configs (slot, group_id, configs) VALUES ($1, $2, $3)`

// Configs returns what has been set on a group.
func (s *Store) Configs(ctx context.Context, group string) (configs groupconfig.Overrides, err error) {
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectGroupConfigs, SlotOf(group), []byte(group)), &configs)
	err = db.Send(ctx)
	return configs, err
}

const selectConfiguredGroups = `SELECT group_id FROM group_configs ORDER BY slot, group_id`

// Configured returns the groups on which anything has been set.
func (s *Store) Configured(ctx context.Context) (groups []string, err error) {
	var id []byte
	db := s.pool.Work.Pipeline()
	pg.EachRow(db.Queue(selectConfiguredGroups), []any{&id}, func() error {
		groups = append(groups, string(id))
		return nil
	})
	err = db.Send(ctx)
	return groups, err
}

// SlotSettings returns the settings of those of a slot's groups that have configs, as of version or later.
func (s *Store) SlotSettings(ctx context.Context, slot ledger.Shard) (settings map[string]groupconfig.Settings, version int64, err error) {
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectConfigsVersion, slot), &version)
	configs := queueSlotConfigs(db, slot)
	err = db.Send(ctx)
	settings = map[string]groupconfig.Settings{}
	for group, overrides := range configs {
		settings[group] = overrides.Settings()
	}
	return settings, version, err
}

// queueSlotConfigs returns the configs of a slot's groups, once db has been sent.
func queueSlotConfigs(db *pg.Pipeline, slot ledger.Shard) map[string]groupconfig.Overrides {
	all := map[string]groupconfig.Overrides{}
	var group []byte
	var configs groupconfig.Overrides
	pg.EachRow(db.Queue(selectSlotConfigs, slot), []any{&group, &configs}, func() error {
		all[string(group)], configs = configs, nil
		return nil
	})
	return all
}

// A ConfigEdit is changes to one group's configs.
type ConfigEdit struct {
	Group   string
	Changes []configdef.Change
	Replace bool // The group's other configs are deleted.
}

// Configure edits the configs of groups that are all in one slot, in one commit. With dryRun it only finds out
// whether it could. refusals has a place for each edit, which is nil unless that edit was left out.
func (s *Store) Configure(ctx context.Context, slot ledger.Shard, edits []ConfigEdit, dryRun bool) (refusals []error, _ error) {
	refusals = make([]error, len(edits))
	err := s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		tx.Queue(raiseConfigsVersion, slot)
		all := queueSlotConfigs(tx, slot)
		if err := tx.Send(ctx); err != nil {
			return err
		}
		for i, edit := range edits {
			refusals[i] = queueGroupConfigs(tx, all, edit)
		}
		if dryRun {
			return pg.ErrRollBack
		}
		return nil
	})
	if errors.Is(err, pg.ErrRollBack) {
		return refusals, nil
	}
	return refusals, err
}

// queueGroupConfigs makes an edit in Postgres and in all, which holds the configs of the group's slot.
func queueGroupConfigs(tx *pg.Pipeline, all map[string]groupconfig.Overrides, edit ConfigEdit) error {
	configs, configured := all[edit.Group]
	if edit.Replace {
		configs = nil
	}
	configs, err := configs.Apply(edit.Changes)
	if err != nil {
		return err
	}
	if len(configs) > 0 && !configured && len(all) >= maxConfiguredGroups {
		return ErrTooManyConfigs
	}
	slot, id := SlotOf(edit.Group), []byte(edit.Group)
	delete(all, edit.Group)
	tx.Queue(deleteGroupConfigs, slot, id)
	if len(configs) > 0 {
		all[edit.Group] = configs
		tx.Queue(insertGroupConfigs, slot, id, configs)
	}
	return nil
}
