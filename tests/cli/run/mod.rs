//! `gracestop run`.

mod signals;

use crate::harness::*;
use std::os::unix::process::ExitStatusExt;

/// Shell text that waits for `count` stand-ins.
fn when_ready(count: usize) -> String {
    format!("until [ $(grep -c ready events) = {count} ]; do sleep 0.01; done")
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn it_passes_on_streams_and_status_and_adds_nothing() {
    anywhere(&[], |w| {
        let done = w
            .sh("echo in | gracestop run -- sh -c 'cat; echo err >&2; exit 7'")
            .exits(7)
            .prints("in\n");
        assert_eq!(done.err, "err\n");
        w.run("gracestop run sh -c 'kill -USR1 $$'")
            .exits(128 + libc::SIGUSR1)
            .says_nothing();
        w.run("gracestop run -- sh -c 'kill -INT $$'")
            .dies_of(libc::SIGINT);
        w.run("gracestop run --limit 1d -- printf %s --limit")
            .exits(0)
            .prints("--limit");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn the_command_starts_as_it_would_without_gracestop() {
    anywhere(&[], |w| {
        let odd = "env --ignore-signal=PIPE,CHLD,HUP --block-signal=TERM,USR2";
        let probes = [
            "grep -E '^(Sig[BIC]|NSpgid|Umask)' /proc/self/status",
            "cat /proc/self/limits",
            "ls /proc/self/fd",
            "env",
        ];
        for setting in ["", odd] {
            for probe in probes {
                let script = format!(
                    "ulimit -Sn 99; exec 7</dev/null <&-
                     {setting} {probe} >direct
                     {setting} gracestop run -- {probe} >wrapped"
                );
                w.sh(&script).exits(0);
                assert!(!w.read("direct").is_empty());
                assert_eq!(w.read("wrapped"), w.read("direct"));
            }
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn its_own_failures_take_one_line() {
    anywhere(&[], |w| {
        w.write("data", "");
        for (args, code) in [
            ("-- no-such-command", 127),
            ("-- ./data", 126),
            ("", 125),
            ("--limit 1M -- true", 125),
            ("--json -- true", 125),
            ("--ok-status 256 -- true", 125),
            ("--ok-status 1, -- true", 125),
        ] {
            assert_eq!(
                w.run(&format!("gracestop run {args}"))
                    .exits(code)
                    .err
                    .lines()
                    .count(),
                1,
                "{args}"
            );
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn eight_kinds_of_daemon_are_asked_and_then_gone() {
    sandboxed(&[Tool("bash")], |w| {
        let daemons = [
            "./shop id=0 &",
            "nohup ./shop id=1 >/dev/null 2>&1 &",
            "setsid ./shop id=2 &",
            "( (./shop id=3 &) & )",
            "(setsid sh -c './shop id=4 <&- >&- 2>&- &' &)",
            "bash -c 'set -m; ./shop id=5 & disown'",
            "env -i GRACESTOP_TEST_WORLD=\"$PWD\" setsid -f ./shop id=6",
            "unshare --net --mount --user setsid -f ./shop id=7",
        ];
        w.script(
            "step",
            &format!("{}\n{}", daemons.join("\n"), when_ready(8)),
        );
        w.run("gracestop run -- ./step")
            .exits(0)
            .says("left processes behind");
        for (id, daemon) in daemons.iter().enumerate() {
            assert_eq!(w.got(&id.to_string()), ["TERM"], "{daemon}");
        }
        assert!(running("shop").is_empty());
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_fork_happy_command_is_fully_stopped_at_the_limit() {
    sandboxed(&[], |w| {
        // Each of these starts the next and exits at once.
        w.script("hop", "trap '' TERM; echo >>hops; ./hop &");
        w.script(
            "under-way",
            &format!(
                "{}; until [ $(wc -l <hops) -gt 1 ]; do sleep 0.01; done",
                when_ready(1)
            ),
        );
        w.script("step", "./hop; exec ./shop stubborn forks=2");
        w.run("gracestop run --limit 0.5 -t 0.2 --pre-stop ./under-way -- ./step")
            .exits(124)
            .says("limit of 500ms");
        assert!(running("shop").is_empty());
        assert_eq!(w.json("list hop", 3).targets(), [0; 0]);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_daemon_that_the_last_target_leaves_as_it_exits_is_waited_for() {
    sandboxed(&[], |w| {
        let run = w.spawn(
            "gracestop run -v -t forever --poll-interval 1h -- ./shop 'cleanup=setsid -f ./helper'",
        );
        w.ready("shop");
        kill(run.pid(), libc::SIGTERM);
        let daemon = w.ready("helper");
        run.wait_until_it_says(&format!("({daemon}) is a descendant"));
        kill(daemon, libc::SIGUSR1);
        run.finish().exits(0);
        assert!(w.drained("helper"));
        assert_eq!(w.got("helper"), ["USR1"]);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn term_and_a_sent_int_start_the_ladder() {
    sandboxed(&[], |w| {
        for (id, signal) in [("a", libc::SIGTERM), ("b", libc::SIGINT)] {
            let run = w.spawn(&format!(
                "gracestop run -s USR1 --pre-stop 'echo $GRACESTOP_PIDS >pids' -- ./shop id={id}"
            ));
            let pid = w.ready(id);
            kill(run.pid(), signal);
            run.finish().exits(0).says("got ");
            assert_eq!(w.got(id), ["USR1"]);
            assert_eq!(w.read("pids"), format!("{pid}\n"));
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_survivor_fails_a_command_that_did_not_fail_itself() {
    sandboxed(&[], |w| {
        for (count, status, expected) in [(1, 0, 125), (2, 3, 3)] {
            w.script(
                "step",
                &format!("./shop stubborn &\n{}; exit {status}", when_ready(count)),
            );
            w.run("gracestop run --no-kill -t 0 -- ./step")
                .exits(expected)
                .says("survived");
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn what_is_left_gets_a_second_to_finish() {
    sandboxed(&[], |w| {
        w.script("step", &format!("./shop &\n{}; echo >ended", when_ready(1)));
        w.run("gracestop run -- ./step").exits(0);
        let written = |file| w.path(file).metadata().unwrap().modified().unwrap();
        let lingered = written("events").duration_since(written("ended")).unwrap();
        // The times of files are coarse.
        assert!(lingered.as_millis() >= 980, "{lingered:?}");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn earlier_children_are_not_ours() {
    sandboxed(&[Tool("bash")], |w| {
        w.script("step", &format!("./shop &\n{}", when_ready(2)));
        w.run("bash -c './helper & exec gracestop run -- ./step > >(cat)'")
            .exits(0);
        assert!(w.drained("shop"));
        w.assert_untouched(w.ready("helper"));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn as_pid_1_it_reaps_orphans_and_obeys_the_engine() {
    sandboxed(&[], |w| {
        w.script(
            "entry",
            "i=0; while [ $i -lt 1000 ]; do (: &); i=$((i + 1)); done; exec ./shop drain=50",
        );
        let container = w.spawn("unshare --pid --fork --mount-proc gracestop run -- ./entry");
        w.ready("shop");
        let init = named("gracestop")[0];
        let shop = running("shop")[0];
        let witness = named("signal-witness")[0];
        let children =
            || std::fs::read_to_string(format!("/proc/{init}/task/{init}/children")).unwrap();
        until("the zombies to go", || {
            (children().trim() == format!("{witness} {shop}")).then_some(())
        });
        kill(init, libc::SIGTERM);
        container.finish().exits(0);
        assert!(w.drained("shop"));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn it_does_not_wake_while_the_command_runs() {
    sandboxed(&[], |w| {
        let run = w.spawn("gracestop run --poll-interval 10ms --limit 1h -- ./shop");
        w.ready("shop");
        let witness = until("the witness", || named("signal-witness").pop());
        let switches_of = |pid: i32| {
            // In this order, the count includes the switch with which it has gone to sleep.
            let asleep = w.read(&format!("/proc/{pid}/wchan")).contains("poll");
            let status = w.read(&format!("/proc/{pid}/status"));
            asleep.then(|| status.split_once("\nvoluntary").unwrap().1.to_owned())
        };
        let switches = || switches_of(run.pid()).zip(switches_of(witness));
        assert_eq!(count_of(run.pid(), "task"), 1);
        let before = until("it to sleep", switches);
        // Another gracestop, which does poll, marks twenty of those intervals.
        w.json("wait --name shop -t 200ms --poll-interval 10ms", 5);
        assert_eq!(switches(), Some(before));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn ctrl_c_arrives_once_and_ends_a_shell_loop() {
    sandboxed(&[Tool("bash")], |w| {
        let mut terminal = w.terminal("gracestop run -- ./shop until=USR1");
        let gracestop = parent(w.ready("shop"));
        terminal.keys("\x03");
        w.wait_until_asked("shop");
        // A forwarded INT would be ahead of this.
        kill(gracestop, libc::SIGUSR1);
        assert!(terminal.finish().success());
        assert_eq!(w.got("shop"), ["INT", "USR1"]);

        let mut terminal = w.terminal(
            "bash -c 'while :; do gracestop run -- sh -c \"echo started; exec cat\"; done'",
        );
        terminal.expect("started");
        terminal.keys("\x03");
        assert_eq!(terminal.finish().signal(), Some(libc::SIGINT));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn job_control_and_reading_the_terminal_work() {
    sandboxed(&[Tool("bash")], |w| {
        w.script(
            "ask",
            "echo $$ >pid
             echo asking; read -r a; echo \"got $a\"
             kill -TSTP $$
             echo again; read -r a </dev/tty; echo \"got $a\"",
        );
        let mut terminal = w.terminal("bash --norc -i");
        let dialogue = [
            ("prompt>", "gracestop run -- ./ask\n"),
            ("asking", "\x1a"),
            ("Stopped", ""),
            ("prompt>", "fg\n"),
            ("./ask", "one\n"),
            ("got one", ""),
            // This time the command has suspended only itself.
            ("Stopped", ""),
            ("prompt>", "fg\n"),
            ("again", "two\n"),
            ("got two", ""),
            ("prompt>", "exit\n"),
        ];
        for (text, keys) in dialogue {
            terminal.expect(text);
            if keys == "fg\n" {
                // The prompt says only that gracestop is suspended. Until the command is, it would
                // read the keys.
                until("the command", || {
                    (state(w.read("pid").trim().parse().unwrap()) == Some('T')).then_some(())
                });
            }
            terminal.keys(keys);
        }
        assert!(terminal.finish().success());
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn the_status_can_be_accepted_or_preserved() {
    sandboxed(&[], |w| {
        let cases = [
            ("--ok-status 143 -- sh -c 'exit 143'", 0),
            ("--ok-status '1, 143' -- sh -c 'kill $$'", 0),
            ("--ok-status 130 -- sh -c 'kill -INT $$'", 0),
            ("--ok-status 143 -- sh -c 'exit 1'", 1),
            ("--ok-status 127 -- nosuch", 127),
            ("--ok-status 124,143 --limit 0 -- sleep 600", 124),
            ("--preserve-status --limit 0 -- sleep 600", 143),
            ("--preserve-status --limit 0 -s INT -- sleep 600", 130),
            (
                "--preserve-status --ok-status 143 --limit 0 -- sleep 600",
                0,
            ),
            (
                "--preserve-status --limit 0 -s WINCH -t 0 --no-kill -- sleep 600",
                125,
            ),
        ];
        for (args, code) in cases {
            w.run(&format!("gracestop run {args}")).exits(code);
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn the_time_in_the_summary_runs_from_the_first_signal() {
    sandboxed(&[], |w| {
        let began = std::time::Instant::now();
        let done = w.run("gracestop run --limit 1 -- sleep 600").exits(124);
        let time = done.err.trim_end().rsplit(" in ").next().unwrap();
        let time = humantime::parse_duration(time).unwrap();
        assert!(
            time.as_secs_f64() + 0.9 < began.elapsed().as_secs_f64(),
            "{done:?}"
        );
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn only_pid_1_does_without_a_subreaper_in_silence() {
    sandboxed(&[], |w| {
        let run = format!(
            "{} gracestop run -- sh -c 'exit 7'",
            without(libc::SYS_prctl, libc::EINVAL)
        );
        w.run(&run).exits(7).says("only PID 1 can adopt orphans");
        w.run(&format!("{AS_PID_1} {run}")).exits(7).says_nothing();
    });
}
