package operator

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/silt/silt/cluster/recovery"
	"github.com/silt/silt/cluster/restore"
	"github.com/silt/silt/cluster/salvage"
	"github.com/silt/silt/cmd/internal/cli"
	"github.com/silt/silt/internal/archive"
	"github.com/silt/silt/internal/show"
)

func printLoss(w io.Writer, loss restore.Loss) {
	last := loss.Plan.Last
	if loss.Plan.Stale() {
		printDamage(w, loss.Plan.Damaged)
		fmt.Fprintf(w, "The archive cannot be used beyond increment %d. Later records are recovered if they are still as they were "+
			"written, and other later changes are lost.\n", last.Number)
	}
	if loss.Database {
		fmt.Fprintln(w, "The database is behind the archive, so all that it holds will be replaced.")
	}
	fmt.Fprintf(w, "The database will hold the cluster as it was at %s.\n", last.Time.Format(time.RFC3339))
}

func printDamage(w io.Writer, damage []archive.Damage) {
	for _, d := range damage {
		fmt.Fprintf(w, "The restore does without an object of the archive: %s.\n", show.Line(d.Error()))
	}
}

// printRestored prints the lists first and the summary last, so that the summary is on the screen however long they are.
func printRestored(w io.Writer, r recovery.Report) error {
	s := r.Salvage
	for _, list := range []struct {
		title string
		rows  int
		table *show.Table
	}{
		{"Gaps. No record will have these offsets from now on, and readers step over them:", len(s.Gaps), gapTable(s.Gaps)},
		{"Records that were recovered beyond the archive. They follow their partition's gap:", len(s.Recovered), recoveredTable(s.Recovered)},
		{"Aborted transactions. Their end is unknown, so a producer may have been told that one was committed:", len(s.Aborted), abortedTable(s.Aborted)},
		{"Segments that the bucket lacks. To read them, restore again with one of their spools, or start a gateway on it:", len(s.Lost), lostTable(s.Lost)},
	} {
		if list.rows == 0 {
			continue
		}
		fmt.Fprintln(w, list.title)
		if err := list.table.Print(w); err != nil {
			return err
		}
		fmt.Fprintln(w)
	}
	printSummary(w, r)
	return nil
}

func printSummary(w io.Writer, r recovery.Report) {
	printDamage(w, r.Damage)
	switch {
	case r.Loaded:
		fmt.Fprintf(w, "The archive reached increment %d, of %s.\n", r.Reached, r.AsOf.Format(time.RFC3339))
	case r.Reached > 0:
		fmt.Fprintf(w, "The archive reached increment %d. The database has all of that, and was kept.\n", r.Reached)
	default:
		fmt.Fprintln(w, "The database has all that the archive has, and was kept.")
	}
	if r.Unusable > 0 {
		fmt.Fprintf(w, "%s after that could not be used.\n", cli.Count(r.Unusable, "increment"))
	}
	if r.Exact {
		fmt.Fprintln(w, "No gateway was running by then, so the restore is exact: it makes no gap, and aborts no transaction.")
		return
	}
	s := r.Salvage
	var records int64
	for _, recovered := range s.Recovered {
		records += recovered.Records
	}
	fmt.Fprintf(w, "Beyond it: %s recovered in %s, %s, %s.\n", cli.Count(records, "record"), cli.Count(int64(len(s.Recovered)), "partition"),
		cli.Count(int64(len(s.Gaps)), "gap"), cli.Count(int64(len(s.Aborted)), "aborted transaction"))
	for _, topic := range s.NewTopics {
		fmt.Fprintf(w, "The new topic %s has the records of a partition that the archive did not know.\n", show.Name(topic))
	}
	for _, damaged := range s.Damaged {
		fmt.Fprintf(w, "Read only in part, and may have held more records: %s\n", show.Line(damaged))
	}
	if len(s.Lost) > 0 {
		fmt.Fprintf(w, "%s cannot be read without a spool that was not given.\n", cli.Count(int64(len(s.Lost)), "segment"))
	}
}

// gapTable gives one row to neighbouring partitions whose gaps are the same, such as those that were never written.
func gapTable(gaps []salvage.Gap) *show.Table {
	table := show.NewTable("TOPIC", "PARTITION", "FIRST", "LAST")
	for len(gaps) > 0 {
		first, n := gaps[0], 1
		for next := first; n < len(gaps); n++ {
			next.Partition++
			if gaps[n] != next {
				break
			}
		}
		partitions := fmt.Sprint(first.Partition)
		if n > 1 {
			partitions += fmt.Sprint("-", gaps[n-1].Partition)
		}
		table.Row(first.Topic, partitions, int64(first.From), int64(first.To-1))
		gaps = gaps[n:]
	}
	return table
}

func recoveredTable(all []salvage.Recovered) *show.Table {
	table := show.NewTable("TOPIC", "PARTITION", "RECORDS")
	for _, r := range all {
		table.Row(r.Topic, r.Partition, r.Records)
	}
	return table
}

func abortedTable(all []salvage.Aborted) *show.Table {
	table := show.NewTable("TRANSACTION", "PRODUCER", "EPOCH", "RECORDS-LEFT-OUT")
	for _, a := range all {
		var id *string
		if a.TransactionalID != "" {
			id = &a.TransactionalID
		}
		table.Row(id, int64(a.Producer), a.Epoch, a.LeftOut)
	}
	return table
}

func lostTable(all []salvage.Lost) *show.Table {
	table := show.NewTable("SEGMENT", "BYTES", "SPOOLS")
	for _, l := range all {
		var spools []string
		for _, id := range l.Holders {
			spools = append(spools, id.String())
		}
		table.Row(l.Segment, l.Bytes, strings.Join(spools, ","))
	}
	return table
}
