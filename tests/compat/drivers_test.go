//go:build compat

package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/silt/silt/internal/testkit/child"
	"github.com/silt/silt/internal/testkit/kafkatest"
)

// lightJVM is for short-lived JVMs, in which optimising their code would cost more than it saves.
const lightJVM = "JDK_JAVA_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

// A driver is a client library behind the command line that tests/clients/internal/cli describes.
type driver struct {
	name    string // It is also a legal topic name.
	command func(args ...string) *exec.Cmd
}

// with adds settings, each NAME=VALUE in the library's own terms. Only the Java and Python drivers take them.
func (d driver) with(settings ...string) driver {
	var flags []string
	for _, setting := range settings {
		flags = append(flags, "--set", setting)
	}
	return driver{d.name, func(args ...string) *exec.Cmd { return d.command(slices.Concat(args, flags)...) }}
}

// goDriver builds a program of tests/clients.
func (c *cluster) goDriver(name string) driver {
	c.t.Helper()
	program := c.buildClient(name)
	return driver{name, func(args ...string) *exec.Cmd { return exec.CommandContext(c.ctx, program, args...) }}
}

// pythonDriver runs tests/clients/python/drive-LIBRARY.py with the packages of tests/clients/venvs/LIBRARY-VERSION.txt.
func (c *cluster) pythonDriver(library, version string) driver {
	return c.pythonScript(library+"-"+version, "drive-"+library+".py")
}

func (c *cluster) pythonScript(venv, script string) driver {
	python := filepath.Join("../../.tools/venvs", venv, "bin/python")
	return driver{venv, func(args ...string) *exec.Cmd {
		return exec.CommandContext(c.ctx, python, append([]string{"-B", "../clients/python/" + script}, args...)...)
	}}
}

// javaDriver compiles tests/clients/java/Driver.java against one version of the client.
func (c *cluster) javaDriver(jars kafkatest.Jars) driver {
	c.t.Helper()
	return c.javaProgram(jars, "Driver")
}

func (c *cluster) javaProgram(jars kafkatest.Jars, class string) driver {
	c.t.Helper()
	jars = c.compile(jars, "../clients/java/"+class+".java")
	return driver{"java", func(args ...string) *exec.Cmd {
		cmd := jars.Tool(c.ctx, class, args...)
		cmd.Env = append(os.Environ(), lightJVM)
		return cmd
	}}
}

// compile adds a Java program to the jars that it needs. A warning is an error.
func (c *cluster) compile(jars kafkatest.Jars, source string) kafkatest.Jars {
	c.t.Helper()
	classes := c.t.TempDir()
	cmd := jars.Tool(c.ctx, "com.sun.tools.javac.Main", "-Xlint:all", "-Werror", "-proc:none", "-d", classes, source)
	cmd.Env = append(os.Environ(), lightJVM)
	c.run(cmd, "")
	return jars.With(classes)
}

func (c *cluster) kafkaJSDriver() driver {
	return driver{"kafkajs", func(args ...string) *exec.Cmd { return c.node("driver.js", args...) }}
}

// node runs a script of tests/clients/kafkajs.
func (c *cluster) node(script string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.ctx, "node", append([]string{"../clients/kafkajs/" + script}, args...)...)
	cmd.Env = append(os.Environ(), "NODE_PATH=../../.tools/node/node_modules")
	return cmd
}

// kcatDriver translates the drivers' command line into kcat's. It writes only to partition 0,
// and uses the partition field of an input line as the record's key.
func (c *cluster) kcatDriver() driver {
	commands := map[string][]string{
		"produce": {"-P", "-p", "0", "-K", `\t`},
		"read":    {"-C", "-p", "0", "-f", `Offset:%o\t%k\t%s\n`},
		"consume": {"-u", "-X", "auto.offset.reset=earliest", "-f", `%p\t%s\n`},
	}
	prefixes := map[string]string{
		"--codec": "-Xcompression.codec=", "--transactional-id": "-Xtransactional.id=", "--since": "-os@", "--records": "-c", "--group": "-G",
	}
	return driver{"kcat", func(args ...string) *exec.Cmd {
		flags, values := slices.Clone(commands[args[0]]), map[string]string{}
		for pair := range slices.Chunk(args[1:], 2) {
			if prefix, ok := prefixes[pair[0]]; ok {
				flags = append(flags, prefix+pair[1])
			}
			values[pair[0]] = pair[1]
		}
		if args[0] != "consume" {
			flags = append(flags, "-t")
		}
		return c.kcat(values["--brokers"], append(flags, values["--topic"])...)
	}}
}

// background runs a command until the test ends.
func (c *cluster) background(name string, cmd *exec.Cmd) *child.Process {
	c.t.Helper()
	process, err := child.Start(cmd)
	must(c.t, err)
	c.t.Cleanup(func() {
		process.Kill()
		if c.t.Failed() {
			c.t.Logf("the %s printed:\n%s", name, process.Log())
		}
	})
	return process
}
