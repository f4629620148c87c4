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
#[cfg_attr(feature = "portable", ignore)]
fn no_thread_of_gracestop_takes_the_ids_of_a_target_to_mark_it() {
    sandboxed(&[Root, Tool("strace")], |w| {
        w.start("./shop demote stubborn");
        let without_the_right = "setpriv --bounding-set -sys_resource";
        let trace = "strace -f -o trace -e trace=execve,clone,clone3,setresuid,prlimit64";
        w.run(&format!(
            "{without_the_right} {trace} gracestop stop --name shop -t 0"
        ))
        .exits(4);

        let trace = w.read("trace");
        let callers = |call: &str| {
            let lines = trace.lines().filter(|line| line.contains(call));
            Vec::from_iter(lines.filter_map(|line| line.split(' ').next()))
        };
        let [helper] = callers("setresuid(65534")[..] else {
            panic!("{trace}")
        };
        // Only a process sends CHLD when it exits, and no thread.
        assert!(trace.contains(&format!("si_pid={helper},")), "{trace}");
        assert_ne!(callers("execve"), [helper]);
        assert!(
            callers("RLIMIT_LOCKS, {rlim_cur=").contains(&helper),
            "{trace}"
        );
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
            kill_below(w, "su nobody -s /bin/sh -c 'exec \"$@\"' -- sh", "forks=2");
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn an_unknown_wrapper_does_not_suspend_its_group_and_gracestop_with_it() {
    sandboxed(&[], |w| {
        w.script(
            "deploy",
            "./helper mirror 'worker=./shop stubborn forks=2' &
             until grep -q 'ready shop' events; do sleep 0.01; done
             gracestop stop --name shop -t 0
             status=$?; wait; exit $status",
        );
        w.run("./deploy").exits(4);
        assert_eq!(running("shop"), [0; 0]);
    });
}
