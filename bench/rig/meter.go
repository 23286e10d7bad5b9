package rig

import (
	"fmt"
	"os"
	"slices"

	"github.com/prometheus/procfs"
)

const ticksPerSecond = 100 // The unit of CPU time in /proc.

// A Component is a process that a system is charged for, together with that process's children.
type Component struct {
	Name string
	PID  int
}

// A Cost is what a component used in a round.
type Cost struct {
	CPUSeconds float64
	PeakMiB    float64
}

// Plus returns the sum of two costs.
func (c Cost) Plus(d Cost) Cost { return Cost{c.CPUSeconds + d.CPUSeconds, c.PeakMiB + d.PeakMiB} }

// A Meter tells what a component has used since the meter was started.
type Meter struct {
	Component
	cpuSecondsBefore float64
}

// StartMeter resets a component's peak memory, and notes its CPU time so far.
func StartMeter(c Component) (Meter, error) {
	const resetPeakMemory = "5" // See proc_pid_clear_refs(5).
	if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", c.PID), []byte(resetPeakMemory), 0); err != nil {
		return Meter{}, err
	}
	before, err := c.Usage()
	return Meter{Component: c, cpuSecondsBefore: before.CPUSeconds}, err
}

// Read returns what the component has used since the meter was started.
func (m Meter) Read() (Cost, error) {
	used, err := m.Usage()
	used.CPUSeconds -= m.cpuSecondsBefore
	return used, err
}

// Charge runs work, and returns what it cost the system's components, summed by their names. It also returns those names in order.
func Charge(sys System, work func() error) (names []string, costs map[string]Cost, _ error) {
	var meters []Meter
	for _, c := range sys.Components() {
		m, err := StartMeter(c)
		if err != nil {
			return nil, nil, fmt.Errorf("meter the %s: %w", c.Name, err)
		}
		meters, names = append(meters, m), append(names, c.Name)
	}
	if err := work(); err != nil {
		return nil, nil, err
	}
	costs = map[string]Cost{}
	for _, m := range meters {
		used, err := m.Read()
		if err != nil {
			return nil, nil, fmt.Errorf("meter the %s: %w", m.Name, err)
		}
		costs[m.Name] = costs[m.Name].Plus(used)
	}
	return slices.Compact(names), costs, nil
}

// Usage returns all the CPU time that the component has used. The memory is the process's peak, plus what its children hold now. The
// children's peaks cannot be added up, because each of Postgres's processes would count the shared buffers again.
func (c Component) Usage() (Cost, error) {
	parent, err := procfs.NewProc(c.PID)
	if err != nil {
		return Cost{}, err
	}
	status, err := parent.NewStatus()
	if err != nil {
		return Cost{}, err
	}
	all, err := procfs.AllProcs()
	if err != nil {
		return Cost{}, err
	}
	ticks, bytes := 0, status.VmHWM
	for _, p := range all {
		stat, err := p.Stat()
		if err != nil || stat.PID != c.PID && stat.PPID != c.PID {
			continue // A child that has just ended is in its parent's CUTime and CSTime.
		}
		ticks += int(stat.UTime+stat.STime) + stat.CUTime + stat.CSTime
		if stat.PPID == c.PID {
			memory, _ := p.ProcSMapsRollup() // A child that has just ended holds nothing.
			bytes += memory.Pss
		}
	}
	return Cost{CPUSeconds: float64(ticks) / ticksPerSecond, PeakMiB: float64(bytes) / mib}, nil
}
