//! `--service`: what must hold under every manager. Each manager's own file runs these.

use crate::harness::{http::Client, *};
use std::{thread::sleep, time::Duration};

/// A manager that runs the script `start` as the service `orders`.
pub struct Setup<'a> {
    /// What `not_ready` says of the log.
    pub log: &'a str,
    /// Whether it has been set up to send KILL after a second or two.
    pub kills: bool,
}

const RESTART: &str = "restart --service orders --drain 30s --hold-connections";

/// The stand-in exits at once on a signal, and takes a moment to start.
pub fn release(w: &World, words: &str) {
    let dir = w.path("").display().to_string();
    w.script("start", &format!("cd {dir}; export {WORLD}={dir}; sleep 0.2; exec ./shop web listen=127.0.0.1:8080 {words}"));
}

pub fn prove(w: &World, setup: &Setup) {
    http::wait_for_port(8080);
    stops_and_starts(w);
    tells_of_a_bad_release(w, setup);
    if setup.kills {
        tells_of_a_kill(w);
    }
    w.json("stop --service orders --ok absent", 0);
}

/// How many requests have failed, and of how many.
pub fn under_load(action: impl FnOnce()) -> (usize, usize) {
    let client = || {
        sleep(Duration::from_millis(20));
        Client::connect("127.0.0.1:8080").is_ok_and(|mut it| it.send("/work") && it.is_answered())
    };
    let answers = http::during(4, client, action).1;
    (
        answers.iter().filter(|is_done| !**is_done).count(),
        answers.len(),
    )
}

/// `own_restart` is the control.
pub fn fails_no_request(w: &World, name: &str, own_restart: &str) {
    let (failed, sent) = under_load(|| {
        let before = w.events("worked").len();
        while w.events("worked").len() < before + 500 {
            let old = w.json("list --service orders", 0).targets();
            let json = w.json(&format!("{RESTART} --require-graceful"), 0);
            assert_eq!((json.targets(), json.warnings()), (old.clone(), vec![]));
            assert!(
                old.iter()
                    .all(|&pid| json.signals(pid).is_empty() && !alive(pid))
            );
            assert!(alive(json.started()) && json["serving"] == "new");
        }
    });
    let control = under_load(|| {
        let old = w.json("list --service orders", 0).targets();
        w.sh(own_restart).exits(0);
        until("the restart", || {
            (!old.iter().any(|&pid| alive(pid))).then_some(())
        });
        w.json("wait --service orders --ready 8080", 0);
    });

    print(&format!(
        "| {name} | {failed} of {sent} | {} of {} |\n",
        control.0, control.1
    ));
    assert!(failed == 0 && sent >= 500);
    assert!(
        control.0 > 0,
        "the control lost nothing, so the scenario proves nothing"
    );
}

fn stops_and_starts(w: &World) {
    let [old] = w.json("stop --service orders --dry-run", 0).targets()[..] else {
        panic!("not one process");
    };
    assert!(
        w.json("stop --service order", 3)
            .warning("hint")
            .ends_with(":orders")
    );
    for name in ["'*'", "'order?'", "all", "--service=--all"] {
        let option = if name.starts_with('-') {
            ""
        } else {
            "--service"
        };
        w.json(&format!("restart {option} {name}"), 3);
    }
    w.json("stop --service orders --name other", 7);
    w.restart("--service orders -- ./shop", 7);
    let json = w.json("restart --service orders --overlap", 7);
    assert!(
        json.error().contains("gracestop") && json.error().contains(" run --chdir DIR -- COMMAND")
    );
    w.assert_untouched(old);

    // A respawn would be seen within that time.
    let json = w.json("stop --service orders --settle 1.2s", 0);
    assert_eq!(
        (json.targets(), json.signals(old), json.warnings()),
        (vec![old], vec![], vec![])
    );
    w.json("stop --service orders", 3);

    let new = w
        .json("restart --service orders --ready 8080 --min-uptime 0", 0)
        .started();
    assert_eq!(
        w.json("restart --port 8080 --min-uptime 0", 0).targets(),
        [new]
    );
}

fn tells_of_a_bad_release(w: &World, setup: &Setup) {
    // The second serves for a moment, and its manager brings it back again and again.
    for bad in [
        "echo no database; exit 1",
        "echo no database; (sleep 1; kill $$) & exec ./shop web listen=127.0.0.1:8080",
    ] {
        w.write(
            "start",
            w.read("start").replace("sleep 0.2;", &format!("{bad};")),
        );
        w.chmod("start", 0o755);
        let done = w.run(&format!(
            "gracestop {RESTART} --min-uptime 10s --ready-timeout 1h --json"
        ));
        let done = done.exits(10).says(setup.log).says("| no database");
        assert!(!done.err.contains("TIME_WAIT"));
        assert!(done.json()["serving"].is_null());

        release(w, "");
        w.json("restart --service orders --ready 8080 --min-uptime 0", 0);
    }
}

pub fn tells_of_a_kill(w: &World) {
    release(w, "stubborn");
    w.json("restart --service orders --ready 8080 --min-uptime 0", 0);
    let json = w.json("restart --service orders --min-uptime 0", 4);
    assert_eq!(
        (json.concerns(), &json["serving"]),
        (vec!["killed"], &"new".into())
    );
    w.json("stop --service orders", 4);
}
