//! gVisor, whose kernel has no pidfds, signal masks, lists of children or subreapers.

use crate::{harness::*, tool};

/// The command is PID 1 there, and works in the world's own directory.
fn under_gvisor(w: &World, command: &str) -> Done {
    let runsc = format!(
        "{} --network=none --ignore-cgroups --root=runsc",
        tool("usr/bin/runsc")
    );
    w.run(&format!("{runsc} do -force-overlay=false {command}"))
}

fn scenario(w: &World, body: &str) -> Done {
    let wait = "ready() { until grep -q \"^ready $1\" events; do sleep 0.01; done; }";
    w.script("scenario", &format!("{wait}\n{body}"));
    under_gvisor(w, "./scenario")
}

#[test]
fn list_and_stop_work_and_what_is_not_shown_is_unknown() {
    sandboxed(&[Root], |w| {
        let start = "./shop forward worker=./helper & ready shop; ready helper";
        let json = scenario(w, &format!("{start}; gracestop list shop --explain --json"))
            .exits(0)
            .json();
        assert_eq!(json.targets(), [w.ready("shop"), w.ready("helper")]);
        assert!(json.process(w.ready("shop"))["diagnosis"]["catches"].is_null());

        w.write("events", "");
        let json = scenario(w, &format!("{start}; gracestop stop shop --json"))
            .exits(0)
            .json();
        assert_eq!(json.signals(w.ready("shop")), ["TERM"]);
        assert!(w.drained("shop") && w.drained("helper"));
        assert!(json["requests"].is_null());

        w.write("events", "");
        let stop = "gracestop stop --pid $! -t 0.2 --json; status=$?; gracestop list --name shop >&2 || exit $status";
        // On a loaded machine, quicker forks outrun the reads of gVisor's /proc.
        let json = scenario(w, &format!("./shop stubborn forks=50 & ready shop; {stop}"))
            .exits(4)
            .json();
        assert_eq!(json.signals(w.ready("shop")), ["TERM", "KILL"]);
    });
}

#[test]
fn a_port_is_found() {
    sandboxed(&[Root], |w| {
        let start = "./shop listen=127.0.0.1:8080 & ready shop";
        let json = scenario(w, &format!("{start}; gracestop stop --port 8080 --json"))
            .exits(0)
            .json();
        assert_eq!(json.targets(), [w.ready("shop")]);
    });
}

#[test]
fn run_works_as_pid_1_and_below_it() {
    sandboxed(&[Root], |w| {
        let ready = "until grep -q ^ready events; do sleep 0.01; done";
        w.script("step", &format!("setsid -f ./shop; {ready}; exit 7"));
        under_gvisor(w, "gracestop run -- ./step")
            .exits(7)
            .says("left processes behind");
        assert_eq!(w.got("shop"), ["TERM"]);

        w.write("events", "");
        let body = "gracestop run -- ./shop until=TERM & ready shop
                    kill -USR1 $!; until grep -q USR1 events; do sleep 0.01; done
                    kill $!; wait $!";
        scenario(w, body)
            .exits(0)
            .says("only PID 1 can adopt orphans");
        assert_eq!(w.got("shop"), ["USR1", "TERM"]);
    });
}
