package clattering;

import java.io.IOException;
import java.io.InputStream;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.Locale;

/**
 * Finds the broker's executable. The jar's copy is extracted once into the user's own cache, under
 * its SHA-256, so that no other user can replace it and no two versions meet.
 */
final class Binary {
  private static final String OS = System.getProperty("os.name").toLowerCase(Locale.ROOT);
  private static final boolean IS_WINDOWS = OS.startsWith("windows");

  private Binary() {}

  static synchronized String locate() {
    String chosen = variable("CLATTERING_BIN");
    if (chosen != null) {
      return chosen;
    }
    String resource = "bin/" + platform();
    try (InputStream digest = Binary.class.getResourceAsStream(resource + ".sha256")) {
      if (digest == null) {
        throw new ClatteringException("this jar has no broker for " + platform()
            + ": install the jar for that platform, or set CLATTERING_BIN");
      }
      Path target = cache().resolve("clattering").resolve("binaries")
          .resolve(new String(digest.readAllBytes(), StandardCharsets.US_ASCII).strip())
          .resolve(IS_WINDOWS ? "clattering.exe" : "clattering");
      if (!Files.exists(target)) {
        extract(resource, target);
      }
      return target.toString();
    } catch (IOException cause) {
      throw new ClatteringException(
          "cannot extract the broker (set XDG_CACHE_HOME to a folder that you can write)", cause);
    }
  }

  /** The file gets its name only when it is whole, so parallel JVMs need no lock. */
  private static void extract(String resource, Path target) throws IOException {
    Path partial = Files.createTempFile(Files.createDirectories(target.getParent()), "partial", "");
    try {
      try (InputStream from = Binary.class.getResourceAsStream(resource);
          FileChannel to = FileChannel.open(partial, StandardOpenOption.WRITE)) {
        from.transferTo(Channels.newOutputStream(to));
        to.force(true);
      }
      if (!partial.toFile().setExecutable(true)) {
        throw new IOException("cannot make " + partial + " executable");
      }
      Files.move(partial, target, StandardCopyOption.ATOMIC_MOVE);
    } catch (IOException cause) {
      // Windows refuses to replace the file if another JVM was quicker and already runs it.
      if (!Files.exists(target)) {
        throw cause;
      }
    } finally {
      Files.deleteIfExists(partial);
    }
  }

  private static Path cache() throws IOException {
    String chosen = variable("XDG_CACHE_HOME");
    Path cache = chosen != null ? Path.of(chosen) : Path.of(System.getProperty("user.home"), ".cache");
    if (!cache.isAbsolute()) {
      throw new IOException("the cache " + cache + " is not an absolute path");
    }
    return cache;
  }

  private static String platform() {
    String system = IS_WINDOWS ? "win32" : OS.startsWith("mac") ? "darwin" : OS;
    String processor = System.getProperty("os.arch");
    return system + "-" + switch (processor) {
      case "amd64", "x86_64" -> "x64";
      case "aarch64" -> "arm64";
      default -> processor;
    };
  }

  /** An empty variable counts as unset. */
  private static String variable(String name) {
    String value = System.getenv(name);
    return value == null || value.isEmpty() ? null : value;
  }
}
