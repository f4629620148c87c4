//! An overlap below `gracestop run` in which `restart` is killed, `run` is stopped, or a release exits.

use crate::{
    harness::{deploys::install, *},
    overlap::{
        assert_all_reach,
        runner::{RESTART, start},
    },
};

/// The moments of an overlap at which it can be kept waiting.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    BeforeSwitch,
    AfterSwitch,
    /// The old release has had TERM, and works until `World::open_gate`.
    AfterSignal,
}

const MOMENTS: [Moment; 3] = [
    Moment::BeforeSwitch,
    Moment::AfterSwitch,
    Moment::AfterSignal,
];

struct Overlap<'a> {
    w: &'a World,
    run: Job,
    restart: Job,
    old: i32,
    new: i32,
}

/// Gives the test an overlap that waits at each of the moments in turn. It goes on once there is a file `go`.
fn at_each_moment(test: impl Fn(Overlap, Moment)) {
    sandboxed(&[], |_| {
        for moment in MOMENTS {
            let w = &World::new();
            let (run, old) = start(w, "", "gate exit=3");
            install(w, "new", "", "exit=4");
            let option = match moment {
                Moment::BeforeSwitch => "--ready-cmd 'test -e go'",
                Moment::AfterSwitch => "--pre-stop 'until test -e go; do sleep 0.01; done'",
                Moment::AfterSignal => "",
            };
            let restart = w.spawn(&format!(
                "gracestop {RESTART} --min-uptime 0 --json {option}"
            ));
            let new = w.ready("new");
            match moment {
                Moment::BeforeSwitch => restart.wait_until_it_says("has started"),
                Moment::AfterSwitch => restart.wait_until_it_says("pre-stop hook"),
                Moment::AfterSignal => restart.wait_until_it_says("sent TERM"),
            }
            test(
                Overlap {
                    w,
                    run,
                    restart,
                    old,
                    new,
                },
                moment,
            );
            w.write("go", "");
            until("the end", || running("shop").is_empty().then_some(()));
        }
    });
}

/// Waits until this release is the only one, and then has `run` stop it.
#[track_caller]
fn assert_only(w: &World, run: Job, id: &str) {
    let pid = w.ready(id);
    until("one copy", || (running("shop") == [pid]).then_some(()));
    assert_all_reach(id);
    w.assert_untouched(pid);
    w.open_gate();
    kill(run.pid(), libc::SIGTERM);
    run.finish().exits(if id == "old" { 3 } else { 4 });
}

#[test]
fn if_restart_is_killed_run_stops_the_release_that_has_no_clients() {
    at_each_moment(|it, moment| {
        kill(it.restart.pid(), libc::SIGKILL);
        it.run.wait_until_it_says("KILL in 30s");
        if moment == Moment::BeforeSwitch {
            return assert_only(it.w, it.run, "old");
        }
        assert_eq!(it.w.signals_caught(it.old), 1);
        it.w.open_gate();
        assert_only(it.w, it.run, "new");
    });
}

#[test]
fn term_stops_both_releases_with_one_signal_each() {
    at_each_moment(|it, moment| {
        kill(it.run.pid(), libc::SIGTERM);
        let done = it.restart.finish().exits(1);
        assert!(done.says("run is stopping the service").json()["serving"].is_null());
        it.run.wait_until_it_says("sent TERM");
        assert_eq!(it.w.signals_caught(it.old), 1);
        it.w.open_gate();
        it.run
            .finish()
            .exits(if moment == Moment::BeforeSwitch { 3 } else { 4 });
        assert_eq!(it.w.got("new"), ["TERM"]);
    });
}

#[test]
fn if_run_is_killed_both_releases_are_asked_to_exit() {
    at_each_moment(|it, _| {
        kill(it.run.pid(), libc::SIGKILL);
        ["old", "new"]
            .iter()
            .for_each(|id| it.w.wait_until_asked(id));
        it.w.open_gate();
        it.w.write("go", "");
        it.restart.finish().exits(10);
    });
}

#[test]
fn if_the_new_release_exits_the_old_one_serves_or_else_run_exits() {
    at_each_moment(|it, moment| {
        kill(it.new, libc::SIGKILL);
        if moment == Moment::AfterSignal {
            it.w.open_gate();
            it.restart.finish().exits(10);
            it.run.finish().exits(137);
        } else {
            it.restart.finish().exits(10).says("still serves");
            assert_only(it.w, it.run, "old");
        }
    });
}

#[test]
fn if_the_old_release_exits_the_new_one_takes_over() {
    at_each_moment(|it, _| {
        kill(it.old, libc::SIGKILL);
        until("its end", || (!alive(it.old)).then_some(()));
        it.w.write("go", "");
        assert_eq!(it.restart.finish().json()["serving"], "new");
        assert_only(it.w, it.run, "new");
    });
}

/// This kills `restart` at each message that it sends, to `run` or to the kernel.
#[test]
fn one_copy_remains_whichever_message_is_the_last_of_restart() {
    sandboxed(&[Tool("strace")], |w| {
        let (run, _) = start(w, "", "");
        for call in ["sendmsg", "sendto"] {
            for count in 1.. {
                let kill = format!("-e trace={call} -e inject={call}:signal=KILL:when={count}");
                let restart = format!("gracestop {RESTART} --min-uptime 0 --drain 0");
                let done = w.run(&format!("strace -qq -o /dev/null {kill} {restart}"));
                // `run` greets the next caller only when it has finished with the last.
                w.run(&format!("gracestop {RESTART} --dry-run")).exits(0);
                assert_eq!(running("shop").len(), 1);
                assert_all_reach("old");
                if done.status.success() {
                    assert!(count > 1);
                    break;
                }
            }
        }
        assert!(alive(run.pid()));
    });
}
