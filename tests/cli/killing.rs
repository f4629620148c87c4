//! KILL lets no fork escape, and leaves nothing suspended.

use crate::harness::*;

/// Starts `wrapper ./shop WORDS` under a lock, kills `shop` alone, and waits for the wrappers to
/// exit.
fn kill_below(w: &World, wrapper: &str, words: &str) {
    let id = format!("shop{}", w.events("ready").len());
    let line = format!("flock lock {wrapper} ./shop stubborn id={id} {words}");
    let wrappers = w.spawn(&line);
    w.json(&format!("stop --pid {} -t 0", w.ready(&id)), 4);
    assert_eq!(running("shop"), [0; 0]);
    wrappers.finish();
    w.run("flock --nonblock lock true").exits(0);
}

#[test]
fn su_exits_when_its_child_is_killed() {
    sandboxed(&[Root, Tool("su")], |w| {
        for _ in 0..10 {
            kill_below(w, "su nobody -s /bin/sh -c 'exec \"$@\"' -- sh", "");
        }
    });
}

#[test]
fn sudo_exits_when_its_child_is_killed() {
    sandboxed(&[Root, Tool("sudo")], |w| {
        for _ in 0..10 {
            kill_below(w, "sudo -E -u nobody", "");
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn no_fork_escapes_below_su() {
    sandboxed(&[Root, Tool("su")], |w| {
        for _ in 0..10 {
            kill_below(w, "su nobody -s /bin/sh -c 'exec \"$@\"' -- sh", "forks");
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn an_unknown_wrapper_does_not_suspend_its_group_and_gracestop_with_it() {
    sandboxed(&[], |w| {
        w.script(
            "deploy",
            "./helper mirror 'worker=./shop stubborn forks' &
             until grep -q 'ready shop' events; do sleep 0.01; done
             gracestop stop --name shop -t 0
             status=$?; wait; exit $status",
        );
        w.run("./deploy").exits(4);
        assert_eq!(running("shop"), [0; 0]);
    });
}
