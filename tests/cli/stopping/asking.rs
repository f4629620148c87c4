//! Other ways to ask than a signal: `--stop-cmd`, and the signal 0.

use crate::harness::*;

#[test]
fn the_grace_period_goes_on_after_a_stop_cmd_that_returns_at_once() {
    sandboxed(&[], |w| {
        let shop = w.start("./shop gate worker=./helper");
        let helper = w.ready("helper");
        let stop =
            w.spawn("gracestop stop --name shop --json --stop-cmd 'kill -USR1 $GRACESTOP_PIDS'");
        w.wait_until_asked("shop");
        stop.wait_until_it_says("waiting for");
        assert_eq!(w.signals_caught(shop), 1);

        w.open_gate();
        let json = stop.finish().exits(0).json();
        assert!(w.drained("shop") && json.signals(shop).is_empty());
        // What the service leaves behind is asked as ever.
        assert_eq!(json.signals(helper), ["TERM"]);
    });
}

#[test]
fn the_first_signal_follows_a_stop_cmd_that_fails_or_hangs() {
    sandboxed(&[], |w| {
        for (options, code) in [
            ("false", "hook_failed"),
            ("'sleep 600' --hook-timeout 0.1", "hook_timeout"),
        ] {
            let shop = w.start("./shop");
            let json = w.json(&format!("stop --name shop -s INT --stop-cmd {options}"), 0);
            assert_eq!(
                (json.signals(shop), json.warnings()),
                (vec!["INT"], vec![code])
            );
        }
        until("its sleep to go", || {
            named("sleep").is_empty().then_some(())
        });
    });
}

#[test]
fn kill_follows_a_stop_cmd_that_does_nothing() {
    sandboxed(&[], |w| {
        let shop = w.start("./shop");
        assert_eq!(
            w.json("stop --name shop -t 0.2 --stop-cmd true", 4)
                .signals(shop),
            ["KILL"]
        );
    });
}

#[test]
fn the_new_release_waits_for_a_stop_cmd_that_clears_up() {
    sandboxed(&[], |w| {
        w.start("./shop");
        w.script("down", "kill $GRACESTOP_PIDS; gracestop wait -q --pid $GRACESTOP_PIDS; sleep 0.3; echo cleared >>order");
        w.script("up", "echo started >>order; exec ./shop");
        w.restart(
            "--name shop --stop-cmd ./down --ready-cmd 'grep -q started order' -- ./up",
            0,
        );
        assert_eq!(w.read("order"), "cleared\nstarted\n");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn the_gate_lets_only_the_stop_cmd_pass_and_its_service_is_judged_as_ever() {
    sandboxed(&[Root, Tool("busybox")], |w| {
        w.start("./shop exit=3 gate web listen=127.0.0.1:8080");
        w.script(
            "down",
            "setsid -w busybox wget -qO answer http://127.0.0.1:8080/ && kill $GRACESTOP_PIDS",
        );
        let stop =
            w.spawn("gracestop stop exit=3 --drain 5s --require-graceful --stop-cmd ./down --json");
        w.wait_until_asked("shop");
        assert_eq!(http::server_at("127.0.0.1:8080"), None);
        assert_eq!(w.read("answer"), "done");

        w.open_gate();
        let json = stop.finish().exits(9).json();
        assert_eq!(
            (json.concerns(), json.warnings()),
            (vec!["crashed"], vec![])
        );
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn the_gate_opens_for_a_stop_cmd_that_cannot_be_traced() {
    sandboxed(&[Root, Tool("busybox")], |w| {
        let shop = w.start("./shop gate web listen=127.0.0.1:8080");
        let stop = w.spawn(&format!(
            "{} gracestop stop --port 8080 --drain 5s --json --stop-cmd 'busybox wget -qO- http://127.0.0.1:8080/shutdown'",
            without(libc::SYS_ptrace, libc::EPERM)
        ));
        w.wait_until_asked("shop");
        until("the gate to close again", || {
            http::server_at("127.0.0.1:8080").is_none().then_some(())
        });
        w.open_gate();
        let json = stop.finish().exits(0).json();
        assert_eq!((json.signals(shop), json.warnings()), (vec![], vec![]));
    });
}

#[test]
fn the_signal_0_only_waits() {
    sandboxed(&[], |w| {
        let shop = w.start("./shop");
        let done = w
            .run("gracestop stop --name shop -s 0 -t 0.1 --no-kill")
            .exits(5);
        assert!(!done.err.contains("sent"), "{done:?}");
        w.assert_untouched(shop);
        assert_eq!(
            w.json("stop --name shop --schedule 0/0.1/TERM/20s/KILL", 0)
                .signals(shop),
            ["TERM"]
        );
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn run_has_both() {
    sandboxed(&[], |w| {
        for (round, options) in [
            "--stop-cmd 'kill -USR1 $GRACESTOP_PIDS'",
            "--schedule 0/0.1/USR1/20s/KILL",
        ]
        .iter()
        .enumerate()
        {
            let run = w.spawn(&format!("gracestop run {options} -- ./shop"));
            w.nth_ready("shop", round + 1);
            kill(run.pid(), libc::SIGTERM);
            run.finish().exits(0);
            assert_eq!(w.got("shop"), vec!["USR1"; round + 1]);
        }
    });
}

#[test]
fn options_that_could_not_work_are_wrong_usage() {
    sandboxed(&[], |w| {
        let shop = w.start("./shop");
        for (line, words) in [
            ("stop shop --stop-cmd ''", "empty"),
            ("stop shop --stop-cmd true -s KILL", "no time"),
            ("stop --service ''", "empty"),
            (
                "stop --service shop -s INT",
                "the manager sends the signals",
            ),
            (
                "stop --service shop --stop-cmd true",
                "the manager sends the signals",
            ),
            (
                "restart --service shop --as nobody",
                "--as is for a COMMAND",
            ),
            ("restart shop --ready-log up", "--log"),
            ("restart shop --ready-status 401", "is for a URL"),
            (
                "wait --ready http://127.0.0.1/ --ready-status 399-200",
                "200-399,401",
            ),
            (
                "wait --ready http://127.0.0.1/ --ready-status 2xx",
                "200-399,401",
            ),
            ("stop --port unix:", "unix:/run/shop.sock"),
        ] {
            w.run(&format!("gracestop {line}")).exits(2).says(words);
        }
        w.assert_untouched(shop);
    });
}

#[test]
fn a_restart_without_a_command_needs_a_manager_or_a_service_that_runs() {
    sandboxed(&[], |w| {
        w.run("gracestop restart shop")
            .exits(3)
            .says("--service NAME");
        let shop = w.start("./shop");
        w.run("gracestop restart --service shop")
            .exits(3)
            .says("no such manager runs");
        w.assert_untouched(shop);
    });
}
