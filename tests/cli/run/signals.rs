//! What becomes of the signals that `run` gets.
#![cfg(not(feature = "portable"))]

use crate::harness::*;
use libc::{SIGCHLD, SIGCONT, SIGINT, SIGKILL, SIGSTOP, SIGTERM, SIGTSTP, SIGUSR1};
use std::time::{Duration, Instant};

/// Real-time signals are queued, so a second copy of one always shows.
const QUEUED: i32 = 40;
const LAST: i32 = 64;

/// Returns the job and gracestop's PID, once `shop` is ready and gracestop sleeps.
fn start(w: &World, line: &str) -> (Job, i32) {
    let earlier = w.events("ready shop").len();
    let job = w.spawn(line);
    w.nth_ready("shop", earlier + 1);
    let pid = *named("gracestop").last().unwrap();
    until("it to sleep", || {
        w.read(&format!("/proc/{pid}/wchan"))
            .contains("poll")
            .then_some(())
    });
    (job, pid)
}

fn numbers(w: &World, id: &str) -> Vec<i32> {
    w.got(id)
        .iter()
        .map(|number| number.parse().unwrap())
        .collect()
}

/// All that `shop`, which `counts`, gets from `send`. Signals are passed on in order.
fn passed_on(w: &World, gracestop: i32, send: impl FnOnce()) -> Vec<i32> {
    let before = w.got("shop").len();
    send();
    kill(gracestop, LAST);
    until("the last signal", || {
        let mut got = numbers(w, "shop").split_off(before);
        (got.pop() == Some(LAST)).then_some(got)
    })
}

#[test]
fn term_is_not_lost_in_a_flood_of_signals() {
    sandboxed(&[], |w| {
        let line = "gracestop run -- env --ignore-signal=40 ./shop";
        let (job, pid) = start(w, line);
        // It takes them all at once when it is resumed, which is more than its pipe holds.
        kill(pid, SIGSTOP);
        for _ in 0..40_000 {
            kill(pid, QUEUED);
        }
        kill(pid, SIGCONT);
        for _ in 0..40_000 {
            kill(pid, QUEUED);
        }
        kill(pid, SIGTERM);
        job.finish().exits(0);
        assert!(w.drained("shop"));
    });
}

#[test]
fn every_signal_goes_on_to_the_command_alone_and_none_ends_gracestop() {
    sandboxed(&[], |w| {
        // Not even what was ignored or blocked at the start is held back.
        for prefix in [
            "",
            AS_PID_1,
            "env --ignore-signal=HUP,PIPE,40 --block-signal=USR2,41",
        ] {
            w.write("events", "");
            w.script("both", "./helper counts & exec ./shop counts");
            let (job, gracestop) = start(w, &format!("{prefix} gracestop run -t 0.1 -- ./both"));
            w.ready("helper");
            let exceptions = [SIGKILL, SIGSTOP, 32, 33, SIGTERM, SIGINT, SIGCHLD, LAST];
            for signal in (1..=64).filter(|signal| !exceptions.contains(signal)) {
                assert_eq!(
                    passed_on(w, gracestop, || kill(gracestop, signal)),
                    [signal]
                );
            }
            assert_eq!(passed_on(w, gracestop, || kill(gracestop, SIGCHLD)), [0; 0]);
            assert_eq!(w.got("helper"), [""; 0]);

            kill(gracestop, SIGTERM);
            job.finish().exits(128 + SIGKILL).says("got TERM");
        }
    });
}

#[test]
fn the_command_starts_only_once_a_signal_by_name_would_miss_the_witness() {
    sandboxed(&[Tool("strace")], |w| {
        w.script("names", "cat /proc/[0-9]*/comm");
        let slow_to_rename = "strace -f -o trace -e trace=prctl -e inject=prctl:delay_enter=300ms";
        let done = w
            .run(&format!("{slow_to_rename} gracestop run -- ./names"))
            .exits(0);
        let count = |name| done.out.lines().filter(|line| *line == name).count();
        assert_eq!((count("gracestop"), count("signal-witness")), (1, 1));
    });
}

#[test]
fn a_signal_to_the_group_arrives_once() {
    sandboxed(&[], |w| {
        // With `setsid`, the command has left the group.
        for command in ["./shop counts", "setsid ./shop counts"] {
            let (job, gracestop) = start(w, &format!("gracestop run -t 0 -- {command}"));
            for _ in 0..20 {
                assert_eq!(
                    passed_on(w, gracestop, || job.signal_group(QUEUED)),
                    [QUEUED]
                );
                assert_eq!(
                    passed_on(w, gracestop, || kill(gracestop, QUEUED)),
                    [QUEUED]
                );
            }
            kill(gracestop, SIGTERM);
            job.finish();
        }
    });
}

#[test]
fn under_timeout_each_process_gets_one_term() {
    sandboxed(&[], |w| {
        let workers = "'worker=./helper id=near gate' 'worker=setsid ./helper id=far'";
        let (job, gracestop) = start(
            w,
            &format!("timeout 600 gracestop run -t forever --signal-all -- ./shop gate {workers}"),
        );
        let [near, _] = ["near", "far"].map(|id| w.ready(id));
        // ALRM is how timeout learns that its time is up.
        until("timeout to wait", || {
            (state(job.pid()) == Some('S')).then_some(())
        });
        kill(parent(gracestop), libc::SIGALRM);
        w.wait_until_asked("far");
        for pid in [w.ready("shop"), near] {
            assert_eq!(w.signals_caught(pid), 1);
        }
        w.open_gate();
        job.finish().exits(124);
    });
}

