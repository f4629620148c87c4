package shop;

import io.vertx.core.Vertx;
import io.vertx.core.http.HttpServerRequest;

/** Slow requests, on Vert.x. With any argument, each answer has the header that the manual advises. */
public final class Shop {
    private Shop() {}

    public static void main(String[] args) {
        Vertx vertx = Vertx.vertx();
        vertx.createHttpServer()
                .requestHandler(request -> work(vertx, request, args.length > 0))
                .listen(8080, "127.0.0.1");
    }

    private static void work(Vertx vertx, HttpServerRequest request, boolean saysKeepAlive) {
        if (saysKeepAlive) {
            request.response().putHeader("Connection", "keep-alive");
        }
        vertx.setTimer(Long.parseLong(request.getParam("ms")), timer -> request.response().end("done"));
    }
}
