//! gracestop against its peers. This is a benchmark and no test: it prints figures, and fails only
//! when a run did not do its work. docs/performance.md has the method.
#![allow(clippy::print_stdout)]

#[path = "../harness/mod.rs"]
mod harness;

mod kept;
mod overlaps;
mod races;
mod restarts;

use harness::*;
use std::{
    process::{Output, Stdio},
    time::Instant,
};

type Workload = (&'static str, fn(&World));

/// The short ones come first. `port`, `ends` and `explain` leave tens of thousands of closed sockets behind.
const WORKLOADS: [Workload; 17] = [
    ("run", run),
    ("one", one),
    ("find", find),
    ("many", many),
    ("exe", exe),
    ("tiny", tiny),
    ("restart", restarts::all),
    ("as-started", restarts::as_started),
    ("overlap", overlaps::all),
    ("kept", kept::all),
    ("port", port),
    ("ends", both_ends),
    ("explain", explain),
    ("crowded", crowded),
    ("huge", huge),
    ("starved", starved),
    ("races", races::all),
];

fn main() {
    let wanted = Vec::from_iter(std::env::args().skip(1).filter(|arg| arg != "--bench"));
    assert!(
        wanted
            .iter()
            .all(|name| WORKLOADS.iter().any(|(known, _)| known == name)),
        "unknown workload in {wanted:?}"
    );
    measured(|w| {
        if let Some(binary) = std::env::var_os("GRACESTOP_BENCH_BINARY") {
            // A copy onto the hard link would overwrite the binary that cargo has built.
            std::fs::remove_file(w.path("bin/gracestop")).unwrap();
            std::fs::copy(binary, w.path("bin/gracestop")).expect("the binary to be timed");
        }
        for (name, workload) in WORKLOADS {
            if !wanted.is_empty() && !wanted.iter().any(|wanted| wanted == name) {
                continue;
            }
            workload(w);
            for name in ["shop", "helper"] {
                running(name)
                    .into_iter()
                    .for_each(|pid| kill(pid, libc::SIGKILL));
                until("the crowd to go", || running(name).is_empty().then_some(()));
            }
        }
    });
}

/// The milliseconds from a command's start to its exit, and its stdout.
fn time(w: &World, line: &str) -> (f64, String) {
    // Looking the program up here keeps the search of PATH out of both sides' times.
    let (program, args) = line.split_once(' ').unwrap();
    let lookup = w
        .command(&format!("sh -c 'command -v {program}'"))
        .output()
        .unwrap();
    let path = String::from_utf8(lookup.stdout).unwrap();
    let mut command = w.command(&format!("{} {args}", path.trim()));
    // The peers are quickest without a locale.
    command.env("LC_ALL", "C");
    let began = Instant::now();
    let Output { status, stdout, .. } = command.stderr(Stdio::null()).output().unwrap();
    let elapsed = began.elapsed().as_secs_f64() * 1000.0;
    assert!(status.success(), "{line}: {status}");
    (elapsed, String::from_utf8(stdout).unwrap())
}

/// As `time`, for a command that must print this PID.
fn time_finding(w: &World, line: &str, pid: i32) -> f64 {
    let (elapsed, out) = time(w, line);
    assert!(
        out.split_whitespace().any(|word| word == pid.to_string()),
        "{line} printed {out}"
    );
    elapsed
}

/// As `time`, for a command that must leave no `shop` running.
fn time_stopping(w: &World, line: &str) -> f64 {
    assert!(!running("shop").is_empty());
    let elapsed = time(w, line).0;
    assert!(running("shop").is_empty(), "{line} left something running");
    elapsed
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn verdict(work: &str, value: f64, target: f64, unit: &str, detail: &str) {
    let word = if value <= target { "met" } else { "MISSED" };
    println!("{work:<46} {value:>6.2}{unit:<3} target {target:<4} {word:<6} {detail}");
}

/// Runs the two in turn, and prints the median of the paired ratios. Returns the pairs of times.
fn compare(
    work: &str,
    target: f64,
    pairs: usize,
    ours: impl Fn() -> f64,
    theirs: impl Fn() -> f64,
) -> Vec<(f64, f64)> {
    let pair = |round: usize| {
        if round % 2 == 0 {
            let theirs = theirs();
            (ours(), theirs)
        } else {
            (ours(), theirs())
        }
    };
    // The first pair only warms the caches.
    let times = Vec::from_iter((0..=pairs).map(pair).skip(1));
    let detail = format!(
        "{:.2} ms against {:.2} ms",
        median(times.iter().map(|pair| pair.0)),
        median(times.iter().map(|pair| pair.1))
    );
    verdict(
        work,
        median(times.iter().map(|(ours, theirs)| ours / theirs)),
        target,
        "",
        &detail,
    );
    times
}

/// In MB.
fn peak_memory(w: &World, line: &str, code: i32) -> f64 {
    w.run(&format!("time -q -o usage -f %M {line}")).exits(code);
    w.read("usage").trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// Starts a process that PID 1 reaps, since the peers take a zombie for a live process.
fn orphan(w: &World, line: &str) -> i32 {
    w.start(&format!("setsid -f {line}"))
}

/// Starts `count` unrelated copies of `shop`.
fn targets(w: &World, count: usize) {
    let parent = orphan(w, &format!("./shop crowd={count}"));
    kill(parent, libc::SIGKILL);
    until("their parent to go", || {
        state(parent).is_none().then_some(())
    });
}

fn find(w: &World) {
    orphan(w, "./helper crowd=5000");
    let pid = orphan(w, "./shop");
    let ours = || time_finding(w, "gracestop list shop", pid);
    compare(
        "list PATTERN among 5,000 / pgrep -f",
        0.15,
        21,
        ours,
        || time_finding(w, "pgrep -f shop", pid),
    );
}

fn one(w: &World) {
    // It has no handler. The peer sleeps unless its target is gone by its first check.
    let stop = |line: &str| {
        targets(w, 1);
        time_stopping(w, &format!("{line} {}", running("shop")[0]))
    };
    let theirs = || stop("start-stop-daemon -K -R 5 --pid");
    compare(
        "stop --pid / start-stop-daemon -K -R",
        0.25,
        51,
        || stop("gracestop stop --pid"),
        theirs,
    );
}

fn many(w: &World) {
    let ours = || {
        targets(w, 1000);
        time_stopping(w, "gracestop stop shop")
    };
    let theirs = || {
        targets(w, 1000);
        let elapsed = time(w, "sh -fc 'kill $(pgrep -f [s]hop); pidwait -f [s]hop; :'").0;
        // pidwait can return before the last exit. The rest of the time is not held against it.
        until("the peer's targets to go", || {
            running("shop").is_empty().then_some(())
        });
        elapsed
    };
    compare(
        "stop 1,000 / pgrep, kill and pidwait",
        0.9,
        15,
        ours,
        theirs,
    );
}

fn exe(w: &World) {
    // The peer goes by inode, and `shop` is a hard link to this very program.
    w.sh("cp shop copy && mv copy shop").exits(0);
    let stop = |line: &str| {
        targets(w, 1000);
        time_stopping(w, &format!("{line} {}", w.path("shop").display()))
    };
    compare(
        "stop 1,000 --exe / start-stop-daemon --exec",
        1.5,
        15,
        || stop("gracestop stop --exe"),
        || stop("start-stop-daemon -K -R 5 --exec"),
    );
}

/// The best case of the peers is targets that cost nothing to take apart, and that their parent
/// reaps at once. `start-stop-daemon` sleeps for 20 ms unless they are all gone by its first check.
fn tiny(w: &World) {
    let source = format!("{PROJECT}/tests/bench/speck.c");
    w.run(&format!("cc -static -Os -o parent {source}"))
        .exits(0);
    w.run("cp parent speck").exits(0);
    let stop = |line: &str| {
        let parent = w.spawn("./parent 1000");
        parent.wait_until_it_says("started");
        assert_eq!(running("speck").len(), 1000);
        let elapsed = time(w, line).0;
        let may_return_early = line.contains("pidwait");
        assert!(may_return_early || running("speck").is_empty(), "{line}");
        parent.finish().exits(0);
        elapsed
    };
    compare(
        "stop 1,000 tiny / pgrep, kill and pidwait",
        0.9,
        31,
        || stop("gracestop stop speck"),
        || stop("sh -fc 'kill $(pgrep -f [s]peck); pidwait -f [s]peck; :'"),
    );
    let exe = w.path("speck").display().to_string();
    let times = compare(
        "stop 1,000 tiny --exe / start-stop-daemon",
        1.5,
        31,
        || stop(&format!("gracestop stop --exe {exe}")),
        || stop(&format!("start-stop-daemon -K -R 5 --exec {exe}")),
    );

    // Whether the peer sleeps is a matter of luck, so only its quickest run shows its best case.
    let ours = times.iter().map(|pair| pair.0).fold(f64::MAX, f64::min);
    let theirs = times.iter().map(|pair| pair.1).fold(f64::MAX, f64::min);
    let detail = format!("{ours:.2} ms against {theirs:.2} ms");
    verdict(
        "  the quickest run of each",
        ours / theirs,
        1.5,
        "",
        &detail,
    );
}

/// `fuser` compares each descriptor with every socket on the port, so few sockets are its best case.
/// The listener is its holder's last descriptor, which is the worst case for gracestop.
fn port(w: &World) {
    orphan(w, "./helper crowd=1000");
    let limit = "prlimit --nofile=16000";
    orphan(w, &format!("{limit} ./helper listen=127.0.0.1:8082 accept"));
    let sockets = "connect=127.0.0.1:8082 connections=15000 then_listen=127.0.0.1:8083";
    let pid = orphan(w, &format!("{limit} ./shop {sockets}"));
    compare(
        "list --port, 15,000 on another port / fuser",
        0.45,
        11,
        || time_finding(w, "gracestop list --port 8083", pid),
        || time_finding(w, "fuser -4 -n tcp 8083", pid),
    );
}

/// One process has all the descriptors, so gracestop cannot share them out among its threads.
fn both_ends(w: &World) {
    orphan(w, "./helper crowd=1000");
    let connections = "listen=127.0.0.1:8084 accept connect=127.0.0.1:8084 connections=7500";
    let line = format!("prlimit --nofile=16000 ./shop {connections} then_listen=127.0.0.1:8085");
    let pid = orphan(w, &line);
    until("every connection to be accepted", || {
        (count_of(pid, "fd") > 15_000).then_some(())
    });
    compare(
        "list --port, both ends of 7,500 / fuser",
        0.45,
        21,
        || time_finding(w, "gracestop list --port 8085", pid),
        || time_finding(w, "fuser -4 -n tcp 8085", pid),
    );
}

/// It has a port of its own, since the server of `port` takes a while to close its sockets.
fn explain(w: &World) {
    let limit = "prlimit --nofile=16000";
    let pid = orphan(w, &format!("{limit} ./shop listen=127.0.0.1:8081 accept"));
    orphan(
        w,
        &format!("{limit} ./helper connect=127.0.0.1:8081 connections=7500"),
    );
    let time_showing = |line: &str, text: &str| {
        let (elapsed, out) = time(w, line);
        assert!(out.contains(text), "{line} did not show {text}");
        elapsed
    };
    compare(
        "list --explain, 7,500 connections / ss -tnpi",
        0.5,
        21,
        || {
            time_showing(
                "gracestop list --port 8081 --explain",
                "7500 open connections",
            )
        },
        || time_showing("ss -tnpi sport = :8081", &format!("pid={pid},")),
    );
}

fn run(w: &World) {
    let wrap = |wrapper: &str| time(w, &format!("{wrapper} /bin/true")).0;
    compare(
        "run -- true / timeout 10 true",
        2.0,
        501,
        || wrap("gracestop run --"),
        || wrap("timeout 10"),
    );
}

fn crowded(w: &World) {
    orphan(w, "./helper crowd=10000");
    orphan(w, "./shop stubborn");
    let memory = peak_memory(w, "gracestop stop shop -t 2s", 4);
    verdict("peak memory of a stop among 10,000", memory, 6.0, " MB", "");
}

fn huge(w: &World) {
    // One argument has 128 KiB at most.
    let arguments = vec!["x".repeat(120_000); 15];
    let parent = w.start_command(w.command("setsid -f ./shop crowd=100").args(arguments));
    kill(parent, libc::SIGKILL);
    until("their parent to go", || {
        state(parent).is_none().then_some(())
    });
    let memory = peak_memory(w, "gracestop stop shop", 0);
    verdict(
        "peak memory, 100 targets of 1.8 MB each",
        memory,
        20.0,
        " MB",
        "",
    );
}

/// The busy loops are strangers, and so still compete while the targets die. Then they are workers.
fn starved(w: &World) {
    const RUNS: usize = 20;
    let loops = 16 * std::thread::available_parallelism().unwrap().get();
    for (whose, strangers, workers) in [("strangers", loops, 0), ("workers", 0, loops)] {
        // They all share a session, since the kernel may share out the CPU by session.
        w.start(&format!("./helper spinners={strangers}"));
        let mut times = Vec::new();
        let mut most_threads = 0;
        for _ in 0..RUNS {
            w.start(&format!("./shop stubborn idlers=299 spinners={workers}"));
            let began = Instant::now();
            let stop = w.spawn("gracestop stop shop -t 0.5");
            until("the stop", || {
                most_threads = most_threads.max(count_of(stop.pid(), "task"));
                (!alive(stop.pid())).then_some(())
            });
            times.push(began.elapsed().as_secs_f64());
            stop.finish().exits(4);
            assert!(running("shop").is_empty());
        }
        let in_time = times.iter().filter(|&&time| time <= 3.0).count();
        let slowest = times.iter().copied().fold(0.0, f64::max);
        let middle = median(times.into_iter());
        let detail = format!(
            "{in_time} of {RUNS} in time, median {middle:.2} s, {most_threads} threads at most"
        );
        verdict(
            &format!("starved, busy {whose}: slowest stop -t 0.5"),
            slowest,
            3.0,
            " s",
            &detail,
        );
        running("helper")
            .into_iter()
            .for_each(|pid| kill(pid, libc::SIGKILL));
    }
}
