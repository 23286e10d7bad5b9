package dbtest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/silt/silt/metadata/internal/pg"
)

type planNode struct {
	Type      string     `json:"Node Type"`
	Relation  string     `json:"Relation Name"`
	IndexCond string     `json:"Index Cond"`
	Plans     []planNode `json:"Plans"`
}

// wholeScans lists the tables that grow and that a plan reads without a condition on their index.
func (n planNode) wholeScans() (tables []string) {
	small := n.Relation == "" || n.Relation == "folds" || n.Relation == "shards" || n.Relation == "gateways"
	if !small && strings.HasSuffix(n.Type, "Scan") && n.Type != "Tid Scan" && n.IndexCond == "" {
		tables = append(tables, n.Relation)
	}
	for _, child := range n.Plans {
		tables = append(tables, child.wholeScans()...)
	}
	return tables
}

// WantIndexProbes fails the test if any of the named statements would read the whole of a table that grows, other than the
// tables that are allowed. It plans them on empty tables, because a plan is made once and is still in use when the tables are huge.
func (db *Database) WantIndexProbes(statements map[string]string, allowed ...string) {
	db.Helper()
	db.Exec(`VACUUM ANALYZE`)
	db.Exec(`BEGIN`)
	db.Exec(pg.Configure)
	for name, sql := range statements {
		statement, err := db.Conn.Prepare(db.Context(), strings.ToLower(name), sql)
		Check(db, err)
		explain := "EXPLAIN (FORMAT JSON) EXECUTE " + name
		if n := len(statement.ParamOIDs); n > 0 {
			explain += fmt.Sprintf("(NULL%s)", strings.Repeat(", NULL", n-1))
		}
		var plans []struct{ Plan planNode }
		Check(db, db.Conn.QueryRow(db.Context(), explain).Scan(&plans))
		tables := slices.DeleteFunc(plans[0].Plan.wholeScans(), func(table string) bool { return slices.Contains(allowed, table) })
		if len(tables) > 0 {
			db.Errorf("%s reads all of %v", name, tables)
		}
	}
	db.Exec(`ROLLBACK`)
}
