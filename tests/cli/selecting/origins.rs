//! Selecting by how a process was started: `--exe`, `--env`, `--parent` and `--older`.

use crate::harness::*;
use std::{fs, os::unix::fs::symlink};

#[test]
fn an_executable_is_a_path_with_links_resolved_even_once_it_is_replaced() {
    sandboxed(&[], |w| {
        w.program("v1/orders");
        w.program("v2/orders");
        symlink("v1/orders", w.path("link")).unwrap();
        let pids = [w.start("v1/orders"), w.start("./link")];
        let other = w.start("v2/orders v1/orders");
        for path in ["v1/orders", "link", "v2/../v1/orders"] {
            assert_eq!(w.json(&format!("list --exe {path}"), 0).targets(), pids);
        }
        fs::remove_file(w.path("v1/orders")).unwrap();
        assert!(
            w.json("list --exe v1/orders", 0)
                .warning("exe")
                .contains("no such file")
        );
        w.write("v1/orders", "the next release");
        assert!(
            w.json("stop --exe v1 --ok absent", 1)
                .error()
                .contains("directory")
        );
        assert_eq!(w.json("stop --exe link", 0).targets(), pids);
        w.assert_untouched(other);
    });
}

#[test]
fn an_executable_names_a_bystander_and_a_variable_does_not() {
    sandboxed(&[], |w| {
        w.program("tail");
        let tail = w.start("env APP=shop ./tail");
        assert_eq!(w.json("list --exe tail", 0).targets(), [tail]);
        assert_eq!(w.json("list --env APP=shop", 3).spared(tail), "bystander");
    });
}

#[test]
fn a_hidden_executable_is_denied_where_it_may_be_the_one() {
    sandboxed(&[Root], |w| {
        let pid = w.start("./shop");
        let as_nobody = |args: &str| w.run(&format!("{NOBODY} gracestop stop {args} --json"));
        assert_eq!(as_nobody("--exe shop").exits(6).json().targets(), [pid]);
        as_nobody("--exe helper").exits(3);
        as_nobody("--exe helper shop").exits(6);
        as_nobody("--exe shop --user nobody").exits(3);
        w.assert_untouched(pid);
    });
}

#[test]
fn a_variable_is_a_whole_entry_and_its_value_is_never_shown() {
    sandboxed(&[], |w| {
        let pid = w.start("env 'JOB=s3cret a=b' ./shop");
        let others = ["JOB=s3cret", "MY_JOB='s3cret a=b'", "JOB='s3cret a=bc'"]
            .map(|entry| w.start(&format!("env {entry} ./helper")));
        // The calling shell and gracestop have it too.
        let stop = w.run(
            "env 'JOB=s3cret a=b' sh -c 'gracestop stop -v --json --env \"JOB=$JOB\"; exit $?'",
        );
        assert!(!stop.out.contains("s3cret") && !stop.err.contains("s3cret"));
        assert_eq!(stop.exits(0).json().targets(), [pid]);
        others.into_iter().for_each(|pid| w.assert_untouched(pid));
        for wrong in ["s3cret", "=s3cret", "'JOB =s3cret'"] {
            assert!(
                !w.run(&format!("gracestop stop --env {wrong}"))
                    .exits(2)
                    .err
                    .contains("s3cret")
            );
        }
    });
}

#[test]
fn a_hidden_environment_is_denied_beside_another_selector_and_a_warning_alone() {
    sandboxed(&[Root], |w| {
        let roots = w.start("env APP=shop ./shop");
        let own = w.start(&format!("{NOBODY} env APP=shop ./helper"));
        let as_nobody = |args: &str| w.run(&format!("{NOBODY} gracestop list {args} --json"));
        assert_eq!(
            as_nobody("--env APP=shop --name shop")
                .exits(6)
                .json()
                .targets(),
            [roots]
        );
        let json = as_nobody("--env APP=shop").exits(0).json();
        assert_eq!(json.targets(), [own]);
        assert!(json.warning("env").contains("your own"));
    });
}

#[test]
fn a_trap_stops_a_scripts_children_and_not_its_own_pipeline() {
    sandboxed(&[], |w| {
        let stranger = w.start("./shop id=stranger");
        let mut calls = vec![
            "STOP",
            "STOP | cat | cat",
            "timeout 100 STOP",
            "echo \"$(STOP; :)\"",
        ];
        if !cfg!(feature = "portable") {
            calls.push("yes | STOP");
        }
        for (index, call) in calls.into_iter().enumerate() {
            let call = call.replace("STOP", "gracestop stop --parent $$ --ok absent --json");
            w.script(
                "ci.sh",
                &format!(
                    "trap '{call}' EXIT
                     ./shop id=job{index} & tail -f /dev/null & echo $! >tail
                     until grep -q job{index} events; do :; done"
                ),
            );
            let json = w.run("./ci.sh").exits(0).json();
            let tail = w.read("tail").trim().parse().unwrap();
            assert_eq!(
                json.targets(),
                [w.ready(&format!("job{index}")), tail],
                "{call}"
            );
            assert_eq!(json["outcome"], "stopped");
            assert!(json.pids("spared").is_empty() && json["warnings"] == serde_json::json!([]));
        }
        w.assert_untouched(stranger);
    });
}

#[test]
fn a_parent_that_is_init_or_above_the_calling_script_is_refused() {
    sandboxed(&[], |w| {
        let pid = w.start("setsid -f ./shop");
        assert!(
            w.json("stop --parent 1", 7)
                .error()
                .contains("every daemon")
        );
        w.sh("gracestop stop --parent $PPID; exit $?")
            .exits(7)
            .says("never signalled");
        w.json("stop --parent 999999", 3);
        w.assert_untouched(pid);
    });
}

#[test]
fn age_is_counted_when_the_command_starts() {
    sandboxed(&[], |w| {
        let old = w.start("./shop id=old gate");
        w.json("list shop --older 1h", 3);
        until("it to be older", || {
            w.run("gracestop list shop --older 0.1")
                .status
                .success()
                .then_some(())
        });
        let stop = w.spawn("gracestop stop shop --older 0.1 --json");
        w.wait_until_asked("old");
        // The portable back end knows start times to the second.
        let asked = std::time::Instant::now();
        until("the next second", || {
            (asked.elapsed().as_secs() > 1 || !cfg!(feature = "portable")).then_some(())
        });
        let young = w.start("./shop id=young");
        let is_older = || {
            w.run(&format!("gracestop list -p {young} --older 0.1"))
                .status
                .success()
        };
        until("it to be as old", || is_older().then_some(()));
        w.open_gate();
        assert_eq!(stop.finish().exits(0).json().targets(), [old]);
        w.assert_untouched(young);
    });
}
