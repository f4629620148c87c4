//! gracestop's count of cut requests, against what the clients counted.

use crate::{
    harness::{http::Client, *},
    recipe::*,
    recipes::nginx,
};
use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

const ADDRESS: &str = "127.0.0.1:8080";
const SLOW_REQUESTS: usize = 8;
const STEADY_CLIENTS: usize = 16;

/// A server, and a way to stop it.
struct Server<'a> {
    name: String,
    /// Returns the PID, once it serves.
    start: Box<dyn Fn() -> i32 + 'a>,
    options: &'static str,
    is_graceful: bool,
    /// How many times it is stopped under steady load.
    trials: usize,
}

impl<'a> Server<'a> {
    fn new(name: &str, mode: &str, start: impl Fn() -> i32 + 'a) -> Server<'a> {
        let is_graceful = mode == "graceful";
        Server {
            name: format!("{name}, {mode}"),
            start: Box::new(start),
            options: "",
            is_graceful,
            trials: if is_graceful { 20 } else { 10 },
        }
    }

    fn stop(&self, w: &World, pid: i32) -> Json {
        w.json(&format!("stop --pid {pid} {}", self.options), 0)
    }
}

fn spring<'a>(w: &'a World, mode: &str, settings: &str, trials: usize) -> Server<'a> {
    let line = format!("{JAVA} -jar {} {settings}", jar("web"));
    Server {
        trials,
        ..Server::new("Spring Boot", mode, move || start(w, &line).pid())
    }
}

fn gunicorn<'a>(w: &'a World, mode: &str, seconds: u32) -> Server<'a> {
    let line = format!(
        "env PYTHONDONTWRITEBYTECODE=1 gunicorn --threads 32 --keep-alive 60 -b {ADDRESS} \
         --graceful-timeout {seconds} --pythonpath {PROJECT}/tests/services/python wsgi:app"
    );
    Server::new("gunicorn", mode, move || start(w, &line).pid())
}

fn all_servers(w: &World) -> Vec<Server<'_>> {
    let phase = "--server.shutdown=graceful --spring.lifecycle.timeout-per-shutdown-phase=20ms";
    let mut servers = vec![
        spring(w, "immediate", "--server.shutdown=immediate", 4),
        spring(w, "a short phase", phase, 4),
        spring(w, "graceful", "--server.shutdown=graceful", 10),
        gunicorn(w, "a short time-out", 0),
        gunicorn(w, "graceful", 30),
    ];

    for (name, line) in [
        ("Node", format!("node {PLAIN}/server.js 8080")),
        ("Python", format!("python3 {PLAIN}/server.py")),
        ("Go", GO_SERVER.into()),
    ] {
        for mode in ["plain", "graceful"] {
            let line = format!("{line} {mode}");
            servers.push(Server::new(name, mode, move || start(w, &line).pid()));
        }
    }

    start(w, &format!("node {PLAIN}/server.js 8081"));
    let site = format!(
        "server {{ listen {ADDRESS}; location / {{ proxy_pass http://127.0.0.1:8081; }} }}"
    );
    nginx::install(w, "", &site);
    for (mode, options) in [("TERM", ""), ("graceful", "-s QUIT")] {
        servers.push(Server {
            options,
            ..Server::new("nginx", mode, || nginx::start_nginx(w))
        });
    }
    servers
}

/// A connection that has had this many answers, each followed at once by the next request.
fn used(answers: usize) -> Client {
    let mut client = Client::connect(ADDRESS).unwrap();
    for _ in 0..answers {
        assert!(client.send("/work?ms=0") && client.is_answered());
    }
    client
}

/// The kernel's delayed acknowledgements are no event that a test could wait for.
fn let_connections_age() {
    thread::sleep(Duration::from_millis(200));
}

#[test]
fn slow_requests_beside_idle_connections() {
    sandboxed(&[Root], |w| {
        for server in all_servers(w) {
            let pid = (server.start)();
            let mut idle = Vec::from_iter((0..8).map(|index| used(1 + index % 4)));
            let_connections_age();
            for client in &mut idle[4..] {
                assert!(client.send("/work?ms=0") && client.is_answered());
            }
            let ms = if server.is_graceful { 3000 } else { 60_000 };
            let slow = Vec::from_iter((0..SLOW_REQUESTS).map(|index| {
                let mut client = used(index % 4);
                assert!(client.send(&format!("/work?ms={ms}")));
                thread::spawn(move || client.is_answered())
            }));
            let_connections_age();

            let json = server.stop(w, pid);
            let lost = Loss::among(slow.into_iter().map(|client| client.join().unwrap())).lost;
            let (in_flight, cut) = json.requests();
            print(&format!(
                "| {} | {in_flight} | {cut} | {lost} |\n",
                server.name
            ));
            assert_eq!(lost, if server.is_graceful { 0 } else { SLOW_REQUESTS });
            assert_eq!((in_flight, cut), (SLOW_REQUESTS, lost), "{}", server.name);
            assert_eq!(json.concerns().contains(&"requests_cut"), lost > 0);
        }
    });
}

