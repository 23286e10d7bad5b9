package tables

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	commits, written  *prometheus.CounterVec
	deleted, failures prometheus.Counter
	tables            atomic.Pointer[[]figures] // As of the last survey.
}

// figures are the gauges of one table.
type figures struct {
	table                           string
	lag, rows, undecodable, expired int64
}

// unnamed adds up the figures of tables, under no name.
func unnamed(tables []figures) (sum figures) {
	for _, f := range tables {
		sum.lag, sum.rows = sum.lag+f.lag, sum.rows+f.rows
		sum.undecodable, sum.expired = sum.undecodable+f.undecodable, sum.expired+f.expired
	}
	return sum
}

var tableGauges = [...]*prometheus.Desc{
	tableGauge("silt_table_lag_offsets", "Offsets of the topic's committed records that the table has yet to take."),
	tableGauge("silt_table_rows", "Rows in the table."),
	tableGauge("silt_table_undecodable_rows", "Rows whose record could not be decoded, and which hold its bytes instead."),
	tableGauge("silt_table_expired_offsets", "Offsets that the topic dropped before they were written to the table."),
}

func tableGauge(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"table"}, nil)
}

func newMetrics(r prometheus.Registerer) *metrics {
	with := promauto.With(r)
	m := &metrics{
		commits: with.NewCounterVec(prometheus.CounterOpts{
			Name: "silt_table_commits_total", Help: "Versions of tables that this process has committed.",
		}, []string{"kind"}),
		written: with.NewCounterVec(prometheus.CounterOpts{
			Name: "silt_table_written_bytes_total", Help: "Bytes of the data files that this process has committed.",
		}, []string{"kind"}),
		deleted: with.NewCounter(prometheus.CounterOpts{
			Name: "silt_table_deleted_files_total", Help: "Files of tables that this process has deleted.",
		}),
		failures: with.NewCounter(prometheus.CounterOpts{
			Name: "silt_table_failures_total", Help: "Times that work on tables has failed, and was put off.",
		}),
	}
	m.tables.Store(new([]figures))
	if r != nil {
		r.MustRegister(m)
	}
	return m
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, gauge := range tableGauges {
		out <- gauge
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, f := range *m.tables.Load() {
		for i, value := range [len(tableGauges)]int64{f.lag, f.rows, f.undecodable, f.expired} {
			out <- prometheus.MustNewConstMetric(tableGauges[i], prometheus.GaugeValue, float64(value), f.table)
		}
	}
}
