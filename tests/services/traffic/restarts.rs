//! Restarts under a steady stream of new connections, beside a plain stop and start. The checks of
//! each restart connect to the new release, so these also show that no server minds that.

use crate::{
    harness::*,
    recipe::*,
    recipes::{
        databases::Postgres,
        nginx,
        python::{self, python_path},
    },
};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process_group, setrlimit};
use std::{
    fs,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    sync::{
        Arc, Mutex,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

/// 50 new connections a second, whether or not the earlier ones have been answered.
const PACE: Duration = Duration::from_millis(20);
pub const REQUESTS_OF_CONTROL: usize = 200;

/// The README promises the larger number.
pub fn requests_wanted() -> usize {
    if is_long_run() { 1000 } else { 200 }
}

/// In the order in which they were sent.
#[derive(Clone, Default)]
struct Requests(Arc<Mutex<Vec<Option<Answer>>>>);

/// Whether it was a success, and how long it took.
type Answer = (bool, Duration);

impl Requests {
    fn send_one(&self) {
        let mut all = self.0.lock().unwrap();
        let number = all.len();
        all.push(None);
        let requests = self.clone();
        thread::spawn(move || {
            let began = Instant::now();
            let is_done = http::send(8080, "/work?ms=200", "").is_ok_and(http::is_done);
            requests.0.lock().unwrap()[number] = Some((is_done, began.elapsed()));
        });
    }

    fn sent(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    fn wait_for_first(&self, count: usize) {
        until(&format!("{count} requests to end"), || {
            let all = self.0.lock().unwrap();
            all.get(..count)?.iter().all(Option::is_some).then_some(())
        });
    }
}

pub struct Tally {
    pub loss: Loss,
    restarts: usize,
    worst: Duration,
}

impl Tally {
    pub fn cells(&self) -> String {
        format!(
            "{} | {} | {:.1} s",
            self.restarts,
            self.loss,
            self.worst.as_secs_f64()
        )
    }
}

/// Restarts again and again, until this many requests have been sent.
pub fn under_load(count: usize, mut restart: impl FnMut()) -> Tally {
    // Each client that waits has a descriptor.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();
    let requests = Requests::default();
    let (running, ended) = mpsc::channel::<()>();
    let clients = requests.clone();
    let sender = thread::spawn(move || {
        let mut next = Instant::now();
        let pause_until = |time: Instant| time.saturating_duration_since(Instant::now());
        while ended.recv_timeout(pause_until(next)) == Err(RecvTimeoutError::Timeout) {
            clients.send_one();
            next += PACE;
        }
    });
    let mut restarts = 0;
    while restarts == 0 || requests.sent() < count {
        // No client is left from the last restart, and some are at work.
        requests.wait_for_first(requests.sent() + 10);
        restart();
        restarts += 1;
    }
    drop(running);
    sender.join().unwrap();
    requests.wait_for_first(requests.sent());
    let all = requests.0.lock().unwrap().clone();
    let all = || all.iter().flatten();
    Tally {
        loss: Loss::among(all().map(|&(is_done, _)| is_done)),
        restarts,
        worst: all().map(|&(_, time)| time).max().unwrap(),
    }
}

/// The clients go to port 8080, and the server listens on `port`.
fn prove(w: &World, name: &str, port: u16, command: &str) {
    let restart = || {
        let options = "--drain 30s --hold-connections --require-graceful --min-uptime 0";
        let json = w.restart(&format!("--port {port} {options} -- {command}"), 0);
        assert_eq!(json["warnings"].as_array().unwrap().len(), 0, "{json:?}");
    };
    restart();
    assert!(http::is_done(http::send(8080, "/work?ms=0", "").unwrap()));
    let ours = under_load(requests_wanted(), restart);
    let control = under_load(REQUESTS_OF_CONTROL, || {
        w.json(&format!("stop --port {port}"), 0);
        w.spawn(command);
        http::wait_for_port(port);
    });

    print(&format!(
        "| {name} | {} | {} |\n",
        ours.cells(),
        control.cells()
    ));
    assert_eq!(ours.loss.lost, 0, "a restart failed a request");
    assert!(
        control.loss.lost > 0,
        "the control lost nothing, so the scenario proves nothing"
    );
}

fn spring(w: &World, name: &str, port: u16, shutdown: &str) {
    let settings = format!("--server.port={port} --server.shutdown={shutdown}");
    let command = format!("{JAVA} -jar {} {settings}", jar("web"));
    prove(w, &format!("{name}, `{shutdown}`"), port, &command);
}

#[test]
fn spring_graceful() {
    sandboxed(&[], |w| spring(w, "Spring Boot", 8080, "graceful"));
}

#[test]
fn spring_immediate() {
    sandboxed(&[], |w| spring(w, "Spring Boot", 8080, "immediate"));
}

#[test]
fn node() {
    sandboxed(&[], |w| {
        prove(
            w,
            "Node",
            8080,
            &format!("node {PLAIN}/server.js 8080 abrupt"),
        )
    });
}

#[test]
fn python() {
    sandboxed(&[], |w| {
        prove(
            w,
            "Python",
            8080,
            &format!("python3 {PLAIN}/server.py abrupt"),
        )
    });
}

#[test]
fn go() {
    sandboxed(&[], |w| {
        prove(w, "Go", 8080, &format!("{GO_SERVER} abrupt"));
    });
}

/// Runs a script as if its SSH connection dropped at every moment: nobody reads its output, and its
/// process group gets one HUP after another. They begin once its first command has run.
fn with_hang_ups(script: &mut Command) -> Option<i32> {
    let script = script
        .process_group(0)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = script.spawn().unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    let pid = child.id() as i32;
    let is_ignored = || u64::from_str_radix(&status_of(pid, "SigIgn:"), 16).unwrap() & 1 == 1;
    until("its trap", || is_ignored().then_some(()));
    let group = Pid::from_raw(pid).unwrap();
    loop {
        if let Some(status) = child.try_wait().unwrap() {
            return status.code();
        }
        kill_process_group(group, Signal::HUP).unwrap();
        thread::sleep(Duration::from_millis(1));
    }
}

/// For a server that needs no figures of its own: three restarts under load.
fn restart_thrice(w: &World, command: &str) {
    let restart = || {
        let options =
            "--port 8080 --drain 30s --hold-connections --require-graceful --min-uptime 0";
        let json = w.restart(&format!("{options} -- {command}"), 0);
        assert_eq!(json.warnings(), [""; 0], "{json:?}");
    };
    restart();
    for _ in 0..3 {
        assert_eq!(under_load(0, restart).loss.lost, 0);
    }
}

/// It sets TCP_DEFER_ACCEPT, and becomes a daemon.
#[test]
fn apache() {
    sandboxed(&[Root], |w| {
        w.write("work", "done");
        restart_thrice(w, &crate::recipes::init::apache(w, ""));
        assert_eq!(w.read("shop.log").matches(":error]").count(), 0);
    });
}

#[test]
fn nginx() {
    sandboxed(&[Root], |w| {
        nginx::install(
            w,
            "",
            "server { listen 127.0.0.1:8080 deferred; return 200 done; }",
        );
        restart_thrice(w, "nginx -g 'daemon off;'");
    });
}

#[test]
fn gunicorn() {
    sandboxed(&[], |w| {
        restart_thrice(
            w,
            &format!(
                "{}gunicorn -w 2 --threads 20 -b 127.0.0.1:8080 wsgi:app",
                python_path()
            ),
        );
    });
}

#[test]
fn uvicorn_redis_postgresql_and_etcd_accept_the_check() {
    sandboxed(&[Root], |w| {
        let postgres = Postgres::create(w);
        let servers = [
            (
                8000,
                format!(
                    "{}uvicorn --workers 2 --lifespan off asgi:app",
                    python::python()
                ),
            ),
            (6379, "redis-server --bind 127.0.0.1".into()),
            (5432, postgres.tool("postgres -k ''")),
            (2379, "etcd".into()),
        ];
        for (port, command) in servers {
            for _ in 0..2 {
                let json = w.restart(
                    &format!("--port {port} --as root --min-uptime 0.2 -- {command}"),
                    0,
                );
                assert!(!json.concerns().contains(&"requests_cut"), "{json:?}");
            }
            w.json(&format!("stop --port {port}"), 0);
        }
    });
}

#[test]
fn a_deploy_that_overlaps() {
    sandboxed(&[], |w| {
        let home = w.path("home").display().to_string();
        let recipe = Recipe::titled("A deploy with no manager").with("/opt/shop", &home);
        let recipe = recipe.with("--hold-connections", "--overlap");
        w.script("deploy", recipe.block("sh"));
        let jar = jar("web");
        w.sh(&format!(
            "mkdir -p home/releases && cd home/releases && mkdir 1 2 broken && cp {jar} 1 && cp {jar} 2 &&
             jar cfe broken/shop.jar NoMain ../../deploy"
        ))
        .exits(0);
        let options = JAVA.strip_prefix("java ").unwrap();
        let deploy = |release: &str| {
            w.run(&format!(
                "env 'JAVA_TOOL_OPTIONS={options}' ./deploy {release}"
            ))
        };

        deploy("1").exits(0);
        let tally = under_load(0, || {
            deploy("2").exits(0);
            let good = running("java");
            deploy("broken").exits(10).says("still serves");
            assert_eq!(running("java"), good);
        });
        assert_eq!(tally.loss.lost, 0);
        assert_eq!(
            w.path("home/current").canonicalize().unwrap(),
            w.path("home/releases/2")
        );
    });
}

#[test]
fn a_whole_deploy() {
    sandboxed(&[Root], |w| {
        let home = w.path("home").display().to_string();
        let recipe = Recipe::titled("A deploy with no manager").with("/opt/shop", &home);
        assert!(recipe.block("sh").lines().count() <= 10);
        w.script("deploy", recipe.block("sh"));
        let whole = fs::read(jar("web")).unwrap();
        w.write("home/releases/1/shop.jar", &whole);
        w.write("home/releases/2/shop.jar", &whole);
        w.write("home/releases/half/shop.jar", &whole[..whole.len() / 2]);
        w.sh("mkdir home/releases/broken && jar cfe home/releases/broken/shop.jar NoMain deploy")
            .exits(0);
        let options = JAVA.strip_prefix("java ").unwrap();
        let deploy = |release: &str| {
            w.run(&format!(
                "env 'JAVA_TOOL_OPTIONS={options} -XX:-UsePerfData' ./deploy {release}"
            ))
        };
        // Returns the PID of the one that runs.
        let assert_current = |release: &str| {
            assert_eq!(
                w.path("home/current").canonicalize().unwrap(),
                w.path(format!("home/releases/{release}"))
            );
            let [pid] = running("java")[..] else {
                panic!("not one JVM")
            };
            assert!(
                fs::read_link(format!("/proc/{pid}/cwd"))
                    .unwrap()
                    .ends_with(release)
            );
            assert!(http::is_done(http::send(8080, "/work?ms=0", "").unwrap()));
            pid
        };

        deploy("1").exits(0);
        assert_current("1");
        let tally = under_load(0, || drop(deploy("2").exits(0)));
        assert_eq!((tally.restarts, tally.loss.lost), (1, 0));
        let good = assert_current("2");

        for release in ["missing", "half"] {
            deploy(release).exits(1).says("nothing was stopped");
            assert_eq!(assert_current("2"), good);
        }
        let tally = under_load(0, || {
            drop(deploy("broken").exits(10).says("main class NoMain"))
        });
        assert_eq!(tally.loss.lost, 0);
        assert_ne!(assert_current("2"), good);

        for (release, code) in [("1", 0), ("broken", 10)] {
            let before = running("java");
            let mut script = w.command(&format!(
                "env 'JAVA_TOOL_OPTIONS={options} -XX:-UsePerfData' ./deploy {release}"
            ));
            assert_eq!(with_hang_ups(&mut script), Some(code));
            assert_ne!([assert_current("1")], before[..]);
        }
    });
}
