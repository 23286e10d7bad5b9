package metadata

import (
	"context"
	"errors"

	"github.com/silt/silt/internal/group/groupconfig"
	"github.com/silt/silt/internal/ledger"
)

// The coordinator sees the new version when it next renews its claim. The lock also orders changes to one group.
const raiseConfigsVersion = `UPDATE coordinators SET configs_version = configs_version + 1 WHERE slot = $1`

const selectConfigsVersion = `SELECT configs_version FROM coordinators WHERE slot = $1`

const selectSlotConfigs = `SELECT group_id, configs FROM group_configs WHERE slot = $1`

const selectGroupConfigs = `SELECT coalesce((SELECT configs FROM group_configs WHERE slot = $1 AND group_id = $2), '{}')`

const deleteGroupConfigs = `DELETE FROM group_configs WHERE slot = $1 AND group_id = $2`

const countSlotConfigs = `SELECT count(*) FROM group_configs WHERE slot = $1 AND group_id <> $2`

// maxConfiguredGroups bounds a slot's configs, which never expire and which its coordinator holds in memory.
const maxConfiguredGroups = 1024

// ErrTooManyConfigs means that no further group can be given configs.
var ErrTooManyConfigs = errors.New("too many groups have configs")

const insertGroupConfigs = `INSERT INTO group_configs (slot, group_id, configs) VALUES ($1, $2, $3)`

// GroupConfigs returns what has been set on a group.
func (s *Store) GroupConfigs(ctx context.Context, group string) (configs groupconfig.Overrides, err error) {
	db := read(s.work)
	scanRow(db.queue(selectGroupConfigs, SlotOf(group), []byte(group)), &configs)
	err = db.send(ctx)
	return configs, err
}

const selectConfiguredGroups = `SELECT group_id FROM group_configs ORDER BY slot, group_id`

// ConfiguredGroups returns the groups on which anything has been set.
func (s *Store) ConfiguredGroups(ctx context.Context) (groups []string, err error) {
	var id []byte
	db := read(s.work)
	eachRow(db.queue(selectConfiguredGroups), []any{&id}, func() error {
		groups = append(groups, string(id))
		return nil
	})
	err = db.send(ctx)
	return groups, err
}

// SlotSettings returns the settings of those of a slot's groups that have configs, as of version or later.
func (s *Store) SlotSettings(ctx context.Context, slot ledger.Shard) (settings map[string]groupconfig.Settings, version int64, err error) {
	settings = map[string]groupconfig.Settings{}
	var group []byte
	var configs groupconfig.Overrides
	db := read(s.work)
	scanRow(db.queue(selectConfigsVersion, slot), &version)
	eachRow(db.queue(selectSlotConfigs, slot), []any{&group, &configs}, func() error {
		settings[string(group)], configs = configs.Settings(), nil
		return nil
	})
	err = db.send(ctx)
	return settings, version, err
}

// ConfigureGroup replaces a group's configs with what edit makes of them.
func (s *Store) ConfigureGroup(ctx context.Context, group string, edit func(groupconfig.Overrides) (groupconfig.Overrides, error)) error {
	slot, id := SlotOf(group), []byte(group)
	return transact(ctx, s.work, func(tx *session) error {
		var configs groupconfig.Overrides
		var others int
		tx.queue(raiseConfigsVersion, slot)
		scanRow(tx.queue(countSlotConfigs, slot, id), &others)
		scanRow(tx.queue(selectGroupConfigs, slot, id), &configs)
		if err := tx.send(ctx); err != nil {
			return err
		}
		configs, err := edit(configs)
		if len(configs) > 0 && others >= maxConfiguredGroups {
			return ErrTooManyConfigs
		}
		tx.queue(deleteGroupConfigs, slot, id)
		if len(configs) > 0 {
			tx.queue(insertGroupConfigs, slot, id, configs)
		}
		return err
	})
}
