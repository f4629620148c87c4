//! A Node server below npm.

use crate::{harness::*, recipe::*};

#[test]
fn npm_start() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("npm start");
        w.write(
            "package.json",
            r#"{"scripts": {"start": "node server.js"}}"#,
        );
        let server = r#"
            const server = require("http").createServer((request, response) => {
                console.log("> started");
                setTimeout(() => response.end("done"), 3000);
            }).listen(8080, "127.0.0.1", () => console.log("> ready"));
            // Like a database pool, this keeps Node alive after the server has closed.
            setInterval(() => {}, 1000);
        "#;
        w.write("server.js", server.to_owned() + recipe.block("js"));
        recipe.prove(|way| {
            let npm = start(
                w,
                "env npm_config_update_notifier=false npm_config_cache=cache npm start",
            );
            slow_requests(&npm, 8080, || recipe.stop(w, way, npm.pid(), "APP=."))
        });
    });
}
