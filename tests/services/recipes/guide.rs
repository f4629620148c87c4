//! The guide's commands. That for systemd is in `tests/managers`.

use crate::{
    harness::{guide::*, *},
    recipe::*,
};

fn write_shop(w: &World) {
    w.write("shop.js", format!("process.argv.push('8080'); console.log = () => require('fs').appendFileSync('begun', '.'); require('{PLAIN}/server.js')"));
}

fn start_shop(w: &World) {
    write_shop(w);
    w.spawn("setsid -f node shop.js");
    w.json("wait shop.js --ready http://127.0.0.1:8080/", 0);
}

#[test]
fn stopping() {
    sandboxed(&[Root], |w| {
        start_shop(w);
        assert_eq!(
            [0, 1].map(|index| follow(w, "Replace the old kill script", index, "")),
            [0, 0]
        );

        for (index, lost) in [(0, 8), (1, 0)] {
            start_shop(w);
            w.write("begun", "");
            let requests = [(); 8].map(|()| http::send(8080, "/?ms=3000", "").unwrap());
            w.wait_for("begun", "........");
            assert_eq!(follow(w, "Stop a service in a deploy", index, ""), 0);
            assert_eq!(Loss::among(requests.map(http::is_done)).lost, lost);
        }
    });
}

#[test]
fn restarting() {
    const TITLE: &str = "Restart without failing a request";
    sandboxed(&[Root], |w| {
        start_shop(w);
        let loss = steady_requests("/?ms=20", || {
            assert_eq!(follow(w, TITLE, 0, ""), 0);
            w.write(
                "shop.js",
                "console.error('cannot reach the database'); process.exit(1)",
            );
            assert_eq!(follow(w, TITLE, 1, ""), 10);
            write_shop(w);
            assert_eq!(follow(w, TITLE, 2, ""), 0);
        });
        assert_eq!(loss.lost, 0);
    });
}

#[test]
fn restarting_when_the_selectors_miss_the_old_release() {
    sandboxed(&[Root], |w| {
        start_shop(w);
        let (_, command) = section("Restart without failing a request")
            .split_once("$ ")
            .unwrap();
        let command = command.lines().next().unwrap();
        let command = command.replace("restart shop.js", "restart --pidfile gone.pid");
        w.run(&command).exits(7).says("already answered by shop.js");
        assert_eq!(running("node").len(), 1);
    });
}

#[test]
fn running_a_command() {
    sandboxed(&[Root], |w| {
        write_shop(w);
        let (_, script) = section("Clean up in CI").split_once("```sh\n").unwrap();
        w.script("test.sh", script.split("```").next().unwrap());
        assert_eq!(follow(w, "Clean up in CI", 0, ""), 0);
        assert_eq!(running("node"), [0; 0]);

        w.script("start.sh", "node shop.js\necho");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                http::wait_for_port(8080);
                kill(named("gracestop")[0], libc::SIGTERM);
            });
            assert_eq!(follow(w, "Be a container's init", 0, AS_PID_1), 143);
        });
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
            follow(w, "Find out why a stop was forced", 0, "nice -n -20"),
            4
        );
        assert!(w.read("shop.log").contains("Full thread dump"));
    });
}
