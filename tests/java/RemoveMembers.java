import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.MemberToRemove;
import org.apache.kafka.clients.admin.RemoveMembersFromConsumerGroupOptions;

/**
 * {@code RemoveMembers ADDRESS GROUP INSTANCE_ID...} removes static members in one request, which
 * no stock tool does. It prints each id with {@code removed} or with its error.
 */
public final class RemoveMembers {
    private RemoveMembers() {}

    public static void main(String[] args) throws InterruptedException {
        var members = Arrays.stream(args).skip(2).map(MemberToRemove::new).toList();
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
            var options = new RemoveMembersFromConsumerGroupOptions(members);
            var result = admin.removeMembersFromConsumerGroup(args[1], options);
            for (MemberToRemove member : members) {
                String outcome = "removed";
                try {
                    result.memberResult(member).get();
                } catch (ExecutionException error) {
                    outcome = error.getCause().getClass().getSimpleName();
                }
                System.out.println(member.groupInstanceId() + " " + outcome);
            }
        }
    }
}