#[test]
fn a_stop_by_a_signal_to_the_group_still_has_its_deadline() {
    sandboxed(&[], |w| {
        let (job, _) = start(w, "gracestop run -t 0.3 -- ./shop counts");
        job.signal_group(SIGTERM);
        job.finish()
            .exits(128 + SIGKILL)
            .says("TERM has been sent already; KILL in 300ms");
        assert_eq!(numbers(w, "shop"), [SIGTERM]);
    });
}

#[test]
fn the_witness_is_not_taken_for_gracestop_and_is_not_relied_on() {
    sandboxed(&[Tool("pkill"), Tool("pidof")], |w| {
        let (job, gracestop) = start(w, "gracestop run -t 0 -- ./shop counts");
        let witness = until("the witness", || named("signal-witness").pop());
        for line in [
            "pkill -40 gracestop",
            "pkill -40 -f '^gracestop run'",
            "kill -40 $(pidof gracestop)",
        ] {
            assert_eq!(
                passed_on(w, gracestop, || drop(w.sh(line).exits(0))),
                [QUEUED],
                "{line}"
            );
        }
        for signal in [SIGSTOP, SIGKILL] {
            kill(witness, signal);
            assert_eq!(
                passed_on(w, gracestop, || kill(gracestop, QUEUED)),
                [QUEUED]
            );
        }
        kill(gracestop, SIGTERM);
        job.finish().exits(128 + SIGKILL);
    });
}

#[test]
fn job_control_by_signal_to_the_group_suspends_both() {
    sandboxed(&[], |w| {
        let (job, gracestop) = start(w, "gracestop run -- ./shop until=USR1");
        let both = [gracestop, w.ready("shop")];
        for signal in [SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
            job.signal_group(signal);
            until("both to be suspended", || {
                (both.map(state) == [Some('T'); 2]).then_some(())
            });
            job.signal_group(SIGCONT);
        }
        kill(gracestop, SIGUSR1);
        job.finish().exits(0);
    });
}

#[test]
fn as_pid_1_an_int_is_the_first_signal_unless_another_is_chosen() {
    sandboxed(&[], |w| {
        // A script's background job ignores INT.
        w.script("entry", "./helper & exec ./shop");
        let cases = [
            ("", "INT"),
            ("-s TERM", "TERM"),
            ("--schedule HUP/1m", "HUP"),
        ];
        for (options, expected) in cases {
            w.write("events", "");
            let (job, gracestop) =
                start(w, &format!("{AS_PID_1} gracestop run {options} -- ./entry"));
            w.ready("helper");
            kill(gracestop, SIGINT);
            assert!(!job.finish().exits(0).err.contains("ignores"));
            assert_eq!(w.got("shop"), [expected]);
            assert_eq!(w.got("helper"), [expected.replace("INT", "TERM")]);
        }

        w.write("events", "");
        let (job, gracestop) = start(
            w,
            &format!("env --ignore-signal=INT {AS_PID_1} gracestop run -- ./shop"),
        );
        kill(gracestop, SIGINT);
        job.finish().exits(0).says("sent TERM to shop");
    });
}

#[test]
fn a_further_request_goes_on_to_the_command_after_a_second() {
    sandboxed(&[], |w| {
        let (job, gracestop) = start(w, "gracestop run -t forever -- ./shop counts");
        let began = Instant::now();
        kill(gracestop, SIGTERM);
        w.wait_until_asked("shop");
        let asked = Instant::now();
        let early = passed_on(w, gracestop, || kill(gracestop, SIGTERM));
        assert!(early.is_empty() || began.elapsed() > Duration::from_secs(1));

        std::thread::sleep(Duration::from_secs(1).saturating_sub(asked.elapsed()));
        for signal in [SIGTERM, SIGINT] {
            assert_eq!(
                passed_on(w, gracestop, || kill(gracestop, signal)),
                [signal]
            );
        }
        kill(w.ready("shop"), SIGKILL);
        job.finish();
    });
}

#[test]
fn the_command_gets_term_if_gracestop_is_killed_even_as_another_user() {
    sandboxed(&[Root], |w| {
        let no_pidfd = without(libc::SYS_pidfd_open, libc::ENOSYS);
        for (round, prefix) in (1..).zip(["", &no_pidfd]) {
            let (job, gracestop) = start(w, &format!("{prefix} gracestop run -- {NOBODY} ./shop"));
            kill(gracestop, SIGKILL);
            job.finish();
            until("both to go", || {
                (running("shop").is_empty() && running("gracestop").is_empty()).then_some(())
            });
            assert_eq!(w.got("shop"), vec!["TERM"; round]);
        }
        w.run("gracestop run -- sh -c 'kill -KILL $PPID; exec sleep 600'")
            .dies_of(SIGKILL);
        until("it to go", || {
            (running("sleep").is_empty() && running("gracestop").is_empty()).then_some(())
        });
    });
}

#[test]
fn a_survivor_gets_nothing_more_when_gracestop_exits() {
    sandboxed(&[], |w| {
        let (job, gracestop) = start(
            w,
            "gracestop run -s USR1 -t 0.1 --no-kill -- ./shop stubborn",
        );
        kill(gracestop, SIGTERM);
        job.finish().exits(125);
        assert_eq!(running("gracestop"), [0; 0]);
        assert_eq!(w.signals_caught(w.ready("shop")), 1);
    });
}

#[test]
fn a_signal_for_a_write_of_its_own_is_not_passed_on() {
    sandboxed(&[], |w| {
        let mut command = w.command("gracestop run -t 0.3 -- ./shop counts");
        let mut run = command
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        drop(run.stderr.take());
        w.ready("shop");
        kill(run.id() as i32, SIGTERM);
        assert_eq!(run.wait().unwrap().code(), Some(128 + SIGKILL));
        assert_eq!(numbers(w, "shop"), [SIGTERM]);
    });
}
