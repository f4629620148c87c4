//! Services under real managers. `scripts/test-managers` fetches what they need.

#[path = "../harness/mod.rs"]
mod harness;

mod clients;
mod deploys;
mod docker;
mod guest;
mod guide;
mod gvisor;
mod leftovers;
mod mishaps;
mod pm2;
mod services;
mod supervisors;
mod systemd;
mod traffic;
mod unit_deploys;
mod units;

use harness::*;

/// The path of a file that the script has fetched.
fn tool(path: &str) -> String {
    format!("{PROJECT}/target/tools/managers/{path}")
}

/// The command that a message ends in.
#[track_caller]
fn advice(message: &str) -> &str {
    message.rsplit_once("use ").expect(message).1
}

/// Breaks the Node service `web`, which has had clients. Its exception must be shown, with no guess, and
/// the advice must lead to it too.
#[track_caller]
fn shows_an_exception(w: &World) {
    http::wait_for_port(8080);
    assert!(http::is_done(http::send(8080, "/", "").unwrap()));
    w.write("web.js", "throw new Error('no ' + 'database')");
    let done = w.run("gracestop restart --service web --ready 8080");
    let said = done.exits(10).says("| Error: no database").err;
    assert!(!said.contains("TIME_WAIT"), "{said}");
    let (_, command) = said.rsplit_once("for the log, see ").expect(&said);
    until("the advice to show it", || {
        let log = w.sh(&format!("cd /; {command}")).exits(0).out;
        log.contains("Error: no database").then_some(())
    });
}

/// Stops the stand-in `shop`, which a manager brings back, in each way. Returns the command that
/// gracestop gives for stopping it for good.
#[track_caller]
fn stop_in_vain(w: &World) -> String {
    let mut starts = 0;
    let mut next_start = || {
        starts += 1;
        w.nth_ready("shop", starts)
    };

    // The warning comes before the hook, and so before any signal.
    next_start();
    let stop = w.run("gracestop stop --name shop --json --pre-stop true");
    assert!(stop.err.starts_with("gracestop: warning:"), "{stop:#?}");
    let json = stop.json();
    let waited_ms = json.elapsed_ms() - json.exit_ms(json.targets()[0]);
    assert!(
        json["outcome"] == "respawned" || waited_ms >= 2000,
        "{json:?}"
    );
    let command = advice(json.warning("supervised")).to_owned();

    // A PID has no successor.
    let json = w.json(&format!("stop --pid {}", next_start()), 0);
    assert_eq!(advice(json.warning("supervised")), command);

    // The file never names the successor, and the wait ends when that is seen.
    w.write("shop.pid", next_start().to_string());
    let json = w.json("stop --pidfile shop.pid --settle 1h", 8);
    assert_eq!(advice(json.warning("respawned")), command);
    w.assert_untouched(next_start());

    assert_eq!(
        advice(w.json("list --name shop", 0).warning("supervised")),
        command
    );
    command
}

/// Runs the advice, and checks that the service has gone without help.
#[track_caller]
fn follow(w: &World, command: &str) {
    // Its manager may be between two starts.
    let is_ours = command.contains("gracestop");
    w.sh(&format!(
        "{command} {}",
        if is_ours { "--ok absent" } else { "" }
    ))
    .exits(0);
    w.json("wait --name shop", 0);
    assert_eq!(running("shop"), [0; 0]);
}
