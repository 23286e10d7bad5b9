package groups

import (
	"context"
	"errors"
	"fmt"

	"github.com/silt/silt/internal/configdef"
	"github.com/silt/silt/internal/groupconfig"
	"github.com/silt/silt/internal/ledger"
	"github.com/silt/silt/metadata/internal/pg"
	"github.com/silt/silt/metadata/internal/redo"
)

// The slot's coordinator sees the new version when it next renews its claim. Updating the row also locks it, so changes to the
// configs of a slot's groups happen one at a time.
const raiseConfigsVersion = `UPDATE coordinators SET configs_version = configs_version + 1 WHERE slot = $1 RETURNING configs_version`

const selectConfigsVersion = `SELECT configs_version FROM coordinators WHERE slot = $1`

const selectSlotConfigs = `SELECT group_id, configs FROM group_configs WHERE slot = $1`

const selectGroupConfigs = `SELECT coalesce((SELECT configs FROM group_configs WHERE slot = $1 AND group_id = $2), '{}')`

const deleteGroupConfigs = `DELETE FROM group_configs WHERE slot = $1 AND group_id = $2`

// maxConfiguredGroups is how many of a slot's groups can have configs. It needs a limit because configs never expire, and the slot's
// coordinator holds them all in memory.
const maxConfiguredGroups = 1024

// ErrTooManyConfigs means that no further group can be given configs.
var ErrTooManyConfigs = errors.New("too many groups have configs")

const insertGroupConfigs = `INSERT INTO group_configs (slot, group_id, configs) VALUES ($1, $2, $3)`

// Configs returns the configs that have been set on a group.
func (s *Store) Configs(ctx context.Context, group string) (configs groupconfig.Overrides, err error) {
	db := s.pool.Work.Pipeline()
	pg.ScanRow(db.Queue(selectGroupConfigs, SlotOf(group), []byte(group)), &configs)
	err = db.Send(ctx)
	return configs, err
}

const selectConfiguredGroups = `SELECT group_id FROM group_configs ORDER BY slot, group_id`

// Configured returns the ids of the groups on which any config has been set.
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

// SlotSettings returns the settings of each of a slot's groups that has configs, and the version of the slot's configs. The settings
// are at least as new as that version.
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

// queueSlotConfigs queues a read of the configs of a slot's groups. The map that it returns is filled when db is sent.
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

// A ConfigEdit is a list of changes to one group's configs.
type ConfigEdit struct {
	Group   string
	Changes []configdef.Change
	Replace bool // The group's other configs are deleted.
}

// Configure edits the configs of groups that are all in one slot, in one commit. With dryRun it only finds out whether it could.
// refusals has one element for each edit: nil if the edit was accepted, or else the reason why it was left out.
func (s *Store) Configure(ctx context.Context, slot ledger.Shard, edits []ConfigEdit, dryRun bool) (refusals []error, _ error) {
	refusals = make([]error, len(edits))
	err := s.pool.Work.Transact(ctx, func(tx *pg.Pipeline) error {
		if err := raiseConfigs(ctx, tx, slot); err != nil {
			return err
		}
		all := queueSlotConfigs(tx, slot)
		if err := tx.Send(ctx); err != nil {
			return err
		}
		for i, edit := range edits {
			tx.Remembering(func() { refusals[i] = queueGroupConfigs(tx, all, edit) })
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

// raiseConfigs locks a slot's configs and raises their version, and has the transaction remembered.
func raiseConfigs(ctx context.Context, tx *pg.Pipeline, slot ledger.Shard) error {
	var version int64
	tx.Remembering(func() { pg.ScanRow(tx.Queue(raiseConfigsVersion, slot), &version) })
	tx.QueueStamp()
	if err := tx.Send(ctx); err != nil {
		return err
	}
	chain := redo.Chain{Name: fmt.Sprint("group configs ", slot), Read: redo.NewStatement(selectConfigsVersion, slot)}
	tx.Draft().Move(chain, version-1, version)
	return nil
}

// queueGroupConfigs queues the statements for one edit. It also applies the edit to all, which holds the configs of the group's
// slot, so that later edits see it.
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
