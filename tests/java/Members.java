import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Runs any number of consumers in one JVM, until standard input ends.
 *
 * <p>A line of input is a member's name and a command. The first for each name is {@code start
 * KEY=VALUE...}; {@link Member} lists the others. A line of output is a name and an event.
 */
public final class Members {
    private Members() {}

    public static void main(String[] args) throws IOException {
        Map<String, Member> members = new HashMap<>();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            List<String> words = List.of(line.split(" "));
            var command = new Member.Command(words.get(1), words.subList(2, words.size()));
            members.computeIfAbsent(words.get(0), Member::spawn).submit(command);
        }
    }
}
