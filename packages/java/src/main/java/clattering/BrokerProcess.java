package clattering;

import java.io.BufferedReader;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/**
 * A running {@code clattering fixture}. It exits and removes its data when its standard input
 * closes, which also happens when this JVM is killed.
 */
final class BrokerProcess {
  private static final int TIMEOUT_SECONDS = 90;
  private static final int MAX_LOG_LINES = 200;
  private static final Path SETSID = Path.of("/usr/bin/setsid");

  private final Process process;
  private final Thread reader = new Thread(this::drain, "clattering-log");
  private final Deque<String> log = new ArrayDeque<>();
  /** The value is null if the output ended without a ready line. */
  private final CompletableFuture<String> readyLine = new CompletableFuture<>();

  BrokerProcess(List<String> flags) {
    List<String> command = new ArrayList<>(List.of(Binary.locate(), "fixture"));
    command.addAll(flags);
    // In a process group of its own, the broker can still remove its data when the JVM's whole group
    // is killed. Java cannot ask for that, and only Linux has a command for it.
    if (Files.isExecutable(SETSID)) {
      command.add(0, SETSID.toString());
    }
    ProcessBuilder builder = new ProcessBuilder(command).redirectErrorStream(true);
    builder.environment().keySet()
        .removeIf(name -> name.toUpperCase(Locale.ROOT).matches("(CLATTERING|KAFKA)_.*"));
    try {
      process = builder.start();
    } catch (IOException cause) {
      throw new ClatteringException("cannot run the broker", cause);
    }
    reader.setDaemon(true);
    reader.start();
  }

  /** Returns the pairs of the ready line. If the broker does not start, its process is ended. */
  Map<String, String> awaitReady() {
    String line;
    try {
      line = readyLine.get(TIMEOUT_SECONDS, TimeUnit.SECONDS);
    } catch (InterruptedException | ExecutionException | TimeoutException cause) {
      end();
      if (cause instanceof InterruptedException) {
        Thread.currentThread().interrupt();
      }
      throw new ClatteringException(withLog("gave up waiting for the broker to start"), cause);
    }
    if (line == null) {
      throw new ClatteringException(withLog("the broker did not start, and exited with " + end()));
    }
    Map<String, String> pairs = new HashMap<>();
    for (String word : line.split(" ")) {
      String[] pair = word.split("=", 2);
      pairs.put(pair[0], pair[pair.length - 1]);
    }
    return pairs;
  }

  /** Ends the process, and fails if the broker had crashed. */
  void close() {
    int status = end();
    if (status != 0) {
      throw new ClatteringException(withLog("the broker exited with " + status));
    }
  }

  String log() {
    synchronized (log) {
      return String.join("\n", log);
    }
  }

  private String withLog(String message) {
    return (message + "\n" + log()).strip();
  }

  /** Returns the exit status. It waits even in an interrupted thread, as after JUnit's timeout. */
  private int end() {
    try {
      process.getOutputStream().close();
    } catch (IOException cause) {
      throw new ClatteringException("cannot close the broker's standard input", cause);
    }
    boolean wasInterrupted = Thread.interrupted();
    try {
      if (!process.waitFor(TIMEOUT_SECONDS, TimeUnit.SECONDS)) {
        process.destroyForcibly().waitFor();
      }
      reader.join(TimeUnit.SECONDS.toMillis(TIMEOUT_SECONDS));
      return process.exitValue();
    } catch (InterruptedException cause) {
      wasInterrupted = true;
      throw new ClatteringException("gave up waiting for the broker to exit", cause);
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  /** Reads all output and keeps its end, so that a full pipe never blocks the broker. */
  private void drain() {
    try (BufferedReader output = process.inputReader(StandardCharsets.UTF_8)) {
      for (String line = output.readLine(); line != null; line = output.readLine()) {
        if (!(line.startsWith("ready ") && readyLine.complete(line))) {
          keep(line);
        }
      }
    } catch (IOException cause) {
      keep("cannot read the broker's output: " + cause);
    } finally {
      readyLine.complete(null);
    }
  }

  private void keep(String line) {
    synchronized (log) {
      if (log.size() == MAX_LOG_LINES) {
        log.removeFirst();
      }
      log.addLast(line);
    }
  }
}
