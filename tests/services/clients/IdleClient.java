import java.io.IOException;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import javax.net.ssl.SSLSocketFactory;

/** Four clients that make one request over TLS each, and say goodbye when the server has. */
public final class IdleClient {
    private static final String REQUEST = "GET /quick HTTP/1.1\r\nHost: localhost\r\n\r\n";

    private IdleClient() {}

    public static void main(String[] args) throws IOException {
        List<Socket> sockets = new ArrayList<>();
        for (int i = 0; i < 4; i++) {
            Socket socket = SSLSocketFactory.getDefault().createSocket("localhost", 8080);
            socket.getOutputStream().write(REQUEST.getBytes(StandardCharsets.US_ASCII));
            socket.getInputStream().read();
            sockets.add(socket);
        }
        System.out.println("> ready");
        for (Socket socket : sockets) {
            socket.getInputStream().readAllBytes();
            socket.close();
        }
    }
}
