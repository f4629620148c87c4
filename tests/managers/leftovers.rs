//! A main process that only starts the server, so that the manager's signal does not reach that.

use crate::{harness::*, services::under_load, supervisors::start_supervisord};

const SHOP: &str = "./shop web listen=127.0.0.1:8080";

fn prove(w: &World, server: &str) {
    http::wait_for_port(8080);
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
fn one_that_has_had_a_signal_gets_no_second_one() {
    sandboxed(&[Root], |w| {
        let shop = |id: &str| format!("./shop id={id} drain=1500");
        w.script("grouped", &format!("{}; exit", shop("grouped")));
        w.script(
            "trapped",
            &format!("trap 'kill $!' TERM; {} & wait", shop("trapped")),
        );
        w.write(
            "conf.d/grouped.conf",
            "[program:grouped]\ncommand=./grouped\nstopasgroup=true",
        );
        start_supervisord(
            w,
            "[include]\nfiles=conf.d/*.conf\n[program:trapped]\ncommand=./trapped",
        );
        for name in ["grouped", "trapped"] {
            let old = w.ready(name);
            let json = w.json(&format!("restart --service {name} --min-uptime 0"), 0);
            assert!(json.signals(old).is_empty() && w.drained(name), "{name}");
        }
    });
}

#[test]
fn nor_does_one_that_has_closed_its_port() {
    sandboxed(&[Root], |w| {
        w.script(
            "orders/run",
            &format!("cd ..; {SHOP} unlisten drain=1500 & echo $! >pid; wait"),
        );
        w.script(
            "orders/control/t",
            "kill $(cat ../pid); until test -z \"$(ss -Hltn)\"; do sleep 0.01; done; exit 1",
        );
        let old = w.start("runsv orders");
        let json = w.json("restart --service orders --min-uptime 0", 0);
        assert!(json.signals(old).is_empty() && w.drained("shop"));
    });
}

#[test]
fn one_that_the_managers_own_stop_has_left_is_not_passed_over() {
    sandboxed(&[Root], |w| {
        w.script("start", &format!("{SHOP}; exit"));
        start_supervisord(w, "[program:orders]\ncommand=./start");
        let orphan = w.ready("shop");
        w.run("supervisorctl stop orders").exits(0);
        w.json("restart --service orders", 7);
        let json = w.json("stop --service orders --ok absent", 7);
        w.run(json.error().rsplit_once("with ").unwrap().1).exits(0);
        assert!(!alive(orphan));
        w.json("restart --service orders --ready 8080 --min-uptime 0", 0);
    });
}

#[test]
fn the_start_follows_the_stop_however_early_gracestop_ends() {
    sandboxed(&[Root], |w| {
        w.script(
            "start",
            "trap 'kill $!; wait; exit' TERM; ./shop gate & wait",
        );
        start_supervisord(w, "[program:orders]\ncommand=./start\nstopwaitsecs=600");
        for (round, signal) in [Some(libc::SIGINT), Some(libc::SIGKILL), None]
            .into_iter()
            .enumerate()
        {
            w.nth_ready("shop", round + 1);
            w.sh("rm -f gate").exits(0);
            let restart = w.spawn(&format!(
                "gracestop restart --service orders -t {}",
                if signal.is_some() { "1h" } else { "1s" }
            ));
            until("the signal", || w.got("shop").get(round).cloned());
            match signal {
                Some(signal) => {
                    kill(restart.pid(), signal);
                    restart.finish().dies_of(signal)
                }
                None => restart.finish().exits(5),
            };
            w.open_gate();
        }
        w.nth_ready("shop", 4);
    });
}

#[test]
fn that_start_waits_until_the_old_server_has_left_its_port() {
    sandboxed(&[Root], |w| {
        w.script("start", &format!("echo >>starts; {SHOP} gate; exit"));
        start_supervisord(w, "[program:orders]\ncommand=./start");
        w.ready("shop");
        let restart = w.spawn("gracestop restart --service orders");
        w.wait_until_asked("shop");
        kill(restart.pid(), libc::SIGINT);
        restart.finish().dies_of(libc::SIGINT);
        until("the wait", || named("sleep").pop());
        w.open_gate();
        w.nth_ready("shop", 2);
        assert_eq!(w.read("starts"), "\n\n");
    });
}
