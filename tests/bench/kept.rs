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

pub fn all(w: &World) {
    let command = format!("node {PROJECT}/tests/services/plain/server.js 8080 abrupt");
    let restart = |options: &str| {
        w.spawn(&format!(
            "gracestop restart --port 8080 --log /dev/null --min-uptime 0 {options} -- {command}"
        ))
    };
    for (connections, ms) in LOADS {
        restart("").finish().exits(0);
        let clients = w.spawn(&format!(
            "{PROJECT}/target/tools/client -clients {connections} -ms {ms}"
        ));
        // Until all have connected, and both programs are warm.
        sleep(10 * REST);

        let mut drains = Vec::new();
        let began = Instant::now();
        let (lost, all, slowest) = results_during(&clients, || {
            for _ in 0..DEPLOYS {
                let job = restart("--overlap");
                job.wait_until_it_says("new connections go to");
                let switched = Instant::now();
                job.wait_until_it_says("sent TERM");
                drains.push(switched.elapsed().as_secs_f64());
                job.finish().exits(0);
                sleep(REST);
            }
        });
        let time = began.elapsed();
        let (_, _, calm) = results_during(&clients, || sleep(time));
        clients.kill_group();
        w.json("stop --port 8080", 0);

        let load = format!("{connections} kept, {ms} ms");
        verdict(
            &format!("requests lost, {load}"),
            lost as f64,
            0.0,
            "",
            &format!("of {all}"),
        );
        let detail = format!("more than {calm:.0} ms with no restart");
        verdict(
            &format!("slowest request, {load}"),
            slowest - calm,
            50.0,
            " ms",
            &detail,
        );
        verdict(
            &format!("switch to TERM, {load}"),
            median(drains.into_iter()),
            0.3,
            " s",
            "",
        );
    }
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
