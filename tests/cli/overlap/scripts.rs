//! `restart --overlap`: which release the hooks and `--stop-cmd` reach.
#![cfg(not(feature = "portable"))]

use crate::{
    harness::*,
    overlap::{NEW, OLD, URL, assert_all_reach, overlap},
};

const SHUTDOWN: &str = "busybox wget -qO- http://127.0.0.1:8080/shutdown";

#[test]
fn the_pre_stop_hook_and_the_stop_cmd_reach_the_old_release_alone() {
    sandboxed(&[Tool("busybox")], |w| {
        for option in ["--pre-stop", "--stop-cmd"] {
            let old = w.start(OLD);
            // Once the old release has gone, the new one has the only listener.
            let script = format!("while {SHUTDOWN}; do sleep 0.05; done; echo >refused{option}");
            let job = overlap(w, &format!("{option} '{script}' --min-uptime 0 -- {NEW}"));
            let json = job.finish().exits(0).json();
            assert_eq!((json.signals(old), json.warnings()), (vec![], vec![]));
            assert_eq!(w.read(&format!("refused{option}")), "\n");
            w.assert_untouched(json.started());
            w.json("stop --name shop", 0);
        }
    });
}

#[test]
fn going_back_stops_the_new_release_with_a_signal_and_not_with_the_stop_cmd() {
    sandboxed(&[Tool("busybox")], |w| {
        let old = w.start(OLD);
        let hooks = format!("--stop-cmd '{SHUTDOWN}' --before-kill '{SHUTDOWN}' -t 0.1");
        let job = overlap(
            w,
            &format!("{URL} {hooks} --ready-timeout 0.1 -- {NEW} stubborn"),
        );
        job.finish().exits(10).says("still serves");
        assert_eq!(w.got("new"), ["TERM"]);
        w.assert_untouched(old);
    });
}

#[test]
fn it_goes_back_if_the_stop_cmd_ends_the_new_release() {
    sandboxed(&[], |w| {
        let old = w.start(OLD);
        let options = "--write-pidfile pid --stop-cmd 'kill $(cat pid)' -t 1h --min-uptime 0";
        let json = overlap(w, &format!("{options} -- {NEW}"))
            .finish()
            .exits(10)
            .json();
        assert_eq!(json["serving"], "old");
        w.assert_untouched(old);
    });
}

#[test]
fn the_checks_hold_once_more_before_the_old_release_is_signalled() {
    sandboxed(&[], |w| {
        let old = w.start(OLD);
        let options =
            "--ready http://127.0.0.1:8080/ --pre-stop 'touch sick; sleep 1' --min-uptime 0";
        let job = overlap(w, &format!("{options} -- {NEW} sick=sick"));
        job.finish().exits(10).says("answered 503");
        w.assert_untouched(old);
        assert_all_reach("old");
    });
}

#[test]
fn an_old_release_that_has_lost_its_port_is_not_said_to_serve() {
    sandboxed(&[], |w| {
        let old = w.start(&format!("{OLD} unlisten gate"));
        let job = overlap(
            w,
            &format!("{URL} --ready-timeout 0.1 -t 1h -- {NEW} stubborn"),
        );
        w.wait_until_asked("new");
        kill(old, libc::SIGTERM);
        until("its port to close", || {
            (w.run("ss -Hltn").out.lines().count() == 1).then_some(())
        });
        kill(w.ready("new"), libc::SIGKILL);
        job.finish().exits(10).says("has not accepted a connection");
    });
}
