//go:build unix

package clattering

import "syscall"

// The broker gets a process group of its own, so that it can still remove its data when the test
// run's whole group is killed.
func init() { processAttributes = &syscall.SysProcAttr{Setpgid: true} }
