import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;

/** Eight clients that POST on kept connections until a file `end` exists. Each result is a line. */
public final class Client {
    private static final HttpClient CLIENT = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    private static final HttpRequest ORDER = HttpRequest.newBuilder(URI.create("http://127.0.0.1:8080/work?ms=50"))
            .POST(HttpRequest.BodyPublishers.ofString("order"))
            .build();

    private Client() {}

    private static String post() {
        try {
            return CLIENT.send(ORDER, HttpResponse.BodyHandlers.ofString()).body();
        } catch (IOException | InterruptedException error) {
            return "failed";
        }
    }

    public static void main(String[] args) {
        for (int i = 0; i < 8; i++) {
            new Thread(() -> {
                while (!Files.exists(Path.of("end"))) {
                    System.out.println(post());
                }
            }).start();
        }
    }
}
