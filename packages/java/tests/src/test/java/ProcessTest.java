import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import clattering.Broker;
import clattering.NewRecord;
import java.io.IOException;
import java.net.Proxy;
import java.net.ProxySelector;
import java.net.SocketAddress;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

class ProcessTest {
  private final List<Process> runs = new ArrayList<>();

  /** A test run that uses a broker and then waits. It fails if anything looks for a proxy. */
  static final class Run extends ProxySelector {
    public static void main(String[] arguments) throws IOException {
      ProxySelector.setDefault(new Run());
      Broker broker = Broker.builder().topic("t", 1).start();
      broker.produce("t", NewRecord.of("data"));
      System.out.println(broker.bootstrap());
      System.in.read();
    }

    @Override
    public List<Proxy> select(URI target) {
      throw new AssertionError("looked for a proxy to " + target);
    }

    @Override
    public void connectFailed(URI target, SocketAddress proxy, IOException cause) {
      throw new AssertionError(cause);
    }
  }

  private Process run(Map<String, String> variables) throws IOException {
    var builder = new ProcessBuilder(Path.of(System.getProperty("java.home"), "bin", "java").toString(),
        "-XX:-UsePerfData", "-cp", System.getProperty("java.class.path"), Run.class.getName());
    if (OS.LINUX.isCurrentOs()) {
      builder.command().add(0, "setsid");
    }
    builder.environment().putAll(variables);
    Process run = builder.start();
    runs.add(run);
    return run;
  }

  private static String errors(Process run) throws IOException {
    return new String(run.getErrorStream().readAllBytes(), StandardCharsets.UTF_8);
  }

  @AfterEach
  void endRuns() {
    runs.forEach(Process::destroyForcibly);
  }

  @Test
  void aFailedStartHasTheBrokersMessage() {
    Support.assertFails("num.partitions", Broker.builder().set("num.partitions", "many")::start);
    Support.assertFails("absent.properties", Broker.builder().config(Path.of("absent.properties"))::start);
  }

  /** Both runs also extract the broker into one empty cache at the same time. */
  @Test
  void killedRunsLeaveNoBrokerAndNoData(@TempDir Path data, @TempDir Path cache) throws Exception {
    var variables = Map.of("TMPDIR", data.toString(), "TMP", data.toString(), "XDG_CACHE_HOME", cache.toString());
    for (Process run : List.of(run(variables), run(variables))) {
      String address = run.inputReader().readLine();
      assertTrue(address != null && Support.accepts(address), address == null ? errors(run) : address);
      assertFalse(isEmpty(data));
      ProcessHandle broker = run.children()
          .filter(child -> child.info().command().orElse("").contains("binaries")).findAny().orElseThrow();
      kill(run);
      Support.eventually(() -> !Support.accepts(address));
      // A process that has exited has no command, even while nobody has collected its status.
      Support.eventually(() -> !broker.isAlive() || broker.info().command().isEmpty());
    }
    assertTrue(isEmpty(data));
    try (var files = Files.walk(cache)) {
      assertEquals(1, files.filter(Files::isRegularFile).count());
    }
  }

  /** On Linux this kills the run's whole process group, as a CI job's timeout does. */
  private static void kill(Process run) throws Exception {
    if (OS.LINUX.isCurrentOs()) {
      assertEquals(0, new ProcessBuilder("bash", "-c", "kill -KILL -- -" + run.pid()).start().waitFor());
    } else {
      assertTrue(run.toHandle().destroyForcibly());
    }
  }

  private static boolean isEmpty(Path folder) throws IOException {
    try (var files = Files.list(folder)) {
      return files.findAny().isEmpty();
    }
  }

  @Test
  @DisabledOnOs(value = OS.WINDOWS, disabledReason = "the stand-in for the broker is a shell script")
  void theLogIsDrainedAndVariablesAreHeldBack(@TempDir Path folder) throws Exception {
    Path script = Files.writeString(folder.resolve("broker"), """
        #!/bin/sh
        seq 100000 >&2
        echo "saw [$KAFKA_X] [$CLATTERING_X] [$OTHER_X]" >&2
        exit 1
        """);
    assertTrue(script.toFile().setExecutable(true));
    String errors = errors(run(
        Map.of("CLATTERING_BIN", script.toString(), "KAFKA_X", "set", "CLATTERING_X", "set", "OTHER_X", "set")));
    assertTrue(errors.contains("saw [] [] [set]"), errors);
  }
}
