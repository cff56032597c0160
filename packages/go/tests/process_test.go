package orders

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"clattering"
)

var (
	runAttributes *syscall.SysProcAttr
	kill          = (*os.Process).Kill
)

// TestMain also stands in for a broker that fills its log, shows its variables and fails.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "fixture" {
		os.Exit(m.Run())
	}
	fmt.Fprint(os.Stderr, strings.Repeat("a long log\n", 100_000))
	fmt.Fprintf(os.Stderr, "saw %q", []string{os.Getenv("KAFKA_X"), os.Getenv("CLATTERING_X"), os.Getenv("OTHER_X")})
	os.Exit(1)
}

func TestTheLogIsDrainedAndVariablesAreHeldBack(t *testing.T) {
	for _, name := range []string{"KAFKA_X", "CLATTERING_X", "OTHER_X"} {
		t.Setenv(name, "set")
	}
	t.Setenv("CLATTERING_BIN", must(os.Executable()))
	failsWith(t, `saw ["" "" "set"]`, func(t testing.TB) { clattering.Start(t) })
}

func TestAFailedStartHasTheBrokersMessage(t *testing.T) {
	failsWith(t, "num.partitions", func(t testing.TB) { clattering.Start(t, clattering.Set("num.partitions", "many")) })
	failsWith(t, "absent.properties", func(t testing.TB) { clattering.Start(t, clattering.Config("absent.properties")) })
	t.Setenv("CLATTERING_BIN", filepath.Join(t.TempDir(), "absent"))
	failsWith(t, "cannot run the broker", func(t testing.TB) { clattering.Start(t) })
}

func TestTheBrokerEndsWithItsTest(t *testing.T) {
	var address string
	t.Run("owner", func(t *testing.T) { address = clattering.Start(t).Bootstrap() })
	equal(t, accepts(address), false)
}

// Both runs also extract the broker into one empty cache at the same time.
func TestKilledRunsLeaveNoBrokerAndNoData(t *testing.T) {
	if os.Getenv("WAIT_TO_BE_KILLED") != "" {
		fmt.Println(clattering.Start(t, oneTopic).Bootstrap())
		io.Copy(io.Discard, os.Stdin)
		return
	}
	t.Parallel()
	data, cache := t.TempDir(), t.TempDir()
	runs := map[*exec.Cmd]io.Reader{}
	for range 2 {
		run := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run", t.Name())
		run.Env = append(os.Environ(), "WAIT_TO_BE_KILLED=1", "TMPDIR="+data, "TMP="+data, "XDG_CACHE_HOME="+cache)
		run.SysProcAttr = runAttributes
		must(run.StdinPipe())
		runs[run] = must(run.StdoutPipe())
		equal(t, run.Start(), nil)
	}
	for run, output := range runs {
		address := strings.TrimSpace(must(bufio.NewReader(output).ReadString('\n')))
		equal(t, accepts(address), true)
		equal(t, len(must(os.ReadDir(data))) > 0, true)
		equal(t, kill(run.Process), nil)
		run.Wait()
		eventually(t, "the broker is gone", func() bool { return !accepts(address) })
	}
	eventually(t, "the data is gone", func() bool { return len(must(os.ReadDir(data))) == 0 })
	equal(t, len(must(filepath.Glob(filepath.Join(cache, "clattering", "binaries", "*", "*")))), 1)
}
