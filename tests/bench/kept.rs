//! Ten deploys of Node with `--overlap`, under Go clients that keep their connections.

use crate::{harness::*, median, verdict};
use std::{
    thread::sleep,
    time::{Duration, Instant},
};

const DEPLOYS: usize = 10;
const REST: Duration = Duration::from_secs(1);

/// How many connections, and the milliseconds that a request takes. Those of 2,000 are first as long
/// as two cores can bear with some to spare, and then so short that they have none.
const LOADS: [(usize, usize); 3] = [(8, 50), (2000, 250), (2000, 50)];

/// By default, last answers have the second of `--min-uptime` before the drain begins.
const WAYS: [&str; 2] = ["", "--min-uptime 0"];

pub fn all(w: &World) {
    for (connections, ms) in LOADS {
        restart(w, "").finish().exits(0);
        let clients = w.spawn(&format!(
            "{PROJECT}/target/tools/client -clients {connections} -ms {ms}"
        ));
        // Until all have connected, and both programs are warm.
        sleep(10 * REST);
        for way in WAYS {
            println!("{connections} kept connections, requests of {ms} ms, --overlap {way}");
            deploy(w, &clients, way);
        }
        clients.kill_group();
        w.json("stop --port 8080", 0);
    }
}

fn restart(w: &World, options: &str) -> Job {
    let command = format!("node {PROJECT}/tests/services/plain/server.js 8080 abrupt");
    w.spawn(&format!(
        "gracestop restart --port 8080 --log /dev/null {options} -- {command}"
    ))
}

fn deploy(w: &World, clients: &Job, way: &str) {
    let mut drains = Vec::new();
    let began = Instant::now();
    let (lost, all, slowest) = results_during(clients, || {
        for _ in 0..DEPLOYS {
            let job = restart(w, &format!("--overlap {way}"));
            job.wait_until_it_says("draining");
            let began = Instant::now();
            job.wait_until_it_says("sent TERM");
            drains.push(began.elapsed().as_secs_f64());
            job.finish().exits(0);
            sleep(REST);
        }
    });
    let time = began.elapsed();
    let (_, _, calm) = results_during(clients, || sleep(time));

    verdict(
        "  requests lost",
        lost as f64,
        0.0,
        "",
        &format!("of {all}"),
    );
    let detail = format!("more than {calm:.0} ms with no restart");
    verdict(
        "  the slowest request",
        slowest - calm,
        50.0,
        " ms",
        &detail,
    );
    verdict("  the drain", median(drains.into_iter()), 0.3, " s", "");
}

/// How many requests have failed, of how many, and the milliseconds of the slowest.
fn results_during(clients: &Job, action: impl FnOnce()) -> (usize, usize, f64) {
    let before = clients.out().matches('\n').count();
    action();
    let out = clients.out();
    let lines = out.split_inclusive('\n').skip(before);
    let results = Vec::from_iter(lines.filter_map(|line| line.strip_suffix('\n')?.split_once(' ')));
    let lost = results
        .iter()
        .filter(|(result, _)| *result != "done")
        .count();
    let seconds = results
        .iter()
        .map(|(_, seconds)| seconds.parse::<f64>().unwrap());
    (lost, results.len(), 1000.0 * seconds.fold(0.0, f64::max))
}
