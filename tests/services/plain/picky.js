// A server that no plain URL can check: it speaks TLS, or wants the Host header `shop.example`.
// Usage: node picky.js tls|host STATUS
const fs = require("fs");
const [kind, status] = process.argv.slice(2);

function answer(request, response) {
    const isWelcome = kind === "tls" || request.headers.host === "shop.example";
    setTimeout(() => response.writeHead(isWelcome ? Number(status) : 400).end("done"), 20);
}

const keys = () => ({ key: fs.readFileSync("key.pem"), cert: fs.readFileSync("cert.pem") });
const server = kind === "tls" ? require("https").createServer(keys(), answer) : require("http").createServer(answer);
server.listen(8080, "127.0.0.1");
