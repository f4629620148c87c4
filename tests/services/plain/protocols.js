// A server, and eight clients of it, for protocols other than plain HTTP/1.1.
// Usage: node protocols.js server|clients PROTOCOL PATH...
// A server of TLS with the path `polite` says goodbye to its clients on TERM.
// Each client asks for the paths in turn. Nothing but /quick is ever answered in full.
const fs = require("fs");
const http2 = require("http2");
const [role, protocol, ...paths] = process.argv.slice(2);
const version = { "tls1.2": "TLSv1.2", "tls1.3": "TLSv1.3" }[protocol];
const http = require(version ? "https" : "http");
const pause = () => new Promise((resolve) => setTimeout(resolve, 100));

function answer(request, response) {
    if (request.url === "/quick") return response.end("done");
    if (request.url === "/stream") response.write("first part");
    console.log("> started");
}

// It reads each client's reply to that, and exits when all have gone.
function sayGoodbyeOnTerm(server) {
    const sockets = [];
    server.on("secureConnection", (socket) => sockets.push(socket));
    process.on("SIGTERM", () => {
        sockets.forEach((socket) => socket.end());
        server.unref();
    });
}

function serve() {
    const tls = version && {
        key: fs.readFileSync("key.pem"),
        cert: fs.readFileSync("cert.pem"),
        maxVersion: version,
    };
    const server = protocol === "h2" ? http2.createServer(answer) : http.createServer({ ...tls }, answer);
    server.keepAliveTimeout = 60000;
    if (paths.includes("polite")) sayGoodbyeOnTerm(server);
    server.listen(8080, "127.0.0.1", () => console.log("> ready"));
}

// Returns a function that sends a request, and waits for the answer if that is to come.
function connect() {
    const agent = new http.Agent({ keepAlive: true, ca: version && fs.readFileSync("cert.pem") });
    return (path) => new Promise((resolve) => {
        const request = http.get({ host: "127.0.0.1", servername: "localhost", port: 8080, path, agent });
        request.on("response", (response) => response.on("end", resolve).on("error", resolve).resume());
        request.on("error", resolve);
        if (path !== "/quick") resolve();
    });
}

// All clients share one connection.
let session;
function connectHttp2() {
    session ??= http2.connect("http://127.0.0.1:8080").on("error", () => {});
    return (path) => new Promise((resolve) => {
        session.request({ ":path": path }).on("end", resolve).on("error", resolve).resume();
        if (path !== "/quick") resolve();
    });
}

async function client() {
    const ask = protocol === "h2" ? connectHttp2() : connect();
    for (const path of paths) {
        await ask(path);
        await pause();
    }
}

if (role === "server") {
    serve();
} else {
    Promise.all(Array.from({ length: 8 }, client)).then(() => console.log("> ready"));
    setInterval(() => {}, 1000);
}
