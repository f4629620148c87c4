//! Services of several processes, and who among them gets the signal.

use crate::harness::*;
use std::net::TcpListener;

const NOTHING: [&str; 0] = [];

/// Starts a master with one worker, and returns both.
fn family(w: &World, master: &str, worker: &str) -> (i32, i32) {
    w.start(&format!(
        "./shop {master} 'worker=./helper id=worker {worker}'"
    ));
    (w.ready("shop"), w.ready("worker"))
}

#[test]
fn a_master_that_drains_and_replaces_its_workers_is_asked_alone() {
    anywhere(&[], |w| {
        let (master, worker) = family(w, "TOKEN forward respawn", "drain=100");
        let json = w.json("stop TOKEN", 0);
        assert_eq!(json.signals(master), ["TERM"]);
        assert_eq!(json.signals(worker), NOTHING);
        assert_eq!(json.process(master)["role"], "match");
        assert_eq!(json.process(worker)["role"], "child");
        assert_eq!(w.got("worker"), ["TERM"]);
        assert_eq!(w.events("ready worker").len(), 1);
    });
}

#[test]
fn workers_that_a_master_leaves_on_the_port_are_asked_next() {
    sandboxed(&[], |w| {
        let (master, worker) = family(w, "listen=127.0.0.1:8080", "drain=100");
        assert_eq!(
            w.json(&format!("stop --pid {master}"), 0).signals(worker),
            ["TERM"]
        );
        TcpListener::bind("127.0.0.1:8080").expect("the port is free");
    });
}

#[test]
fn no_children_leaves_descendants_alone() {
    anywhere(&[], |w| {
        let (master, worker) = family(w, "TOKEN", "");
        assert_eq!(w.json("stop TOKEN --no-children", 0).targets(), [master]);
        w.assert_untouched(worker);
    });
}

#[test]
fn signal_all_holds_nobody_back() {
    anywhere(&[], |w| {
        family(w, "TOKEN gate", "");
        let stop = w.spawn("gracestop stop TOKEN --signal-all -t forever");
        w.wait_until_asked("worker");
        w.open_gate();
        stop.finish().exits(0);
    });
}

#[test]
fn a_start_script_without_exec_does_not_hold_its_service() {
    sandboxed(&[], |w| {
        w.script("start.sh", "./shop drain=100\necho ended");
        let pid = w.start("./start.sh");
        assert_eq!(w.json("stop start.sh -t forever", 0).signals(pid), ["TERM"]);
        assert!(w.drained("shop"));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn busybox_counts_as_a_shell() {
    sandboxed(&[Tool("busybox")], |w| {
        w.script("start.sh", "./shop\necho ended");
        let pid = w.start("busybox sh start.sh");
        w.run(&format!("gracestop stop --pid {} --dry-run", parent(pid)))
            .exits(0)
            .says(&format!("and shop ({pid})"));
    });
}

#[test]
fn a_script_that_traps_the_signal_passes_it_on_itself() {
    sandboxed(&[], |w| {
        w.script(
            "entry.sh",
            "trap 'sleep 0.1; echo >deregistered; kill $child; wait' TERM
             ./shop drain=100 & child=$!
             wait",
        );
        let pid = w.start("./entry.sh");
        assert_eq!(w.json("stop entry.sh", 0).signals(pid), NOTHING);
        assert_eq!(w.got("shop"), ["TERM"]);
        assert!(w.path("deregistered").exists());
    });
}

#[test]
fn a_trap_that_passes_nothing_on_holds_only_for_a_while() {
    sandboxed(&[], |w| {
        w.script("entry.sh", "trap 'echo bye' TERM\n./shop");
        let pid = w.start("./entry.sh");
        let json = w.json("stop entry.sh -t forever", 0);
        assert_eq!(json.signals(pid), ["TERM"]);
        assert!(json.exit_ms(pid) >= 10_000);
        assert_eq!(json["warnings"], serde_json::json!([]));
    });
}

#[test]
fn su_is_not_given_a_reason_to_kill_its_child() {
    sandboxed(&[Root, Tool("su")], |w| {
        // The drain outlasts the 2 s after which su would kill it.
        let pid = w.start("su nobody -s /bin/sh -c 'exec ./shop drain=5000'");
        let su = parent(pid);
        let json = w.json(&format!("stop --pid {su} --poll-interval 1h"), 0);
        assert!(json.signals(su).is_empty());
        assert_eq!(w.got("shop"), ["TERM"]);
        assert!(w.drained("shop"));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_log_filter_outlives_the_service_that_feeds_it() {
    sandboxed(&[], |w| {
        w.script(
            "last-words",
            "echo last words; until grep -q words service.log; do sleep 0.01; done",
        );
        w.script("start.sh", "./shop cleanup=./last-words | tee service.log");
        w.start("./start.sh");
        until("tee", || running("tee").pop());
        w.json("stop start.sh", 0);
        assert_eq!(w.read("service.log"), "last words\n");
    });
}

#[test]
fn clean_up_work_is_waited_for_and_not_signalled() {
    anywhere(&[], |w| {
        let pid = w.start("./shop TOKEN 'cleanup=./helper'");
        let stop = w.spawn("gracestop stop TOKEN -t forever --poll-interval 10ms -v --json");
        let child = w.ready("helper");
        stop.wait_until_it_says(&format!("({child}) is a descendant"));
        kill(pid, libc::SIGKILL);
        stop.wait_until_it_says(&format!("({pid}) is gone"));
        kill(child, libc::SIGUSR1);
        assert_eq!(
            stop.finish().exits(KILLED_BY_ANOTHER).json().signals(child),
            NOTHING
        );
    });
}

#[test]
fn no_fork_escapes_kill() {
    sandboxed(&[], |w| {
        // The portable back end reads five times more slowly.
        let pause = if cfg!(feature = "portable") { 20 } else { 2 };
        let forker = format!("./shop stubborn forks={pause}");
        w.start(&format!("{forker} 'worker={forker}'"));
        until("the first forks", || {
            (running("shop").len() > 4).then_some(())
        });
        assert!(w.json("stop shop -t 0.2", 4).targets().len() > 4);
        assert_eq!(running("shop"), [0; 0]);
    });
}

#[test]
fn a_deep_chain_is_stopped_from_the_top() {
    sandboxed(&[], |w| {
        w.start("./shop chain=100");
        let json = w.json("stop shop --max 1", 0);
        assert_eq!(json.targets().len(), 101);
        assert_eq!(&json["warnings"], &serde_json::json!([]));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_log_filter_gets_a_second_to_finish_and_is_asked_if_it_stays() {
    sandboxed(&[], |w| {
        w.script("start.sh", "./shop gate | ./helper");
        w.start("./start.sh");
        let shop = w.ready("shop");
        let filter = w.ready("helper");
        let stop = w.spawn("gracestop stop start.sh -t forever --json");
        stop.wait_until_it_says("sent TERM");
        w.assert_untouched(filter);
        w.open_gate();

        let json = stop.finish().exits(0).json();
        assert_eq!(json.signals(filter), ["TERM"]);
        assert!(json.exit_ms(filter) >= json.exit_ms(shop) + 1000);
    });
}
