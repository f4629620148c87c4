//! gracestop against its peers. This is a benchmark and no test: it prints figures, and fails only
//! when a run did not do its work. docs/performance.md has the method.
#![allow(clippy::print_stdout)]

#[path = "../harness/mod.rs"]
mod harness;

mod races;
mod restarts;

use harness::*;
use std::{
    process::{Output, Stdio},
    time::Instant,
};

type Workload = (&'static str, fn(&World));

const WORKLOADS: [Workload; 12] = [
    ("find", find),
    ("one", one),
    ("many", many),
    ("exe", exe),
    ("port", port),
    ("explain", explain),
    ("run", run),
    ("restart", restarts::all),
    ("crowded", crowded),
    ("starved", starved),
    ("growth", growth),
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

/// Runs the two in turn, and prints the median of the paired ratios.
fn compare(
    work: &str,
    target: f64,
    pairs: usize,
    ours: impl Fn() -> f64,
    theirs: impl Fn() -> f64,
) {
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
}

/// Peak memory in MB, and CPU seconds.
fn usage(w: &World, line: &str, code: i32) -> (f64, f64) {
    w.run(&format!("time -q -o usage -f '%M %U %S' {line}"))
        .exits(code);
    let figures = Vec::from_iter(
        w.read("usage")
            .split_whitespace()
            .map(|figure| figure.parse::<f64>().unwrap()),
    );
    (figures[0] * 1024.0 / 1e6, figures[1] + figures[2])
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
    let stop = |line: &str| time_stopping(w, &format!("{line} {}", orphan(w, "./shop")));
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
        1.0,
        15,
        || stop("gracestop stop --exe"),
        || stop("start-stop-daemon -K -R 5 --exec"),
    );
}

fn port(w: &World) {
    orphan(w, "./helper crowd=1000");
    let pid = orphan(
        w,
        "prlimit --nofile=16000 ./shop listen=127.0.0.1:8080 accept",
    );
    orphan(
        w,
        "prlimit --nofile=16000 ./helper connect=127.0.0.1:8080 connections=15000",
    );
    let ours = || time_finding(w, "gracestop list --port 8080", pid);
    compare(
        "list --port, 15,000 connections / fuser",
        0.45,
        11,
        ours,
        || time_finding(w, "fuser -n tcp 8080", pid),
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
        || time_showing("ss -tnpi", &format!("pid={pid},")),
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
    verdict(
        "peak memory of run -- true",
        usage(w, "gracestop run -- true", 0).0,
        5.0,
        " MB",
        "",
    );
}

fn crowded(w: &World) {
    let latency = |selector: &str| {
        median((0..11).map(|_| {
            let pid = orphan(w, "./shop stubborn");
            let asked = w.got("shop").len();
            let selector = selector.replace("PID", &pid.to_string());
            let line = format!("gracestop stop -q -t forever {selector}");
            let mut stop = w.command(&line).spawn().unwrap();
            until("TERM", || (w.got("shop").len() > asked).then_some(()));
            let began = Instant::now();
            kill(pid, libc::SIGKILL);
            assert!(stop.wait().unwrap().success());
            began.elapsed().as_secs_f64() * 1000.0
        }))
    };
    verdict(
        "last exit to return, PATTERN, quiet host",
        latency("shop"),
        10.0,
        " ms",
        "",
    );
    orphan(w, "./helper crowd=10000");
    verdict(
        "last exit to return, --pid, among 10,000",
        latency("--pid PID"),
        10.0,
        " ms",
        "",
    );
    verdict(
        "last exit to return, PATTERN, among 10,000",
        latency("shop"),
        10.0,
        " ms",
        "",
    );
    orphan(w, "./shop stubborn");
    verdict(
        "peak memory of list PATTERN among 10,000",
        usage(w, "gracestop list shop", 0).0,
        6.0,
        " MB",
        "",
    );
    let (memory, cpu) = usage(w, "gracestop stop shop -t 30s", 4);
    verdict(
        "peak memory of stop PATTERN among 10,000",
        memory,
        6.0,
        " MB",
        "",
    );
    verdict(
        "CPU of a 30 s stop among 10,000",
        cpu / 30.0 * 100.0,
        1.0,
        " %",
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

fn growth(w: &World) {
    let measure = |what: &str, size: usize, line: &str, prepare: &dyn Fn()| {
        let once = |_| {
            prepare();
            if line.contains("stop shop") {
                time_stopping(w, line)
            } else {
                time(w, line).0
            }
        };
        let elapsed = median((0..3).map(once));
        prepare();
        let each = elapsed * 1000.0 / size as f64;
        println!(
            "{what:<24} {size:>6} {elapsed:>8.1} ms {each:>7.1} us each {:>6.1} MB",
            usage(w, line, 0).0
        );
    };
    for size in [1000, 3000, 10_000] {
        measure("stop, targets", size, "gracestop stop shop", &|| {
            targets(w, size)
        });
    }
    for size in [250, 500, 1000] {
        measure("stop, chain depth", size, "gracestop stop shop", &|| {
            _ = orphan(w, &format!("./shop chain={}", size - 1))
        });
    }
    orphan(w, "./shop");
    for (size, more) in [(1000, 1000), (3000, 2000), (10_000, 7000)] {
        orphan(w, &format!("./helper crowd={more}"));
        measure("list, other processes", size, "gracestop list shop", &|| ());
    }
}
