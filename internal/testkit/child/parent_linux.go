package child

import (
	"os/exec"
	"syscall"
)

// DieWithParent makes the kernel kill cmd's process when this one ends.
func DieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
