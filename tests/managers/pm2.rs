//! pm2, in fork mode and in cluster mode.

use crate::{advice, follow, harness::*, stop_in_vain, tool};

const SERVER: &str =
    "require('http').createServer((_, answer) => answer.end('done')).listen(process.env.PORT)";

/// Puts `pm2` on the PATH, with a home of its own.
fn install(w: &World) {
    let settings = format!(
        "PM2_HOME={} PM2_DISCRETE_MODE=true",
        w.path("pm2").display()
    );
    for program in ["pm2", "pm2-runtime"] {
        let path = tool(&format!("node_modules/.bin/{program}"));
        w.script(
            &format!("bin/{program}"),
            &format!("{settings} exec {path} \"$@\""),
        );
    }
    w.write("web.js", SERVER);
    w.write("billing.js", SERVER);
}

fn answers(port: u16) -> bool {
    http::send(port, "/", "").is_ok_and(http::is_done)
}

#[test]
fn fork_mode() {
    sandboxed(&[], |w| {
        install(w);
        w.run("pm2 start ./shop --name orders").exits(0);
        let command = stop_in_vain(w);
        assert_eq!(command, "pm2 stop orders");
        follow(w, &command);
    });
}

#[test]
fn an_app_that_takes_too_long_is_killed() {
    sandboxed(&[], |w| {
        install(w);
        w.run("pm2 start ./shop -- stubborn").exits(0);
        let shop = w.ready("shop");
        let json = w.json("stop --pidfile pm2/pm2.pid --require-graceful", 9);
        assert_eq!(json.concerns(), ["killed"]);
        assert_eq!(json["concerns"][0]["pid"], shop);
    });
}

#[test]
fn cluster_mode() {
    sandboxed(&[], |w| {
        install(w);
        w.run("env PORT=3000 pm2 start web.js -i 2").exits(0);
        w.run("env PORT=3001 pm2 start billing.js").exits(0);
        [3000, 3001].into_iter().for_each(http::wait_for_port);
        let daemon: i32 = w.read("pm2/pm2.pid").trim().parse().unwrap();

        let json = w.json("stop --port 3000 --ok absent", 7);
        assert_eq!(json.spared(daemon), "manager");
        assert!(json.targets().is_empty());
        assert!(json.error().contains("3000/tcp") && advice(json.error()).starts_with("pm2 stop"));
        w.json("stop --port 3001,3000 --user root", 7);
        assert!(answers(3000) && answers(3001));
        w.json("wait web.js --ready 3000", 0);

        for (selectors, command) in [
            ("web.js", "pm2 stop web"),
            ("--port 3001", "pm2 stop billing"),
        ] {
            let json = w.json(&format!("stop {selectors} --settle 1h"), 8);
            assert_eq!(advice(json.warning("supervised")), command);
        }
        w.json("stop --port 3000 PM2", 0);
        assert!(!alive(daemon));
    });
}

#[test]
fn pm2_runtime_holds_the_port_too() {
    sandboxed(&[], |w| {
        install(w);
        let runtime = w.spawn("env PORT=3000 pm2-runtime web.js -i 1");
        http::wait_for_port(3000);
        assert_eq!(
            w.json("stop --port 3000", 7).spared(runtime.pid()),
            "manager"
        );
        assert!(answers(3000));
    });
}
