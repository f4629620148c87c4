//! pm2, in fork mode and in cluster mode.

use crate::{
    advice, deploys, follow,
    harness::*,
    services::{Setup, fails_no_request, prove, release, under_load},
    stop_in_vain, tool,
};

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
fn an_exception_under_pm2_is_shown() {
    sandboxed(&[], |w| {
        install(w);
        w.run("env PORT=8080 pm2 start web.js").exits(0);
        crate::shows_an_exception(w);
    });
}

#[test]
fn a_service_of_pm2() {
    sandboxed(&[Root], |w| {
        install(w);
        w.json("stop --service pm2:orders", 3);
        assert!(!w.path("pm2").exists(), "the client has started a daemon");

        release(w, "");
        w.run("pm2 start ./start --name orders --interpreter none")
            .exits(0);
        prove(
            w,
            &Setup {
                log: "pm2 logs",
                kills: true,
            },
        );
    });
}

#[test]
fn deploys_under_pm2() {
    sandboxed(&[Root], |w| {
        install(w);
        deploys::prepare(w);
        w.run("pm2 start ./service --name orders --interpreter none")
            .exits(0);
        deploys::prove(w, "pm2", "pm2 restart orders");
    });
}

#[test]
fn the_line_that_a_refused_overlap_gives_works() {
    sandboxed(&[], |w| {
        install(w);
        w.run("pm2 start ./shop --name orders").exits(0);
        w.ready("shop");
        let json = w.json("restart --service orders --overlap", 7);
        let line = json
            .error()
            .split_once("takes ")
            .unwrap()
            .1
            .split_once(';')
            .unwrap()
            .0;
        let line = line
            .replace("NAME", "orders")
            .replace("DIR", ".")
            .replace("COMMAND", "./shop");
        w.sh(&format!("pm2 delete orders && {line}")).exits(0);
        w.nth_ready("shop", 2);
        w.json("restart --service orders --overlap --min-uptime 0", 0);
        w.json("stop --service orders", 0);
        assert_eq!(w.events("done shop").len(), 3);
    });
}

/// The daemon holds the port, and hands each connection to a worker.
#[test]
fn a_cluster_of_pm2() {
    sandboxed(&[Root], |w| {
        install(w);
        w.write(
            "orders.js",
            "process.on('SIGINT', () => process.exit());
            require('http').createServer((_, answer) => setTimeout(() => {
                require('fs').appendFileSync('events', 'worked 0\\n');
                answer.end('done');
            }, 20)).listen(8080)",
        );
        w.run("pm2 start orders.js -i 2").exits(0);
        http::wait_for_port(8080);
        let one = w.json("list --service orders", 0).targets()[0];
        assert!(
            w.json(&format!("restart --pid {one}"), 7)
                .error()
                .contains("would restart")
        );
        fails_no_request(w, "pm2, a cluster of two", "pm2 restart orders");

        w.write(
            "orders.js",
            "console.log('no database'); setInterval(() => {}, 1000)",
        );
        w.run("gracestop restart --service orders --ready-timeout 3")
            .exits(10)
            .says("| no database");
    });
}

#[test]
fn a_command_with_an_ecosystem_file_runs_under_the_hold() {
    sandboxed(&[Root], |w| {
        install(w);
        let apps = "module.exports = {apps: [{name: 'web', script: 'web.js', env: {PORT: 8080}}]}";
        w.write("ecosystem.config.js", apps);
        w.run("pm2 start ecosystem.config.js").exits(0);
        http::wait_for_port(8080);
        let (failed, _) = under_load(|| {
            for (selectors, command) in [
                (
                    "--port 8080",
                    "pm2 restart ecosystem.config.js --update-env",
                ),
                (
                    "--service web",
                    "sh -c 'pm2 delete web && pm2 start ecosystem.config.js'",
                ),
            ] {
                w.run(&format!(
                    "gracestop restart {selectors} --hold-connections -- {command}"
                ))
                .exits(0);
            }
        });
        assert_eq!(failed, 0);
    });
}

#[test]
fn an_app_whose_id_is_the_name_of_another_is_refused() {
    sandboxed(&[], |w| {
        install(w);
        w.run("pm2 start ./shop --name orders").exits(0);
        w.run("pm2 start ./helper --name 0").exits(0);
        let [orders, zero] = ["shop", "helper"].map(|id| w.ready(id));
        w.json("stop --service orders", 7);
        assert_eq!(w.json("stop --service 0", 0).targets(), [zero]);
        w.assert_untouched(orders);
    });
}

#[test]
fn a_schedule_that_starts_it_again_gets_a_warning() {
    sandboxed(&[], |w| {
        install(w);
        w.run("pm2 start ./shop --name orders --cron-restart '0 0 1 1 *'")
            .exits(0);
        w.ready("shop");
        assert!(
            w.json("stop --service orders", 0)
                .warning("manager_warning")
                .contains("cron_restart")
        );
    });
}

#[test]
fn fork_mode() {
    sandboxed(&[], |w| {
        install(w);
        w.run("pm2 start ./shop --name orders").exits(0);
        let command = stop_in_vain(w);
        assert_eq!(command, "gracestop stop --service pm2:orders");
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
        assert!(
            json.error().contains("3000/tcp")
                && advice(json.error()).starts_with("gracestop stop --service pm2:")
        );
        w.json("stop --port 3001,3000 --user root", 7);
        assert!(answers(3000) && answers(3001));
        w.json("wait web.js --ready 3000", 0);

        for (selectors, command) in [
            ("web.js", "gracestop stop --service pm2:web"),
            ("--port 3001", "gracestop stop --service pm2:billing"),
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
