package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/prometheus/procfs"
)

const ticksPerSecond = 100 // The unit of CPU time in /proc.

// A component is a process that a system is charged for, together with its children.
type component struct {
	name string
	pid  int
}

// A cost is what a component used in a round.
type cost struct {
	cpuSeconds float64
	peakMiB    float64
}

func (c cost) plus(d cost) cost { return cost{c.cpuSeconds + d.cpuSeconds, c.peakMiB + d.peakMiB} }

// A meter tells what a component has used since the meter was started.
type meter struct {
	component
	cpuSecondsBefore float64
}

func startMeter(c component) (meter, error) {
	const resetPeakMemory = "5" // See proc_pid_clear_refs(5).
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", c.pid), []byte(resetPeakMemory), 0); err != nil {
		return meter{}, err
	}
	before, err := c.usage()
	return meter{component: c, cpuSecondsBefore: before.cpuSeconds}, err
}

func (m meter) read() (cost, error) {
	used, err := m.usage()
	used.cpuSeconds -= m.cpuSecondsBefore
	return used, err
}

// charge runs work, and returns what it cost each kind of component.
func charge(sys system, work func() error) (names []string, costs map[string]cost, _ error) {
	var meters []meter
	for _, c := range sys.components() {
		m, err := startMeter(c)
		if err != nil {
			return nil, nil, fmt.Errorf("meter the %s: %w", c.name, err)
		}
		meters, names = append(meters, m), append(names, c.name)
	}
	if err := work(); err != nil {
		return nil, nil, err
	}
	costs = map[string]cost{}
	for _, m := range meters {
		used, err := m.read()
		if err != nil {
			return nil, nil, fmt.Errorf("meter the %s: %w", m.name, err)
		}
		costs[m.name] = costs[m.name].plus(used)
	}
	return slices.Compact(names), costs, nil
}

// metered is a round whose figures are what work cost, in all and by component.
func metered(sys system, work func() error, figures func(cost) []float64) (r round, _ error) {
	names, costs, err := charge(sys, work)
	var total cost
	for _, name := range names {
		r.parts, total = append(r.parts, part{name, figures(costs[name])}), total.plus(costs[name])
	}
	r.figures = figures(total)
	return r, err
}

// usage returns all the CPU time so far, and the process's peak memory plus what its children hold now.
// Their peaks cannot be added up: each of Postgres's would count the shared buffers again.
func (c component) usage() (cost, error) {
	parent, err := procfs.NewProc(c.pid)
	if err != nil {
		return cost{}, err
	}
	status, err := parent.NewStatus()
	if err != nil {
		return cost{}, err
	}
	all, err := procfs.AllProcs()
	if err != nil {
		return cost{}, err
	}
	ticks, bytes := 0, status.VmHWM
	for _, p := range all {
		stat, err := p.Stat()
		if err != nil || stat.PID != c.pid && stat.PPID != c.pid {
			continue // A child that has just ended is in its parent's CUTime and CSTime.
		}
		ticks += int(stat.UTime+stat.STime) + stat.CUTime + stat.CSTime
		if stat.PPID == c.pid {
			memory, _ := p.ProcSMapsRollup() // One that has just ended holds nothing.
			bytes += memory.Pss
		}
	}
	return cost{cpuSeconds: float64(ticks) / ticksPerSecond, peakMiB: float64(bytes) / mib}, nil
}
