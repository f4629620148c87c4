//! Trials of a stop against a service that forks at the wrong moment.

use crate::{harness::*, orphan};
use std::{collections::BTreeMap, thread, time::Duration};

const TRIALS: u64 = 300;

pub fn all(w: &World) {
    orphan(w, "./helper crowd=3000");
    let search_us = (crate::time(w, "gracestop wait shop").0 * 1000.0) as u64;
    // The forks fall at times that are spread over the start-up and the search.
    let daemon = |trial: u64| {
        let before = w.events("waits").len();
        let pause = search_us * trial / TRIALS;
        let parent = w.spawn(&format!("./shop hops=2 pause={pause}"));
        until("the daemon", || {
            (w.events("waits").len() > before).then_some(())
        });
        parent
    };
    trials("stop PATTERN, double fork among 3,000", |trial| {
        let parent = daemon(trial);
        let code = stop(w, "shop");
        (code, parent)
    });
    trials("stop --pid, 100 forks a second", |trial| {
        let before = w.events("ready").len();
        let server = w.spawn("./shop strays=10");
        until("the server", || {
            (w.events("ready").len() > before).then_some(())
        });
        thread::sleep(Duration::from_micros(20_000 + 10_000 * trial / TRIALS));
        (stop(w, &format!("--pid {}", server.pid())), server)
    });
}

fn stop(w: &World, selectors: &str) -> i32 {
    let line = format!("gracestop stop -t 2 {selectors}");
    w.command(&line).output().unwrap().status.code().unwrap()
}

/// `trial` returns the exit code of a stop, and the process that it started.
fn trials(work: &str, trial: impl Fn(u64) -> (i32, Job)) {
    let mut codes = BTreeMap::new();
    let mut lies = 0;
    for number in 0..TRIALS {
        let (code, started) = trial(number);
        *codes.entry(code).or_insert(0) += 1;
        // A single list of processes could miss a daemon just as gracestop might. The group cannot.
        if [0, 3].contains(&code) && started.has_live_group() {
            lies += 1;
        }
        started.kill_group();
    }
    let detail = format!("of {TRIALS} exit 0 or 3 beside a live process; exit codes {codes:?}");
    crate::verdict(work, f64::from(lies), 0.0, "", &detail);
}
