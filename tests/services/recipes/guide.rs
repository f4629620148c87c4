//! The guide's commands. That for systemd is in `tests/managers`.

use crate::{
    harness::{guide::*, *},
    recipe::*,
};

fn start_shop(w: &World) {
    w.write("shop.js", format!("process.argv.push('8080'); console.log = () => require('fs').appendFileSync('begun', '.'); require('{PLAIN}/server.js')"));
    w.sh("setsid -f node shop.js >>shop.log 2>&1").exits(0);
    w.json("wait shop.js --ready http://127.0.0.1:8080/", 0);
}

#[test]
fn it_is_short() {
    assert!(words() < 2200, "{}", words());
}

#[test]
fn stopping() {
    sandboxed(&[Root], |w| {
        for (index, lost) in [(0, 8), (1, 0)] {
            start_shop(w);
            w.write("begun", "");
            let requests = [(); 8].map(|()| http::send(8080, "/?ms=3000", "").unwrap());
            w.wait_for("begun", "........");
            assert_eq!(follow(w, "Stop a service", index, "exec"), 0);
            assert_eq!(Loss::among(requests.map(http::is_done)).lost, lost);
        }
    });
}

#[test]
fn restarting() {
    const TITLE: &str = "Restart a service as it was started";
    sandboxed(&[Root], |w| {
        start_shop(w);
        assert_eq!(follow(w, TITLE, 0, "exec"), 0);
        let loss = steady_requests("/?ms=20", || {
            assert_eq!(follow(w, TITLE, 1, "exec"), 0);
            w.write("shop.js", "throw new Error('no such setting')");
            let (command, _) = example(TITLE, 1);
            let overlap = command.replace("--hold-connections", "--overlap");
            w.run(&overlap).exits(10).says("no such setting");
        });
        assert_eq!(loss.lost, 0);
    });
}

#[test]
fn restarting_when_the_selectors_miss_the_old_release() {
    sandboxed(&[Root], |w| {
        start_shop(w);
        let options = "--pidfile gone.pid --overlap --ready http://127.0.0.1:8080/health";
        w.run(&format!(
            "gracestop restart {options} --log shop.log -- node shop.js"
        ))
        .exits(7)
        .says("already answered by shop.js");
        assert_eq!(running("node").len(), 1);
    });
}

#[test]
fn a_forced_stop() {
    sandboxed(&[Root], |w| {
        crate::recipes::hung_jvm::build_jar(w);
        w.spawn_sh("exec java -jar shop.jar deadlock >shop.log 2>&1");
        w.wait_for("shop.log", "ready");
        // The diagnosis leaves out what it cannot read in 150 ms, so it must not wait for a CPU.
        assert_eq!(
            follow(w, "Find out why a stop was forced", 0, "exec nice -n -20"),
            4
        );
        assert!(w.read("shop.log").contains("Full thread dump"));
    });
}
