import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.ArrayList;
import java.util.List;

/** Four clients that make one request over TLS each, and then keep their connections. */
public final class IdleClient {
    private static final List<HttpClient> CLIENTS = new ArrayList<>();

    private IdleClient() {}

    public static void main(String[] args) throws IOException, InterruptedException {
        HttpRequest request = HttpRequest.newBuilder(URI.create("https://localhost:8080/quick")).build();
        for (int i = 0; i < 4; i++) {
            CLIENTS.add(HttpClient.newHttpClient());
            CLIENTS.get(i).send(request, HttpResponse.BodyHandlers.ofString());
        }
        System.out.println("> ready");
        Thread.sleep(Long.MAX_VALUE);
    }
}
