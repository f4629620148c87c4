//! A Node server below npm.

use crate::{harness::*, recipe::*};

#[test]
fn a_runtime_that_catches_term_is_no_comfort() {
    sandboxed(&[], |w| {
        for server in [
            format!("node {PLAIN}/server.js 8080 abrupt"),
            format!("{GO_SERVER} abrupt"),
        ] {
            start(w, &server);
            let explained = w.run("gracestop list --port 8080 --explain").exits(0).out;
            assert!(explained.contains("may have no handler"), "{explained}");
            w.json("stop --port 8080", 0);
        }
    });
}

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

#[test]
fn a_script_that_loops() {
    sandboxed(&[], |w| {
        w.write("shop.js", "require('http').createServer().listen(8080)");
        w.script("loop.sh", "while true; do node shop.js; sleep 600; done");
        w.spawn("./loop.sh");
        http::wait_for_port(8080);
        w.restart("shop.js --min-uptime 0 -- ./loop.sh", 0)
            .warning("supervised");
        w.json("stop shop.js", 0).warning("supervised");
    });
}
