//go:build compat

package compat

import "testing"

func TestKcatKeepsHeadersAndTellsNullFromEmpty(t *testing.T) {
	c := newCluster(t)
	g := c.start()
	produce := func(input string, args ...string) {
		c.run(c.kcat(g.Addr(), append([]string{"-P", "-t", "mixed", "-K", ":"}, args...)...), input)
	}
	produce("key:value\n", "-H", "colour=red", "-H", "colour=blue", "-H", "null")
	produce("no key\ntombstone:\n", "-Z")
	produce("empty:\n")

	got, _ := c.run(c.kcat(g.Addr(), "-C", "-e", "-t", "mixed", "-f", `%o %K:%k %S:%s [%h]\n`), "")
	wantSame(t, got, `0 3:key 5:value [colour=red,colour=blue,null=NULL]
1 -1: 6:no key []
2 9:tombstone -1: []
3 5:empty 0: []
`)
}
