package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/repo"
)

// Jars is one version of Kafka's libraries.
type Jars struct {
	folder  string // In .tools.
	classes string
}

// Current is the version that the broker and the tools run from.
var Current = Jars{folder: "kafka"}

// Version returns the jars that tests/clients/jars/kafka-VERSION.xml lists.
func Version(version string) Jars { return Jars{folder: filepath.Join("jars", "kafka-"+version)} }

// Avro is Avro's Java library, which tests/clients/jars/avro.xml lists.
var Avro = Jars{folder: filepath.Join("jars", "avro")}

// Framework returns the jars that tests/clients/jars/full/NAME.xml lists, which only `make compat-full` fetches.
func Framework(name string) Jars { return Jars{folder: filepath.Join("jars", "full", name)} }

// With adds a folder of compiled classes.
func (j Jars) With(classes string) Jars { return Jars{j.folder, classes} }

// Tool is [Jars.Tool] of the current version.
func Tool(ctx context.Context, class string, args ...string) *exec.Cmd {
	return Current.Tool(ctx, class, args...)
}

// Tool returns a command that runs a main class, such as org.apache.kafka.tools.TopicCommand.
// It needs no Broker. Several tools exit 0 after an error, so read their output.
func (j Jars) Tool(ctx context.Context, class string, args ...string) *exec.Cmd {
	return j.java(ctx, append([]string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", class}, args...)...)
}

// java returns a JVM with Kafka on its class path. If the jars are missing, starting it says so.
func (j Jars) java(ctx context.Context, args ...string) *exec.Cmd {
	dir, err := j.find()
	path := filepath.Join(dir, "*")
	if j.classes != "" {
		path += string(filepath.ListSeparator) + j.classes
	}
	cmd := exec.CommandContext(ctx, "java", append([]string{"-cp", path}, args...)...)
	cmd.Err = errors.Join(cmd.Err, err)
	child.DieWithParent(cmd)
	return cmd
}

func (j Jars) find() (string, error) {
	root, err := repo.Root()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, ".tools", j.folder)
	if entries, err := os.ReadDir(dir); err != nil || len(entries) == 0 {
		return "", fmt.Errorf("no Kafka jars in %s: run `make clients` to fetch them", dir)
	}
	return dir, nil
}
