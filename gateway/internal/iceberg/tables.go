package iceberg

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/silt/silt/metadata"
	"github.com/silt/silt/metadata/catalog"
)

// listTables leaves out what the caller could not load, since some clients load all that is listed.
func (c *call) listTables() error {
	if err := c.queries.Acquire(c.ctx, 1); err != nil {
		return err
	}
	tables, err := c.Store.All(c.ctx)
	c.queries.Release(1)
	if err != nil {
		return err
	}
	identifiers := []object{}
	for _, t := range tables {
		if t.State != catalog.Dropped && t.Location != "" && c.mayRead(t.Topic) {
			identifiers = append(identifiers, object{"namespace": namespace, "name": t.Name})
		}
	}
	return c.answerInNamespace(http.StatusOK, object{"identifiers": identifiers})
}

// table returns the table in the path. One that the caller may not read is refused like one that does not exist, so that the answer
// gives no topic's name away.
func (c *call) table() (catalog.Table, error) {
	if err := checkNamespace(c.r.PathValue("namespace")); err != nil {
		return catalog.Table{}, err
	}
	if err := c.queries.Acquire(c.ctx, 1); err != nil {
		return catalog.Table{}, err
	}
	defer c.queries.Release(1)
	name := c.r.PathValue("table")
	t, err := c.Store.ByName(c.ctx, name)
	switch {
	case errors.Is(err, metadata.ErrNotFound):
	case err != nil:
		return catalog.Table{}, err
	case !c.mayRead(t.Topic):
		c.Denials.Inc()
	case t.Location != "":
		return t, nil
	}
	return catalog.Table{}, refuse(http.StatusNotFound, "NoSuchTableException",
		"there is no table %.300q yet, or no ACL allows you to read its topic; a table has its topic's name, with underscores for dots", name)
}

func (c *call) hasTable() error {
	if _, err := c.table(); err != nil {
		return err
	}
	return c.answer(http.StatusNoContent, nil)
}

func (c *call) loadTable() error {
	t, err := c.table()
	if err != nil {
		return err
	}
	room := min(t.MetadataBytes, metadataRoom)
	if err := c.room.Acquire(c.ctx, room); err != nil {
		return err
	}
	defer c.room.Release(room)
	key, _ := t.Key(t.Location) // A location outside the folder gives a key that no object has.
	file, err := c.Bucket.GetRange(c.ctx, key, 0, t.MetadataBytes)
	if err != nil {
		return fmt.Errorf("read the metadata of table %s: %w", t.Name, err)
	}
	return c.answer(http.StatusOK, object{"metadata-location": t.Location, "metadata": json.RawMessage(file), "config": object{}})
}
