//go:build unix

package orders

import (
	"os"
	"syscall"
)

// A CI job's timeout kills the run's whole process group.
func init() {
	runAttributes = &syscall.SysProcAttr{Setpgid: true}
	kill = func(run *os.Process) error { return syscall.Kill(-run.Pid, syscall.SIGKILL) }
}
