// Eight clients that POST on kept connections until a file `end` exists. Each result is a line.
const fs = require("fs");

// Under a hold, a JVM may take longer to start than the 10 s that fetch gives a connection. Node has no
// name for the class that sets this and the size of the pool, and makes its first instance when it loads `Response`.
void Response;
const Agent = globalThis[Symbol.for("undici.globalDispatcher.1")].constructor;
const dispatcher = new Agent({ connections: 8, connect: { timeout: 60000 } });

function post() {
    const answer = fetch("http://127.0.0.1:8080/work?ms=50", { method: "POST", body: "order", dispatcher });
    return answer.then((it) => it.text()).catch(() => "failed");
}

async function keepPosting() {
    while (!fs.existsSync("end")) console.log(await post());
}

for (let count = 0; count < 8; count++) keepPosting();
