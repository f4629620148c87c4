//! The last call, for the targets that are still deferred when the grace period is nearly over.

use crate::harness::*;

#[test]
fn a_held_worker_gets_it_before_kill() {
    anywhere(&[], |w| {
        w.start("./shop TOKEN stubborn 'worker=./helper stubborn'");
        w.ready("shop");
        let worker = w.ready("helper");
        let json = w.json("stop TOKEN -t 0.3", 4);
        assert_eq!(json.signals(worker), ["TERM", "KILL"]);
        assert!(json.warning("last_call").contains("--signal-all"));
    });
}

#[test]
fn with_no_kill_a_master_that_handles_the_signal_keeps_its_workers() {
    anywhere(&[], |w| {
        w.start("./shop TOKEN stubborn worker=./helper");
        w.ready("shop");
        let worker = w.ready("helper");
        w.json("stop TOKEN -t 0.3 --no-kill", 5);
        w.assert_untouched(worker);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn with_no_kill_a_master_that_ignores_the_signal_does_not() {
    anywhere(&[], |w| {
        w.start("env --ignore-signal=TERM ./shop TOKEN 'worker=env --default-signal ./helper'");
        w.ready("shop");
        let worker = w.ready("helper");
        let json = w.json("stop TOKEN -t 0.3 --no-kill", 5);
        assert_eq!(json.signals(worker), ["TERM"]);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_worker_that_would_only_die_gets_it_just_before_the_end() {
    sandboxed(&[], |w| {
        w.start("./shop stubborn 'worker=sleep 600'");
        let worker = until("the worker", || running("sleep").pop());
        let json = w.json("stop shop -t 5", 4);
        assert_eq!(json.signals(worker)[0], "TERM");
        assert!(json.exit_ms(worker) >= 4800);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_filter_whose_writer_lives_does_not_get_it() {
    sandboxed(&[], |w| {
        w.script("start.sh", "./shop stubborn | ./helper");
        w.start("./start.sh");
        w.ready("shop");
        let filter = w.ready("helper");
        assert_eq!(w.json("stop start.sh -t 0.3", 4).signals(filter), ["KILL"]);
    });
}

#[test]
fn help_and_the_plan_mention_it() {
    anywhere(&[], |w| {
        for verb in ["stop", "run"] {
            let help = w.run(&format!("gracestop {verb} --help")).exits(0).out;
            assert!(help.contains("shortly before the deadline"), "{help}");
        }
        w.start("./shop TOKEN worker=./helper");
        w.ready("helper");
        let plan = |options| {
            w.run(&format!("gracestop stop TOKEN --dry-run -t 20 {options}"))
                .exits(0)
        };
        plan("").says("has not been asked 18s later gets TERM too");
        assert!(!plan("--signal-all").err.contains("18s"));
    });
}
