import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;

/** Prints two free loopback ports. Kafka must know its controller's port before it binds it. */
class FreePorts {
    public static void main(String[] args) throws IOException {
        InetAddress loopback = InetAddress.getByName("127.0.0.1");
        try (var first = new ServerSocket(0, 1, loopback);
                var second = new ServerSocket(0, 1, loopback)) {
            System.out.println(first.getLocalPort() + " " + second.getLocalPort());
        }
    }
}
