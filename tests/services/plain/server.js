// A plain Node server. With the argument `graceful` it finishes its requests on TERM.
const [port, mode] = process.argv.slice(2);
let isClosing = false;

const server = require("http").createServer((request, response) => {
    console.log("> started");
    const ms = Number(new URL(request.url, "http://localhost").searchParams.get("ms"));
    const answer = () => {
        if (isClosing) response.setHeader("Connection", "close");
        response.setHeader("Content-Length", 4).end("done");
    };
    if (ms === 0) answer();
    else setTimeout(answer, ms);
});
server.keepAliveTimeout = 60000;
server.listen(Number(port), "127.0.0.1", () => console.log("> ready"));

if (mode === "graceful") {
    process.on("SIGTERM", () => {
        isClosing = true;
        server.close();
        // Before Node 19, `close` leaves the idle connections open.
        server.closeIdleConnections();
    });
}
