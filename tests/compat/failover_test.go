//go:build compat

package compat

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/silt/silt/internal/testkit/s3test"
)

const (
	textBytes = 100 << 20
	// maxLine keeps a line within the limit of 1 MB that clients put on a record.
	maxLine = 512 << 10
)

// realText returns at least textBytes of the Go distribution's text files, and repeats them if there is too little. It
// keeps carriage returns and invalid UTF-8, but removes empty lines, because kcat drops them.
func realText(t *testing.T) string {
	t.Helper()
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	must(t, err)
	sources := os.DirFS(filepath.Join(strings.TrimSpace(string(root)), "src"))

	var text strings.Builder
	must(t, fs.WalkDir(sources, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || text.Len() >= textBytes {
			return err
		}
		content, err := fs.ReadFile(sources, path)
		if err != nil || bytes.IndexByte(content, 0) >= 0 {
			return err
		}
		for line := range bytes.SplitSeq(content, []byte("\n")) {
			if len(line) > 0 && len(line) <= maxLine {
				text.Write(line)
				text.WriteByte('\n')
			}
		}
		return nil
	}))
	if text.Len() == 0 {
		t.Fatalf("no text in %s", root)
	}
	return strings.Repeat(text.String(), (textBytes+text.Len()-1)/text.Len())
}

func TestTextComesOutIdenticalThoughItsLeaderIsKilledHalfWay(t *testing.T) {
	c, minio := newCluster(t), s3test.Start(t)
	c.config.Bucket, c.config.Env = minio.MinIOURL(minio.NewBucket(t)), minio.Env()
	text := realText(t)
	lines := strings.Count(text, "\n")

	leader, survivor := c.start(), c.start()
	admin := c.admin(survivor)
	_, err := admin.CreateTopic(c.ctx, 1, -1, nil, "text")
	must(t, err)
	c.eventually("both gateways to list both", func() bool {
		listing, _ := c.run(c.kcat(leader.Addr(), "-L"), "")
		return strings.Contains(listing, "2 brokers")
	})
	topics, err := admin.ListTopics(c.ctx, "text")
	must(t, err)
	if topics["text"].Partitions[0].Leader != leader.NodeID() {
		leader, survivor = survivor, leader
	}

	// -E keeps kcat going when it has lost the only broker that it had connected to.
	producer := c.kcat(leader.Addr()+","+survivor.Addr(), "-P", "-E", "-t", "text", "-p", "0", "-X", "enable.idempotence=true")
	var complaints strings.Builder
	producer.Stderr = &complaints
	// The leader dies as kcat reaches the second half, with much of the first still in flight.
	producer.Stdin = io.MultiReader(strings.NewReader(text[:len(text)/2]), onRead(leader.Kill), strings.NewReader(text[len(text)/2:]))
	if err := producer.Run(); err != nil {
		t.Fatalf("kcat: %v\n%s", err, &complaints)
	}
	wantText(t, complaints.String(), leader.Addr())

	want := "text:0:" + strconv.Itoa(lines) + "\n"
	wantSame(t, c.tool(survivor, "GetOffsetShell", "--topic", "text"), want)
	wantSame(t, c.consoleConsume(survivor, "text", lines), text)
	t.Logf("%d bytes in %d lines", len(text), lines)
}

// onRead is an empty stream that calls a function when it is reached.
type onRead func()

func (f onRead) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}
