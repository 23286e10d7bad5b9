package child

import (
	"cmp"
	"os/exec"
	"syscall"
)

// DieWithParent makes the kernel kill cmd's process when this one ends.
func DieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}
