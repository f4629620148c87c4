//! What is written, where, and what never is.

use crate::harness::*;
use serde_json::json;

#[test]
fn a_process_in_json() {
    anywhere(&[], |w| {
        let pid = w.start("./shop TOKEN");
        let mut process = w.json("stop TOKEN", 0).process(pid).clone();
        assert!(process["elapsed_ms"].take().is_u64());
        assert!(process["user"].take().is_string());
        let exit = (!cfg!(feature = "portable")).then(|| json!({"code": 0}));
        let expected = json!({
            "pid": pid, "ppid": std::process::id(), "name": "shop", "user": null, "role": "match",
            "exit": exit,
            "label": "shop", "outcome": "stopped", "signals": ["TERM"], "elapsed_ms": null,
        });
        assert_eq!(process, expected);
    });
}

#[test]
fn list_shows_a_tree_and_then_what_is_spared() {
    sandboxed(&[], |w| {
        w.program("less");
        w.start("./shop worker=./helper");
        let [shop, helper] = ["shop", "helper"].map(|id| w.ready(id));
        let less = w.start("./less shop.log");
        let out = w.run("gracestop list shop").exits(0).says_nothing().out;
        let rows: Vec<Vec<&str>> = out
            .lines()
            .map(|line| line.split_whitespace().collect())
            .collect();
        assert_eq!(rows[0], ["PID", "USER", "AGE", "STATE", "COMMAND"]);
        assert_eq!(rows[1][0], shop.to_string());
        assert_eq!(rows[1][1], "root");
        assert_eq!(rows[1][4], "./shop");
        assert_eq!(rows[2][0], helper.to_string());
        assert_eq!(rows[2][4..], ["\\_", "./helper"]);
        assert_eq!(
            rows[5],
            [&less.to_string(), "bystander", "./less", "shop.log"]
        );
    });
}

#[test]
fn arguments_stay_out_of_logs_unless_asked_for() {
    anywhere(&[], |w| {
        // Whether the secret is on stdout, and whether it is on stderr.
        let shows = |args: &str| {
            use std::os::unix::process::CommandExt;
            w.start_command(
                w.command("./shop TOKEN stubborn --password=hunter2")
                    .arg0("shop: hunter2"),
            );
            let done = w.run(&format!("gracestop {args} TOKEN"));
            [done.out, done.err].map(|text| text.contains("hunter2"))
        };
        for args in [
            "stop -t 0 -v --json",
            "stop --dry-run -v --json",
            "wait -t 0 -v --json",
            "list --pids -v",
        ] {
            assert_eq!(shows(args), [false, false], "{args}");
        }
        assert_eq!(shows("list"), [true, false]);
        assert_eq!(shows("list --json"), [true, false]);
        assert_eq!(shows("stop -t 0 --json --show-args"), [true, true]);
    });
}

#[test]
fn text_from_processes_and_users_stays_text() {
    sandboxed(&[], |w| {
        let nasty = "x\n::error::\u{1b}[2J\u{202e}\r) R";
        w.program(nasty);
        let mut command = w.command("env");
        w.start_command(
            command
                .arg(format!("./{nasty}"))
                .args(["stubborn", "orders", nasty]),
        );
        let mut lines = vec![
            "list orders",
            "list orders --json",
            "stop orders -t 0 -v --json --show-args",
            "stop --pidfile bin/gracestop/NASTY",
            "stop orders -u NASTY",
            "stop orders -s NASTY",
            "stop --NASTY",
            "NASTY",
        ];
        if !cfg!(feature = "portable") {
            lines.push("run -- NASTY");
        }
        for line in lines {
            // Of a program that cannot be run, only the first word is shown.
            let nasty = if line.starts_with("run") {
                nasty.replace('\n', "")
            } else {
                nasty.into()
            };
            let args = line.split(' ').map(|word| word.replace("NASTY", &nasty));
            let done = w.launch(w.command("gracestop").args(args)).finish();
            let all = done.out + &done.err;
            assert!(all.contains("u{202e}"), "{line}: {all}");
            assert!(
                !all.contains(['\u{1b}', '\u{202e}', '\r']),
                "{line}: {all:?}"
            );
            assert!(!all.contains("\n::"), "{line}: {all:?}");
        }
    });
}

#[test]
fn a_log_gets_a_few_lines_however_many_targets() {
    sandboxed(&[], |w| {
        w.start("env --ignore-signal=TERM ./shop crowd=200");
        let done = w
            .run("gracestop stop shop -t 0.2 --signal-all")
            .exits(4)
            .prints("");
        assert!(done.err.lines().count() <= 10, "{}", done.err);
        assert!(done.err.contains("and 200 more"), "{}", done.err);
        w.start("./shop crowd=200");
        let done = w
            .run("gracestop stop shop")
            .exits(0)
            .says(") and 199 more\n");
        assert_eq!(
            done.err.lines().count(),
            3,
            "the master, its workers, and the summary"
        );
        w.start("./shop");
        w.run("gracestop stop shop -q").exits(0).says_nothing();
    });
}

#[test]
fn a_long_wait_has_a_heartbeat() {
    anywhere(&[], |w| {
        let pid = w.start("./shop TOKEN gate");
        let stop = w.spawn("gracestop stop TOKEN -t 5m");
        stop.wait_until_it_says(&format!("waiting for shop ({pid}) after TERM; KILL in 4m"));
        w.open_gate();
        assert_eq!(stop.finish().exits(0).err.lines().count(), 3);
    });
}
