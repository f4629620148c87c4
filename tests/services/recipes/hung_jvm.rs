//! A JVM with a deadlocked shutdown hook, below a start script, `su` and `tee`.

use crate::{harness::*, recipe::*};

const DUMP: &str = "at Hooked.lockLedger";

/// Builds shop.jar, whose main class is the fixture `Hooked`.
pub fn build_jar(w: &World) {
    w.sh(&format!(
        "javac -d classes {PROJECT}/tests/fixtures/Hooked.java && jar cfe shop.jar Hooked -C classes ."
    ))
    .exits(0);
}

fn start_under_su(w: &World) -> i32 {
    build_jar(w);
    let su = "su nobody -s /bin/sh -c 'exec java -jar shop.jar deadlock'";
    w.script("start.sh", &format!("{su} | tee shop.log"));
    w.spawn("./start.sh");
    w.wait_for("shop.log", "ready");
    running("java")[0]
}

/// It selects the script, so that `su` and `tee` are the topmost targets at the deadline.
fn hurried() -> Recipe {
    Recipe::titled("A JVM that hangs").with("stop --word shop.jar -t 45s", "stop start.sh -t 3s")
}

#[test]
fn thread_dump() {
    sandboxed(&[Root], |w| {
        let jvm = start_under_su(w);
        let json = hurried().spawn(w, "").finish().exits(4).json();
        assert_eq!(json.signals(jvm), ["TERM", "QUIT", "KILL"]);
        w.wait_for("shop.log", DUMP);
    });
}

#[test]
fn jstack() {
    sandboxed(&[Root], |w| {
        let jvm = start_under_su(w);
        let stop = hurried().with_second("sh").spawn(w, "").finish();
        // A killed JVM leaves the socket that jstack asked for.
        let _ = std::fs::remove_file(format!("/tmp/.java_pid{jvm}"));
        let json = stop.exits(4).says(DUMP).json();
        assert_eq!(json["warnings"], serde_json::json!([]));
        assert_eq!(json.signals(jvm), ["TERM", "KILL"]);
    });
}
