//! A main process that only starts the server, so that the manager's signal does not reach that.

use crate::{harness::*, services::under_load, supervisors::start_supervisord};

const SHOP: &str = "./shop web listen=127.0.0.1:8080";

fn prove(w: &World, server: &str) {
    w.json("wait --service orders --ready 8080", 0);
    let (failed, _) = under_load(|| {
        for _ in 0..2 {
            let old = running(server);
            let json = w.json(
                "restart --service orders --hold-connections --min-uptime 0",
                0,
            );
            assert_eq!(json.warnings(), [""; 0], "{json:?}");
            assert!(old.iter().all(|&pid| !alive(pid)));
        }
    });
    assert_eq!(failed, 0);
    w.json("stop --service orders", 0);
    assert_eq!(running(server), [0; 0]);
}

#[test]
fn npm_under_supervisord() {
    sandboxed(&[Root], |w| {
        w.write("package.json", r#"{"scripts": {"start": "node shop.js"}}"#);
        w.write(
            "shop.js",
            "require('http').createServer((_, answer) => answer.end('done')).listen(8080)",
        );
        start_supervisord(
            w,
            "[program:orders]\ncommand=npm start\nenvironment=npm_config_update_notifier=false",
        );
        prove(w, "node");
    });
}

#[test]
fn a_script_with_no_exec_under_runit_and_s6() {
    sandboxed(&[Root], |w| {
        w.script("orders/run", &format!("cd ..; {SHOP}; exit"));
        for manager in ["runsv", "s6-supervise"] {
            let job = w.spawn(&format!("{manager} orders"));
            prove(w, "shop");
            job.kill_group();
            w.sh("rm -r orders/supervise").exits(0);
        }
    });
}

#[test]
fn one_that_ignores_the_signal_is_killed_before_the_start() {
    sandboxed(&[Root], |w| {
        w.script("start", &format!("{SHOP} stubborn; exit"));
        start_supervisord(w, "[program:orders]\ncommand=./start");
        let old = w.ready("shop");
        let json = w.json("restart --service orders -t 3s --min-uptime 0", 4);
        assert_eq!(
            (json.signals(old), &json["serving"]),
            (vec!["TERM", "KILL"], &"new".into())
        );
    });
}

#[test]
fn one_that_is_leaving_gets_no_second_signal() {
    sandboxed(&[Root], |w| {
        w.script("start", &format!("{SHOP} unlisten drain=1500; exit"));
        start_supervisord(w, "[program:orders]\ncommand=./start\nstopasgroup=true");
        let old = w.ready("shop");
        let json = w.json("restart --service orders --min-uptime 0", 0);
        assert!(json.signals(old).is_empty() && w.drained("shop"));
    });
}

#[test]
fn an_interruption_still_asks_for_the_start() {
    sandboxed(&[Root], |w| {
        w.script("start", "./shop gate; exit");
        start_supervisord(w, "[program:orders]\ncommand=./start");
        w.ready("shop");
        let restart = w.spawn("gracestop restart --service orders");
        w.wait_until_asked("shop");
        kill(restart.pid(), libc::SIGINT);
        restart.finish().dies_of(libc::SIGINT);
        w.nth_ready("shop", 2);
    });
}