/// Sends requests of 20 to 200 ms, one after another, until one fails. Every other client keeps its
/// connection. Returns how long the last has waited in vain, unless it was refused.
fn steady_client(number: usize, answers: &AtomicUsize) -> Option<Duration> {
    let mut kept: Option<Client> = None;
    for round in number * 11.. {
        let began = Instant::now();
        let mut client = kept.take().or_else(|| Client::connect(ADDRESS).ok())?;
        if !client.send(&format!("/work?ms={}", 20 + round * 67 % 181)) {
            return None;
        }
        if !client.is_answered() {
            return Some(began.elapsed());
        }
        answers.fetch_add(1, Ordering::Relaxed);
        if number % 2 == 0 && !client.is_closing {
            kept = Some(client);
        }
    }
    unreachable!()
}

struct Trial {
    lost: usize,
    found: usize,
    /// A request has waited for longer than it takes to cross a close. On a busy machine even a
    /// graceful server drops such a one, and an alarm is then right.
    has_lost_work: bool,
}

fn stop_under_load(w: &World, server: &Server, trial: usize) -> Trial {
    let pid = (server.start)();
    let answers = AtomicUsize::new(0);
    thread::scope(|scope| {
        let answers = &answers;
        let clients = (0..STEADY_CLIENTS).map(|n| scope.spawn(move || steady_client(n, answers)));
        let clients = Vec::from_iter(clients);
        until("steady load", || {
            (answers.load(Ordering::Relaxed) > 50 + trial).then_some(())
        });
        let found = server.stop(w, pid)["requests"]["cut"].as_u64();
        let waits = Vec::from_iter(
            clients
                .into_iter()
                .flat_map(|client| client.join().unwrap()),
        );
        Trial {
            lost: waits.len(),
            found: found.unwrap_or(0) as usize,
            has_lost_work: waits.iter().any(|wait| wait.as_millis() >= 40),
        }
    })
}

#[test]
fn steady_load() {
    sandboxed(&[Root], |w| {
        let mut graceful_stops = 0;
        let mut graceful_alarms = 0;
        let mut false_alarms = 0;
        let mut all_lost = 0;
        let mut all_found = 0;
        for server in all_servers(w) {
            let stops = (0..server.trials).map(|trial| stop_under_load(w, &server, trial));
            let stops = Vec::from_iter(stops);
            let sum = |of: fn(usize, usize) -> usize| -> usize {
                stops.iter().map(|stop| of(stop.lost, stop.found)).sum()
            };
            let lost = sum(|lost, _| lost);
            let found = sum(usize::min);
            let excess = sum(|lost, found| found.saturating_sub(lost));
            let alarms = sum(|_, found| usize::from(found > 0));
            print(&format!(
                "| {} | {} | {lost} | {found} | {excess} | {alarms} |\n",
                server.name, server.trials
            ));
            assert_eq!(excess, 0, "a count for {} was too high", server.name);
            if server.is_graceful {
                graceful_stops += server.trials;
                graceful_alarms += alarms;
                let is_false = |stop: &&Trial| stop.found > 0 && !stop.has_lost_work;
                false_alarms += stops.iter().filter(is_false).count();
            } else {
                assert_eq!(
                    alarms, server.trials,
                    "{} cuts requests each time",
                    server.name
                );
                all_lost += lost;
                all_found += found;
            }
        }
        print(&format!(
            "found {all_found} of {all_lost}; {graceful_alarms} alarms in {graceful_stops} graceful stops, {false_alarms} of them false\n"
        ));
        // The README and docs/internals.md give these two bounds.
        assert!(all_found * 100 >= all_lost * 90);
        assert!(false_alarms * 50 <= graceful_stops);
    });
}

/// The table of blind spots in docs/internals.md.
#[test]
fn other_protocols() {
    sandboxed(&[], |w| {
        w.run(
            "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem \
             -subj /CN=localhost -days 1",
        )
        .exits(0);
        // A protocol, what each client asks for, and how many requests gracestop then finds.
        let cases = [
            ("http", "/stream", 0),
            ("http", "/poll", 8),
            ("tls1.2", "/slow", 8),
            ("tls1.2", "/quick /slow", 8),
            ("tls1.2", "/quick", 0),
            ("tls1.3", "/slow", 0),
            ("tls1.3", "/quick /slow", 8),
            ("tls1.3", "/quick", 0),
            ("h2", "/quick /slow", 1),
            ("h2", "/slow /quick", 0),
            ("h2", "/quick", 0),
        ];
        for (protocol, paths, expected) in cases {
            let server = start(w, &format!("node {PLAIN}/protocols.js server {protocol}"));
            let clients = start(
                w,
                &format!("node {PLAIN}/protocols.js clients {protocol} {paths}"),
            );
            let waiting = if paths == "/quick" { 0 } else { 8 };
            wait_for(&server, waiting, "started");
            let_connections_age();
            let (_, cut) = w
                .json(&format!("stop --pid {}", server.pid()), 0)
                .requests();
            print(&format!("| {protocol} {paths} | {waiting} | {cut} |\n"));
            assert_eq!(cut, expected);
            clients.kill_group();
        }
    });
}
