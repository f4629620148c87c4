//! A machine that is old, crowded or sick gives the same outcomes, or an error that names the
//! cause.

use crate::harness::*;
use libc::{EAGAIN, ENOSYS, EPERM, SYS_clone, SYS_clone3, SYS_pidfd_open, SYS_pidfd_send_signal};

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn outcomes_are_the_same_without_pidfds_or_threads() {
    sandboxed(&[], |w| {
        let no_threads = format!(
            "{} {}",
            without(SYS_clone3, EAGAIN),
            without(SYS_clone, EAGAIN)
        );
        for prefix in [
            without(SYS_pidfd_open, ENOSYS),
            without(SYS_pidfd_open, EPERM),
            without(SYS_pidfd_send_signal, EPERM),
            no_threads,
        ] {
            w.start("./shop chain=20 drain=50");
            w.run(&format!("{prefix} gracestop stop shop -t forever"))
                .exits(0)
                .says("stopped");
            w.start("./shop stubborn crowd=100");
            w.run(&format!("{prefix} gracestop stop shop -t 0.1"))
                .exits(4);
            w.run(&format!("{prefix} gracestop stop shop")).exits(3);
            assert_eq!(running("shop"), [0; 0]);
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn the_next_owner_of_a_pid_is_never_signalled() {
    sandboxed(&[], |w| {
        for (round, prefix) in [String::new(), without(SYS_pidfd_open, ENOSYS)]
            .iter()
            .enumerate()
        {
            let old = w.spawn(&format!("./shop id=old{round} stubborn"));
            let pid = w.ready(&format!("old{round}"));
            // The hook suspends gracestop, so that it cannot see the PID vacant.
            let hook = "--pre-stop 'kill -STOP $PPID'";
            let stop = w.spawn(&format!(
                "{prefix} gracestop stop --pid {pid} -t 0 {hook} --json"
            ));
            until("the suspension", || {
                (state(stop.pid()) == Some('T')).then_some(())
            });
            kill(pid, libc::SIGKILL);
            old.finish();
            std::fs::write("/proc/sys/kernel/ns_last_pid", (pid - 1).to_string()).unwrap();
            assert_eq!(w.start("./helper crowd=1"), pid);
            kill(stop.pid(), libc::SIGCONT);
            // Without a pidfd, it cannot see that the old one was killed.
            let json = stop.finish().json();
            assert!(json["outcome"] == "forced" || json["outcome"] == "stopped");
            assert_eq!((json.targets(), json.signals(pid)), (vec![pid], vec![]));
            w.assert_untouched(pid);
        }
    });
}

#[test]
fn a_thousand_targets_fit_in_64_descriptors() {
    sandboxed(&[], |w| {
        w.start("./shop crowd=999");
        assert_eq!(
            w.run("prlimit --nofile=64 gracestop stop shop --json")
                .exits(0)
                .json()
                .targets()
                .len(),
            1000
        );
        assert_eq!(running("shop"), [0; 0]);
    });
}

#[test]
fn running_out_of_descriptors_is_never_absence() {
    sandboxed(&[], |w| {
        for limit in 4..24 {
            let pid = w.start("./shop crowd=100");
            let done = w.run(&format!(
                "prlimit --nofile={limit} gracestop stop shop --ok absent"
            ));
            if alive(pid) || !done.status.success() {
                done.exits(1).says(if cfg!(feature = "portable") {
                    "cannot"
                } else {
                    "Too many open files"
                });
                w.json("stop shop --ok absent", 0);
            }
            assert_eq!(running("shop"), [0; 0]);
        }
    });
}

#[test]
fn an_unusable_proc_is_an_error() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        for verb in ["stop shop", "list shop", &format!("wait --pid {pid}")] {
            let command = format!("gracestop {verb} --json");
            let missing = w.run(&format!(
                "unshare --mount sh -c 'mount -t tmpfs none /proc && exec {command}'"
            ));
            let foreign = w.run(&format!("unshare --pid --fork {command}"));
            for (done, cause) in [(missing, "not mounted"), (foreign, "another PID namespace")] {
                let cause = if cfg!(feature = "portable") {
                    "/proc"
                } else {
                    cause
                };
                assert!(done.exits(1).json().error().contains(cause));
            }
        }
        w.assert_untouched(pid);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn under_hidepid_what_cannot_be_seen_is_not_absent() {
    sandboxed(&[Root], |w| {
        let theirs = w.start("./shop id=theirs listen=127.0.0.1:8080");
        for level in [1, 2] {
            w.run(&format!("mount -t proc -o hidepid={level} proc /proc"))
                .exits(0);
            let stop =
                |selectors: &str| w.run(&format!("{NOBODY} gracestop stop {selectors} --json"));
            assert!(
                stop("shop --ok absent")
                    .exits(6)
                    .json()
                    .warning("hidepid")
                    .contains("--user")
            );
            stop(&format!("--pid {theirs}")).exits(6);
            stop("--port 8080").exits(6);
            let own = stop("shop --user nobody").exits(3).json();
            assert!(own.warning("hidepid").contains("setcap"));
            w.start(&format!("{NOBODY} ./shop"));
            stop("shop").exits(0).json().warning("hidepid");
            w.run("gracestop list shop").exits(0).says_nothing();
        }
    });
}

#[test]
fn processes_that_come_and_go_do_not_disturb_a_scan() {
    sandboxed(&[], |w| {
        w.start("./helper churn crowd=100");
        w.start("./helper churn");
        let pid = w.start("./shop listen=127.0.0.1:8080");
        let mut ways = vec!["shop", "--name shop"];
        if !cfg!(feature = "portable") {
            ways.push("--port 8080");
        }
        for _ in 0..15 {
            for selectors in &ways {
                assert_eq!(w.json(&format!("list {selectors}"), 0).targets(), [pid]);
            }
            w.json("list helper", 0);
        }
        w.json("stop helper", 0);
    });
}

#[test]
fn a_closed_or_full_stream_does_not_change_what_is_sent() {
    sandboxed(&[], |w| {
        let no_reader = "mkfifo pipe; exec 3<>pipe 4>pipe 3<&-;";
        let cases = [
            ("", ">&- 2>&-", 4),
            (no_reader, ">&4 2>&4", 4),
            ("", "2>/dev/full", 4),
            ("ulimit -f 0;", ">/dev/null", 4),
            ("", ">/dev/full", 1),
        ];
        for (before, redirection, code) in cases {
            let pid = w.start("./shop stubborn");
            w.sh(&format!(
                "{before} gracestop stop shop -t 0.1 -v --json {redirection}"
            ))
            .exits(code);
            assert!(!alive(pid));
        }
    });
}

#[test]
fn a_stalled_reader_does_not_hold_up_kill() {
    sandboxed(&[], |w| {
        let fill =
            "mkfifo pipe; exec 3<>pipe; dd if=/dev/zero of=pipe oflag=nonblock bs=4096; rm pipe;";
        w.start("./shop stubborn");
        w.sh(&format!("{fill} gracestop stop shop -t 0.1 -v 2>&3"))
            .exits(4);
        let pid = w.start("./shop stubborn");
        w.spawn_sh(&format!(
            "{fill} gracestop stop shop -t 0.1 --json >&3 2>&3"
        ));
        until("KILL", || (!alive(pid)).then_some(()));
    });
}

/// Covers a file in /proc with a FIFO that has no writer: opening it never returns.
fn stall(w: &World, path: &str) {
    w.sh(&format!("mkfifo fifo; mount --bind fifo {path} && rm fifo"))
        .exits(0);
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_stalled_stranger_is_an_error_and_the_service_is_still_stopped() {
    sandboxed(&[], |w| {
        let stranger = w.start("./helper");
        let pid = w.start("./shop stubborn");
        stall(w, &format!("/proc/{stranger}/cmdline"));
        let json = w.json("stop shop -t 0.1", 1);
        assert!(json.error().contains("stalls"));
        assert_eq!(json["error"]["pid"], stranger);
        assert!(!alive(pid));
        w.json("stop shop --ok absent", 1);
        w.json(&format!("stop --pid {stranger}"), 0);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_target_that_stalls_during_the_wait_is_killed_all_the_same() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop stubborn");
        w.script(
            "stall",
            "mkfifo fifo
             for file in stat status maps cmdline; do mount --bind fifo /proc/$1/$file; done",
        );
        let json = w.json(
            &format!(
                "stop --pid {pid} -t 0.2 --poll-interval 10ms --thread-dump \
                 --pre-stop './stall {pid}'"
            ),
            4,
        );
        assert_eq!(json.signals(pid), ["TERM", "KILL"]);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn nothing_below_an_unreadable_process_is_signalled_when_it_may_be_excluded() {
    sandboxed(&[], |w| {
        w.script("canary.sh", "./shop\necho");
        let pid = w.start("./canary.sh");
        stall(w, &format!("/proc/{}/status", parent(pid)));
        assert!(
            w.json("stop shop --exclude canary", 1)
                .error()
                .contains("stalls")
        );
        w.assert_untouched(pid);
    });
}
