//! Exit statuses, the concerns that follow from them, and `--require-graceful`.

use crate::harness::*;
use serde_json::json;

const NONE: [&str; 0] = [];

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_kill_by_another_is_a_concern_and_for_a_topmost_target_it_is_forced() {
    anywhere(&[], |w| {
        w.start("./shop TOKEN id=master forward 'worker=./helper die=9'");
        let [_, worker] = ["master", "helper"].map(|id| w.ready(id));
        let json = w.json("stop TOKEN --require-graceful", 9);
        assert_eq!(json.concerns(), ["killed"]);
        assert_eq!(json["concerns"][0]["pid"], worker);

        let pid = w.start("./shop TOKEN die=9");
        let done = w.run("gracestop stop TOKEN --json").exits(4);
        let json = done.says("a KILL that gracestop did not send").json();
        assert_eq!(
            (json.concerns(), json.signals(pid)),
            (vec!["killed"], vec!["TERM"])
        );

        w.start("./shop TOKEN die=9");
        w.json("stop TOKEN --require-graceful --ok forced,killed", 0);
        w.start("./shop TOKEN");
        assert!(w.json("stop TOKEN -s KILL", 4).concerns().is_empty());
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_jar_that_is_written_over_in_place_is_a_warning_and_then_a_concern() {
    sandboxed(&[Tool("javac")], |w| {
        let build = format!(
            "javac -d . {PROJECT}/tests/fixtures/Hooked.java && jar cfe new.jar Hooked *.class"
        );
        w.sh(&build).exits(0);
        let cases = [
            ("cp new.jar shop.jar", true),
            ("cp new.jar shop.jar && rm shop.jar", true),
            ("cp new.jar next.jar && mv next.jar shop.jar", false),
            ("chmod 600 shop.jar && mv shop.jar old.jar", false),
        ];
        for (deploy, is_rewritten) in cases {
            // The script's own copy comes after its process has started.
            let jvm = w.spawn_sh("sleep 0.1; cp new.jar shop.jar; exec java -jar shop.jar");
            jvm.wait_until_it_says("ready");
            // The kernel keeps start times to 10 ms.
            w.sh(&format!("sleep 0.05; {deploy}")).exits(0);
            let dry = w.json("stop --name shop.jar --dry-run", 0);
            assert!(dry.concerns().is_empty());
            assert_eq!(
                dry.warnings() == ["code_rewritten"],
                is_rewritten,
                "{deploy}"
            );

            let done = w.run("gracestop stop --name shop.jar --json").exits(0);
            assert_eq!(done.err.starts_with("gracestop: warning"), is_rewritten);
            assert_eq!(done.json().concerns() == ["code_rewritten"], is_rewritten);
        }

        w.spawn_sh("cp new.jar shop.jar; exec java -jar shop.jar")
            .wait_until_it_says("ready");
        let hook = "--pre-stop 'sleep 0.05; cp new.jar shop.jar'";
        w.json(
            &format!("stop --name shop.jar --require-graceful {hook}"),
            9,
        );
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn only_a_status_that_the_signal_does_not_explain_is_a_crash() {
    anywhere(&[], |w| {
        let cases = [
            ("exit=0", json!({"code": 0}), false),
            ("exit=143", json!({"code": 143}), false),
            ("die=15", json!({"signal": "TERM"}), false),
            ("exit=1", json!({"code": 1}), true),
            ("exit=130", json!({"code": 130}), true),
            ("die=11", json!({"signal": "SEGV"}), true),
        ];
        for (word, exit, is_crash) in cases {
            let pid = w.start(&format!("./shop TOKEN {word}"));
            let json = w.json("stop TOKEN", 0);
            assert_eq!(json["outcome"], "stopped");
            assert_eq!(json.process(pid)["exit"], exit);
            assert_eq!(
                json.concerns(),
                Vec::from_iter(is_crash.then_some("crashed"))
            );
            assert!(!is_crash || json["concerns"][0]["pid"] == pid);
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn death_by_a_signal_of_gracestop_is_no_crash() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop stubborn");
        let json = w.json("stop shop -t 0 --require-graceful --ok forced", 0);
        assert_eq!(json.process(pid)["exit"], json!({"signal": "KILL"}));

        w.start("prlimit --core=0 ./shop");
        assert_eq!(w.json("stop shop -s ABRT", 0).concerns(), ["no_handler"]);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_target_that_was_not_asked_crashes_only_by_a_fault() {
    sandboxed(&[], |w| {
        for (signal, concerns) in [("TERM", &NONE[..]), ("BUS", &["crashed"])] {
            w.start("prlimit --core=0 ./shop exit=1");
            let hook = format!("kill -{signal} $GRACESTOP_PIDS; gracestop wait -p $GRACESTOP_PIDS");
            let json = w.json(&format!("stop shop --pre-stop '{hook}'"), 0);
            assert_eq!(json.concerns(), concerns);
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_shell_only_passes_a_status_on() {
    sandboxed(&[], |w| {
        w.script("start.sh", "trap 'kill $!; exit 7' TERM; ./helper & wait");
        let shell = parent(w.start("./start.sh"));
        let json = w.json("stop start.sh --require-graceful", 0);
        assert_eq!(json.process(shell)["exit"], json!({"code": 7}));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_program_with_no_handler_is_a_quiet_concern() {
    sandboxed(&[], |w| {
        w.start("./shop strays=600000");
        let done = w.run("gracestop stop shop --json").exits(0);
        let json = done.says("had no handler for TERM; ").json();
        assert_eq!(
            json.concerns(),
            ["no_handler"],
            "only the one that was asked first"
        );

        w.start("./shop strays=600000");
        w.run("gracestop stop shop -q").exits(0).says_nothing();
    });
}

#[test]
fn programs_with_nothing_to_finish_need_no_handler() {
    sandboxed(&[], |w| {
        for (line, name) in [("sleep 600", "sleep"), ("tail -f events", "tail")] {
            let pid = w.spawn(line).pid();
            until(name, || running(name).pop());
            w.json(&format!("stop --pid {pid} --require-graceful"), 0);
        }
        w.script("start.sh", "./helper; :");
        w.start("./start.sh");
        w.json("stop start.sh --require-graceful", 0);
    });
}

#[test]
fn a_worker_that_needed_the_last_call_is_a_concern() {
    sandboxed(&[], |w| {
        // This master waits for its worker, and never asks it.
        w.start("./shop mirror worker=./helper");
        let worker = w.ready("helper");
        let wait = format!("--before-kill 'gracestop wait -q -p {}'", w.ready("shop"));
        let done = w.run(&format!("gracestop stop shop -t 1 {wait} -q --json"));
        let json = done
            .exits(0)
            .says("ended only on a signal of its own")
            .json();
        assert_eq!(json.concerns(), ["last_call"]);
        assert_eq!(json["concerns"][0]["pid"], worker);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn only_require_graceful_makes_a_concern_a_failure() {
    anywhere(&[], |w| {
        let cases = [
            ("", "stopped", 0),
            ("--require-graceful", "unclean", 9),
            ("--require-graceful --ok absent,no_handler", "unclean", 9),
            ("--require-graceful --ok absent,Crashed", "stopped", 0),
            ("--require-graceful --ok unclean", "unclean", 0),
        ];
        for (options, outcome, code) in cases {
            let pid = w.start("./shop TOKEN exit=1");
            let done = w.run(&format!("gracestop stop TOKEN -q --json {options}"));
            let done = done.exits(code).says(&format!("gracestop: {outcome}: "));
            let json = done.says("but it crashed (exited with status 1)").json();
            assert_eq!(json["outcome"], outcome);
            assert_eq!(json.process(pid)["outcome"], "stopped");
            assert_eq!(json.concerns(), ["crashed"]);
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn accepting_a_forced_stop_does_not_accept_its_concerns() {
    sandboxed(&[], |w| {
        for (options, code) in [("", 4), ("--ok forced", 9)] {
            let crashing = w.start("./shop exit=1");
            w.start("./shop stubborn");
            let wait = format!("--before-kill 'gracestop wait -p {crashing}'");
            let json = w.json(
                &format!("stop shop -t 0 {wait} --require-graceful {options}"),
                code,
            );
            assert_eq!(json["outcome"], "forced");
        }
    });
}

#[test]
fn under_require_graceful_a_pre_stop_hook_must_succeed() {
    anywhere(&[], |w| {
        let pid = w.start("./shop TOKEN stubborn");
        let hooks = [
            ("'exit 3'", "hook_failed"),
            ("'sleep 600' --hook-timeout 0.1", "hook_timeout"),
        ];
        for (hook, code) in hooks {
            let json = w.json(
                &format!("stop TOKEN --require-graceful --pre-stop {hook}"),
                7,
            );
            assert_eq!(json["error"]["code"], code);
            w.assert_untouched(pid);
        }
        let json = w.json("stop TOKEN -t 0 --require-graceful --before-kill false", 4);
        json.warning("hook_failed");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn wait_shows_a_status_and_judges_nothing() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop die=11");
        let wait = w.spawn("gracestop wait shop -v --json");
        wait.wait_until_it_says("matches");
        kill(pid, libc::SIGTERM);
        let json = wait.finish().exits(0).json();
        assert_eq!(json.process(pid)["exit"], json!({"signal": "SEGV"}));
        assert_eq!(json.concerns(), NONE);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn run_tells_of_a_crash_and_keeps_the_status_of_its_command() {
    sandboxed(&[], |w| {
        let run = w.spawn("gracestop run -- ./shop exit=3");
        w.ready("shop");
        kill(run.pid(), libc::SIGTERM);
        run.finish().exits(3).says("crashed (exited with status 3)");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn many_concerns_take_one_line() {
    sandboxed(&[], |w| {
        for _ in 0..5 {
            w.start("./shop exit=1");
        }
        let done = w.run("gracestop stop shop -q --json").exits(0);
        assert_eq!(done.err.lines().count(), 1, "{done:#?}");
        assert_eq!(done.says("but they crashed").json().concerns().len(), 5);
    });
}
