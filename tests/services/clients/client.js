// Eight clients that POST on kept connections until a file `end` exists. Each result is a line.
const fs = require("fs");

function post() {
    const answer = fetch("http://127.0.0.1:8080/work?ms=50", { method: "POST", body: "order" });
    return answer.then((it) => it.text()).catch(() => "failed");
}

async function keepPosting() {
    while (!fs.existsSync("end")) console.log(await post());
}

for (let count = 0; count < 8; count++) keepPosting();
