package clattering

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	processTimeout = 90 * time.Second
	maxLogBytes    = 32 << 10
)

var processAttributes *syscall.SysProcAttr

// process is a running `clattering fixture`. It exits and removes its data when its standard input
// closes, which also happens when the test process is killed.
type process struct {
	command *exec.Cmd
	stdin   io.Closer
	log     tail
}

// launch returns once the broker serves, with the pairs of its ready line.
func launch(flags []string) (*process, map[string]string, error) {
	binary, err := findBinary()
	if err != nil {
		return nil, nil, err
	}
	p := &process{command: exec.Command(binary, append([]string{"fixture"}, flags...)...)}
	p.command.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		pair = strings.ToUpper(pair)
		return strings.HasPrefix(pair, "CLATTERING_") || strings.HasPrefix(pair, "KAFKA_")
	})
	p.command.Stderr, p.command.SysProcAttr = &p.log, processAttributes
	if p.stdin, err = p.command.StdinPipe(); err != nil {
		return nil, nil, err
	}
	stdout, err := p.command.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	if err := p.command.Start(); err != nil {
		return nil, nil, fmt.Errorf("cannot run the broker: %w", err)
	}

	deadline := time.AfterFunc(processTimeout, func() { p.end() })
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	if !deadline.Stop() {
		return nil, nil, fmt.Errorf("the broker did not start within %v\n%s", processTimeout, &p.log)
	}
	if !strings.HasPrefix(line, "ready ") {
		return nil, nil, errors.Join(errors.New("the broker did not start"), p.end(), errors.New(p.log.String()))
	}
	ready := map[string]string{}
	for _, word := range strings.Fields(line) {
		key, value, _ := strings.Cut(word, "=")
		ready[key] = value
	}
	return p, ready, nil
}

// end waits for the process to exit, and fails unless its status is 0.
func (p *process) end() error {
	p.stdin.Close()
	defer time.AfterFunc(processTimeout, func() { p.command.Process.Kill() }).Stop()
	return p.command.Wait()
}

// tail takes all output and keeps its end, so that a full pipe never blocks the broker.
type tail struct {
	mutex sync.Mutex
	bytes []byte
}

func (t *tail) Write(more []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.bytes = append(t.bytes, more...)
	t.bytes = t.bytes[max(0, len(t.bytes)-maxLogBytes):]
	return len(more), nil
}

func (t *tail) String() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return strings.TrimSpace(string(t.bytes))
}
