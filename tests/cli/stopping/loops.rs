//! A script that has started the service, and may start it again.

use crate::harness::*;

#[test]
fn one_that_is_still_there_is_named_with_the_command_that_stops_it() {
    sandboxed(&[], |w| {
        w.program("npm");
        let ways = [
            "./shop",
            "timeout 1h ./shop",
            "./npm mirror 'worker=sh -c \"./shop; exit\"'",
        ];
        for (round, way) in ways.into_iter().enumerate() {
            w.script("loop.sh", &format!("while :; do {way}; sleep 600; done"));
            let script = w.spawn("./loop.sh").pid();
            w.nth_ready("shop", round + 1);
            let json = w.json("stop --name shop", 0);
            let (_, command) = json.warning("supervised").split_once("use ").unwrap();
            w.run(command).exits(0);
            assert!(!alive(script), "{way}");
        }
    });
}

#[test]
fn a_restart_names_the_old_one_and_not_its_own() {
    sandboxed(&[], |w| {
        w.script("loop.sh", "while :; do ./shop; sleep 600; done");
        let old = w.spawn("./loop.sh").pid();
        w.ready("shop");
        let json = w.restart("--name shop --min-uptime 0 -- ./loop.sh", 0);
        assert_eq!(json.warnings(), ["supervised"]);
        assert!(
            json.warning("supervised")
                .ends_with(&format!("--pid {old}"))
        );
    });
}

#[test]
fn one_that_ends_with_its_server_or_has_called_gracestop_gets_no_warning() {
    sandboxed(&[], |w| {
        w.start_sh("./shop; rm -f pid");
        assert_eq!(w.json("stop --name shop", 0).warnings(), [""; 0]);

        let script =
            "./shop id=own & gracestop wait -q --name shop --ready-cmd 'grep -q own events'
                      gracestop stop --name shop --json; exit";
        assert_eq!(w.sh(script).exits(0).json().warnings(), [""; 0]);
    });
}
