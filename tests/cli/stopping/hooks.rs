//! `--pre-stop` and `--before-kill`.

use crate::harness::*;

#[test]
fn each_hook_runs_once_before_its_signal_and_gets_the_roots() {
    anywhere(&[], |w| {
        w.start("./shop TOKEN id=a stubborn 'worker=./helper stubborn'");
        w.ready("helper");
        let a = w.ready("a");
        let b = w.start("./shop TOKEN id=b");
        w.script(
            "hook",
            "cat; echo \"$1 $GRACESTOP_PIDS\" >>hook.log
             grep -c got events >>hook.log
             echo from-$1",
        );
        let pre_stop = format!("--pre-stop './hook pre; kill -9 {b}; gracestop wait -q -p {b}'");
        let done = w.run(&format!(
            "gracestop stop TOKEN -t 0 --json {pre_stop} --before-kill './hook kill'"
        ));
        done.exits(4).says("from-pre").says("from-kill").json();
        let log = w.read("hook.log");
        assert!(
            log.starts_with(&format!("pre {a} {b}\n0\nkill {a}\n")),
            "{log}"
        );
        assert_eq!(log.lines().count(), 4, "{log}");
    });
}

#[test]
fn no_hook_runs_without_a_live_target() {
    anywhere(&[], |w| {
        w.json("stop TOKEN --pre-stop 'echo >hook'", 3);
        w.start("./shop TOKEN");
        w.json("stop TOKEN --before-kill 'echo >hook'", 0);
        assert!(!w.path("hook").exists());
    });
}

#[test]
fn a_hook_that_ends_the_service_leaves_nothing_to_send() {
    anywhere(&[], |w| {
        let pid = w.start("./shop TOKEN");
        let json = w.json(
            "stop TOKEN --pre-stop 'kill $GRACESTOP_PIDS
             gracestop wait -p $GRACESTOP_PIDS; echo >finished'",
            0,
        );
        assert!(json.signals(pid).is_empty());
        assert!(w.path("finished").exists());
    });
}

#[test]
fn a_hook_that_fails_is_a_warning() {
    anywhere(&[], |w| {
        w.start("./shop TOKEN");
        assert!(
            w.json("stop TOKEN --pre-stop 'exit 9'", 0)
                .warning("hook_failed")
                .contains("status 9")
        );
    });
}

#[test]
fn a_hook_that_hangs_is_killed_with_its_group_and_costs_no_grace() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop stubborn");
        let json = w.json(
            "stop shop -t 0.5 --hook-timeout 1.2 --pre-stop './helper shop stubborn & wait'",
            4,
        );
        assert!(json.warning("hook_timeout").contains("1.2s"));
        assert!(json.exit_ms(pid) >= 1200 + 500);
        until("the hook's child to die", || {
            running("helper").is_empty().then_some(())
        });
    });
}

#[test]
fn what_a_hook_leaves_running_is_no_newcomer() {
    sandboxed(&[], |w| {
        w.start("./shop");
        w.json(
            "stop shop --pre-stop './helper shop & until grep -q helper events; do :; done'",
            0,
        );
        w.assert_untouched(w.ready("helper"));
    });
}

#[test]
fn an_interruption_ends_the_hook_and_sends_nothing() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        let stop = w.spawn("gracestop stop shop --json --pre-stop './helper stubborn; :'");
        let hook = w.ready("helper");
        kill(stop.pid(), libc::SIGTERM);
        assert!(
            stop.finish()
                .dies_of(libc::SIGTERM)
                .json()
                .signals(pid)
                .is_empty()
        );
        until("the hook to die", || (!alive(hook)).then_some(()));
        w.assert_untouched(pid);
    });
}

#[test]
fn a_hook_gets_the_limits_and_signal_state_of_the_caller() {
    sandboxed(&[], |w| {
        w.start("./shop");
        w.script(
            "state",
            "ulimit -n; exec grep -E 'SigBlk|SigIgn' /proc/self/status",
        );
        w.sh("ulimit -Sn 200; ./state >direct; gracestop stop shop --pre-stop './state >hooked'")
            .exits(0);
        assert!(w.read("direct").starts_with("200\n"));
        assert_eq!(w.read("direct"), w.read("hooked"));
    });
}

#[test]
fn a_worker_that_starts_during_the_hook_is_stopped_with_the_rest() {
    sandboxed(&[], |w| {
        w.start("./shop respawn worker=./helper");
        let master = w.ready("shop");
        let first = w.ready("helper");
        w.script(
            "hook",
            &format!("kill {first}; until [ $(grep -c 'ready helper' events) = 2 ]; do :; done"),
        );
        let json = w.json(
            &format!("stop --pid {master} --poll-interval 1h --pre-stop ./hook"),
            0,
        );
        assert_eq!(
            json.signals(w.events("ready helper")[1].parse().unwrap()),
            ["TERM"]
        );
    });
}
