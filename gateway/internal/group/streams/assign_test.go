package streams

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOnlyTheFreshestReportOfTheFreshestProcessesCounts(t *testing.T) {
	var j job
	threads := make([]*thread, 10)
	for i := range threads {
		threads[i] = &thread{process: &process{}}
		for _, behind := range []int{5, 0, 0, 3} {
			j.note(report{threads[i], int64(10*(i*3%10) - behind)})
		}
	}
	want(t, "the reports", j.reports, []report{{threads[3], 90}, {threads[6], 80}, {threads[9], 70}, {threads[2], 60}})
}

// BenchmarkAssignAtTheLimits has too few values of each rack tag, so that no standby can be placed without a search.
func BenchmarkAssignAtTheLimits(b *testing.B) {
	var workloads []workload
	for i := range maxSubtopologies {
		workloads = append(workloads, workload{fmt.Sprint(i), maxTasks / maxSubtopologies, true})
	}
	for _, tags := range [][]string{nil, {"a", "b", "c", "d", "e"}} {
		for _, processes := range []int{3, maxMembers} {
			members := make([]*member, maxMembers)
			for i := range members {
				m := &member{}
				m.process, m.tags = fmt.Sprint(i%processes), map[string]string{}
				for bit, key := range tags {
					m.tags[key] = fmt.Sprint(i >> bit & 1)
				}
				for n := range 1500 {
					m.offsets = append(m.offsets, kmsg.TaskOffset{SubtopologyID: workloads[(i+n)%len(workloads)].subtopology, Partition: int32(n % 20)})
				}
				members[i] = m
			}
			b.Run(fmt.Sprintf("tags=%d/processes=%d", len(tags), processes), func(b *testing.B) {
				for b.Loop() {
					assign(members, workloads, 2, tags)
				}
			})
		}
	}
}
