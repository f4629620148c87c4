//! The unit file, the Dockerfile and the `timeout` row. The tests play the parts of systemd and
//! Docker, by the rules in their manuals. `tests/managers` runs the unit under systemd, without a JVM.

use crate::{harness::*, recipe::*, recipes::hung_jvm::build_jar};

/// The rest of the line that starts with `key`.
#[track_caller]
fn value<'a>(text: &'a str, key: &str) -> &'a str {
    text.lines()
        .find_map(|line| line.strip_prefix(key))
        .expect(key)
}

/// The seconds after `-t` in a command line.
#[track_caller]
fn grace_seconds(line: &str) -> u32 {
    let (_, rest) = line.split_once(" -t ").expect(line);
    rest.split_once("s ").unwrap().0.parse().unwrap()
}

#[test]
fn the_unit_takes_a_clean_stop_for_a_success() {
    sandboxed(&[], |w| {
        build_jar(w);
        let snippets = Recipe::titled("Snippets")
            .with("/usr/bin/", "")
            .with("/opt/shop/", "");
        let unit = snippets.block("ini");
        let shop = w.spawn(value(unit, "ExecStart="));
        shop.wait_until_it_says("ready");
        let stop = value(unit, "ExecStop=-");
        w.sh(&format!("MAINPID={}; {stop}", shop.pid())).exits(0);
        shop.wait_until_it_says("hook done");
        shop.finish()
            .exits(value(unit, "SuccessExitStatus=").parse().unwrap());
        let patience: u32 = value(unit, "TimeoutStopSec=").parse().unwrap();
        // A dump takes 1 s, and KILL is given 5 s.
        assert!(grace_seconds(stop) + 6 < patience);
    });
}

#[test]
fn the_entry_point_kills_before_docker_would() {
    const DOCKER_SECONDS: u32 = 10;
    sandboxed(&[], |w| {
        let section = Recipe::titled("A container's entry point");
        let words = |key| {
            let list = value(section.block("dockerfile"), key);
            serde_json::from_str::<Vec<String>>(list).unwrap().join(" ")
        };
        let entry_point = words("ENTRYPOINT ");
        assert!(grace_seconds(&entry_point) < DOCKER_SECONDS);
        let help = w.run("gracestop run --help").exits(0).out;
        let example = help.lines().find(|line| line.contains("entry point"));
        assert_eq!(grace_seconds(example.unwrap()), grace_seconds(&entry_point));

        w.script("start.sh", "./shop drain=200");
        let container = w.spawn(&format!(
            "unshare --pid --fork --mount-proc {entry_point} {}",
            words("CMD ")
        ));
        w.ready("shop");
        kill(named("gracestop")[0], libc::SIGTERM);
        container.finish();
        assert!(w.drained("shop"));
    });
}

#[test]
fn run_differs_from_timeout_as_the_table_says() {
    sandboxed(&[], |w| {
        w.run("timeout 0 sleep 0.1").exits(0);
        w.run("gracestop run --limit 0 -- sleep 600").exits(124);
        w.run("gracestop run --limit forever -- sleep 0.1").exits(0);

        // ALRM is how timeout learns that its time is up.
        let timeout = w.spawn_sh("timeout -k 0.1 600 ./shop id=first stubborn; exit $?");
        let pid = parent(w.ready("first"));
        // Until it sleeps, it may not have noted its child's PID, and would exit 143.
        until("timeout to wait", || {
            (state(pid) == Some('S')).then_some(())
        });
        kill(pid, libc::SIGALRM);
        timeout.finish().exits(137);
        w.run("env --ignore-signal=TERM gracestop run --limit 0.1 -t 0.1 -- sleep 600")
            .exits(124)
            .says("sent KILL");
    });
}
