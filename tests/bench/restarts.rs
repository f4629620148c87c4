//! The waits that a restart adds to a deploy.

use crate::{compare, harness::*, median, orphan, time, verdict};
use std::{
    fs::{File, OpenOptions},
    io::{Read, Write},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

const RUNS: u32 = 21;

pub fn all(w: &World) {
    w.run("mkfifo fifo").exits(0);
    for (kind, options) in [("plain", ""), ("held", "--drain 30s --hold-connections")] {
        let time = median((0..RUNS).map(|_| exit_to_start(w, options)));
        verdict(
            &format!("last exit to COMMAND, {kind}"),
            time,
            10.0,
            " ms",
            "",
        );
    }
    for (host, crowd) in [("quiet host", 0), ("among 10,000", 10_000)] {
        orphan(w, &format!("./helper crowd={crowd}"));
        let url = "http://127.0.0.1:8080/";
        let peer = format!("sh -c 'until curl -fs --noproxy \"*\" {url}; do sleep 1; done'");
        let detail = format!(
            "against {:.0} ms for curl and sleep 1",
            listening_to_ready(w, &peer)
        );
        for (kind, check) in [("port", "8080"), ("URL", url)] {
            let time = listening_to_ready(w, &format!("gracestop wait shop --ready {check}"));
            verdict(
                &format!("listening to ready, {kind}, {host}"),
                time,
                50.0,
                " ms",
                &detail,
            );
        }
    }
}

/// A whole restart with no COMMAND, against the same one with it.
pub fn as_started(w: &World) {
    let server = "./shop serve listen=127.0.0.1:8080";
    let restart = "gracestop restart --name shop --min-uptime 0";
    let with_command = format!("{restart} --log log -- {server}");
    for (host, crowd) in [("quiet host", 0), ("among 10,000", 10_000)] {
        orphan(w, &format!("./helper crowd={crowd}"));
        time(w, &with_command);
        compare(
            &format!("restart as it was started, {host}"),
            1.5,
            RUNS as usize,
            || time(w, restart).0,
            || time(w, &with_command).0,
        );
    }
}

fn fifo(w: &World) -> File {
    OpenOptions::new()
        .read(true)
        .write(true)
        .open(w.path("fifo"))
        .unwrap()
}

fn ms_since(time: Instant) -> f64 {
    time.elapsed().as_secs_f64() * 1000.0
}

/// From the KILL of the old release to the first byte that COMMAND writes.
fn exit_to_start(w: &World, options: &str) -> f64 {
    let pid = orphan(w, "./shop stubborn listen=127.0.0.1:8080");
    let asked = w.got("shop").len();
    let mut log = fifo(w);
    let command = "/bin/sh -c 'echo; exit 1'";
    let restart = w.spawn(&format!(
        "gracestop restart shop -t forever --min-uptime 0 --log fifo {options} -- {command}"
    ));
    until("TERM", || (w.got("shop").len() > asked).then_some(()));
    let began = Instant::now();
    kill(pid, libc::SIGKILL);
    log.read_exact(&mut [0]).unwrap();
    let time = ms_since(began);
    restart.finish().exits(10);
    time
}

/// From the cue on which a server listens to the exit of the command that waits for it. The cues are
/// spread over a second, which is the peer's period.
fn listening_to_ready(w: &World, waiter: &str) -> f64 {
    median((0..RUNS).map(|run| {
        let mut cue = fifo(w);
        let server = w.spawn("./shop after=fifo web listen=127.0.0.1:8080");
        let mut waiter = w.command(waiter);
        let mut waiter = waiter
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        thread::sleep(Duration::from_millis(200) + Duration::from_secs(1) * run / RUNS);
        let began = Instant::now();
        cue.write_all(b"\n").unwrap();
        assert!(waiter.wait().unwrap().success());
        let time = ms_since(began);
        assert!(std::net::TcpStream::connect("127.0.0.1:8080").is_ok());
        kill(server.pid(), libc::SIGKILL);
        server.finish();
        time
    }))
}
