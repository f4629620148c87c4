//! What clients feel of a restart with `--overlap`, on real servers.

use crate::{
    harness::{http::Client, *},
    median, verdict,
};
use std::{
    cell::RefCell,
    thread::sleep,
    time::{Duration, Instant},
};

const RUNS: usize = 5;
const CLIENTS: usize = 8;
const PATH: &str = "/work?ms=50";

pub fn all(w: &World) {
    spring(w);
    node(w);
    traced_check(w);
}

/// Prints how much longer a restart takes with `curl` as its check than with a URL. It has no target.
fn traced_check(w: &World) {
    let url = "http://127.0.0.1:8082/work?ms=0";
    let command = format!("node {PROJECT}/tests/services/plain/server.js 8082 abrupt");
    let time = |way: &str, check: &str| {
        let line = format!("--port 8082 --min-uptime 0 {way} {check} -- {command}");
        median((0..11).map(|_| w.restart(&line, 0).elapsed_ms() as f64))
    };
    w.restart(&format!("--port 8082 -- {command}"), 0);
    for way in ["", "--hold-connections", "--overlap"] {
        let with_url = time(way, &format!("--ready {url}"));
        let with_curl = time(
            way,
            &format!("--ready-cmd 'curl -fs --noproxy 127.0.0.1 \"{url}\"'"),
        );
        println!("restart {way}: {with_curl} ms with curl as its check, {with_url} ms with a URL");
    }
    w.json("stop --port 8082", 0);
}

fn restart(w: &World, port: u16, options: &str, command: &str) -> Job {
    let check = format!("--ready {port} --ready http://127.0.0.1:{port}/work?ms=0");
    w.spawn_restart(&format!("--port {port} {check} {options} -- {command}"))
}

/// The seconds that the slowest request took while `action` ran. Each has a new connection.
fn slowest_during<R>(action: impl FnOnce() -> R) -> (R, f64) {
    let ask = || {
        let began = Instant::now();
        assert!(http::send(8080, PATH, "").is_ok_and(http::is_done));
        began.elapsed().as_secs_f64()
    };
    let (result, times) = http::during(CLIENTS / 2, ask, action);
    (result, times.into_iter().fold(0.0, f64::max))
}

fn spring(w: &World) {
    let jar = format!("{PROJECT}/tests/services/web/target/shop.jar");
    let start = |port: u16, options: &str| {
        let command = format!("java -Xmx512m -jar {jar} --server.port={port}");
        let json = restart(w, port, options, &command).finish().exits(0).json();
        json["started"]["ready_ms"].as_f64().unwrap()
    };
    start(8080, "");
    let runs = Vec::from_iter((0..RUNS).map(|_| {
        let ((), calm) = slowest_during(|| sleep(Duration::from_secs(5)));
        let (plain, _) = slowest_during(|| start(8081, ""));
        w.json("stop --port 8081", 0);
        let (traced, slowest) = slowest_during(|| start(8080, "--overlap"));
        [slowest - calm, calm, traced / plain, plain]
    }));
    w.json("stop --port 8080", 0);

    let [delay, calm, ratio, plain] = [0, 1, 2, 3].map(|it| median(runs.iter().map(|run| run[it])));
    let detail = format!("more than {calm:.2} s with no restart");
    verdict(
        "slowest new connection, Spring Boot",
        delay,
        0.2,
        " s",
        &detail,
    );
    let detail = format!("a plain start takes {plain:.0} ms");
    verdict(
        "Spring Boot's start under --overlap",
        ratio,
        2.0,
        "x",
        &detail,
    );
}

/// How many requests fail while `action` runs, and of how many. The clients keep their connections,
/// look for a close before each request, and send none twice.
fn failures_during<R>(action: impl FnOnce() -> R) -> (R, String) {
    thread_local!(static KEPT: RefCell<Option<Client>> = const { RefCell::new(None) });
    let ask = || {
        let kept = KEPT.take().filter(|it| !it.is_closing && !it.is_closed());
        let mut client = kept.or_else(|| Client::connect("127.0.0.1:8080").ok())?;
        (client.send(PATH) && client.is_answered()).then(|| KEPT.set(Some(client)))
    };
    let (result, answers) = http::during(CLIENTS, ask, action);
    let failed = answers.iter().filter(|it| it.is_none()).count();
    (result, format!("{failed} of {}", answers.len()))
}

/// The median of the seconds that `action` returns, with a second of steady load around each run.
fn repeated(action: impl Fn() -> f64) -> f64 {
    let rest = || sleep(Duration::from_secs(1));
    rest();
    median((0..RUNS).map(|_| (action(), rest()).0))
}

fn node(w: &World) {
    let server = format!("{PROJECT}/tests/services/plain/server.js");
    let command = format!("node {server} 8080 abrupt");
    restart(w, 8080, "", &command).finish().exits(0);
    let (time, ours) = failures_during(|| {
        repeated(|| {
            let done = restart(w, 8080, "--overlap", &command).finish();
            done.exits(0).json().elapsed_ms() as f64 / 1000.0
        })
    });
    w.json("stop --port 8080", 0);

    // Only in cluster mode does a reload overlap. There it closes the server before it signals.
    let pm2 = format!("env PM2_HOME=pm2 {PROJECT}/target/tools/managers/node_modules/.bin/pm2");
    w.run(&format!("{pm2} start {server} -i 1 -- 8080 abrupt"))
        .exits(0);
    http::wait_for_port(8080);
    let (reload, theirs) = failures_during(|| {
        repeated(|| {
            let began = Instant::now();
            w.run(&format!("{pm2} reload server")).exits(0);
            began.elapsed().as_secs_f64()
        })
    });
    w.run(&format!("{pm2} kill")).exits(0);
    println!(
        "Node, {RUNS} restarts of {time:.1} s: {ours} requests fail; under pm2 reload, which takes {reload:.1} s, {theirs}"
    );
}
