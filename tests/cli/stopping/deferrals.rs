//! Deferrals that must not keep a service from being asked, and wrappers that must not be asked first.

use crate::harness::*;

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_service_that_reads_from_its_own_child_is_asked_at_once() {
    sandboxed(&[Tool("bash")], |w| {
        w.start("bash -c 'exec ./shop < <(exec ./helper)'");
        let shop = w.ready("shop");
        w.ready("helper");
        w.run("gracestop stop --name shop -t forever")
            .exits(0)
            .says(&format!("sent TERM to shop ({shop})\n"));
    });
}

/// Starts `shop` in a detached `screen`, and returns the PIDs of both.
fn in_screen(w: &World) -> (i32, i32) {
    let shop = w.start("env SCREENDIR=screens screen -dmS arena ./shop drain=100");
    (parent(shop), shop)
}

#[test]
fn screen_is_not_asked_before_its_service() {
    sandboxed(&[Tool("screen")], |w| {
        let (screen, shop) = in_screen(w);
        let json = w.json(&format!("stop --pid {screen} -t forever"), 0);
        assert_eq!(json.signals(shop), ["TERM"]);
        assert_eq!(w.got("shop"), ["TERM"], "screen has not hung up on it");
        assert!(w.drained("shop"));
    });
}

#[test]
fn screen_is_asked_once_only_interactive_shells_are_left() {
    sandboxed(&[Tool("screen"), Tool("bash")], |w| {
        let (screen, _) = in_screen(w);
        w.run("env SCREENDIR=screens screen -S arena -X screen bash --norc")
            .exits(0);
        let shell = until("the second window", || running("bash").pop());

        let json = w.json(&format!("stop --pid {screen} -t forever"), 0);
        assert_eq!(w.got("shop"), ["TERM"], "screen has not hung up on it");
        assert_eq!(json.signals(screen), ["TERM"]);
        assert!(!alive(shell));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn the_script_in_a_window_of_screen_does_not_hang_up_on_its_service() {
    sandboxed(&[Tool("screen")], |w| {
        w.script("start.sh", "./shop drain=200; while :; do sleep 600; done");
        let script =
            parent(w.start("env SCREENDIR=screens screen -c /dev/null -dmS arena ./start.sh"));
        let json = w.json(&format!("stop --pid {} -t forever", parent(script)), 0);
        assert_eq!(w.got("shop"), ["TERM"]);
        assert!(w.drained("shop"));
        assert_eq!(json.signals(script), ["TERM"]);
    });
}
