//! POSTs on connections that a proxy or a client library keeps, which nobody dares to send twice.
//! The control is the same restart with no drain, and so with no last answers.

use crate::{
    harness::*,
    recipe::{GO_SERVER, JAVA, Loss, PLAIN, compare, is_long_run, jar},
    recipes::{nginx, python::python},
};
use std::sync::Mutex;

/// How long a scenario goes on, at least.
#[derive(Clone, Copy)]
struct Length {
    restarts: usize,
    /// Each kind of client sends so many.
    requests: usize,
}

/// The README promises this many requests.
const FULL: Length = Length {
    restarts: 5,
    requests: 5000,
};
const SHORT: Length = Length {
    restarts: 1,
    requests: 1500,
};

/// After each restart, each kind of client sends so many requests.
const REQUESTS_BETWEEN: usize = 500;
const MOST_CONTROLS: usize = 20;

const PROXIES: [(&str, u16); 3] = [("nginx", 8081), ("HAProxy", 8082), ("Caddy", 8083)];
const GO_CLIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/client");

/// Seven kinds of client at once, each with eight connections.
struct Load {
    through_proxies: [Mutex<Vec<bool>>; 3],
    libraries: Vec<(&'static str, Job)>,
}

/// What each kind of client has lost.
type Losses = Vec<(&'static str, Loss)>;

fn restart(w: &World, options: &str, command: &str) -> Done {
    w.spawn_restart(&format!(
        "--port 8080 --min-uptime 0 {options} -- {command}"
    ))
    .finish()
}

/// Under a hold, each needs a connect time-out that outlasts the start of a JVM.
fn start_proxies(w: &World) {
    let site = "server { listen 127.0.0.1:8081;
        location / { proxy_pass http://shop; proxy_http_version 1.1; proxy_set_header Connection ''; } }";
    nginx::install(
        w,
        "upstream shop { server 127.0.0.1:8080; keepalive 32; }",
        site,
    );
    nginx::start_nginx(w);
    w.write(
        "haproxy.cfg",
        "global\n maxconn 200\ndefaults\n mode http\n timeout connect 60s\n timeout client 90s\n timeout server 90s\n\
         listen shop\n bind 127.0.0.1:8082\n http-reuse always\n server shop 127.0.0.1:8080\n",
    );
    w.spawn("haproxy -db -f haproxy.cfg");
    w.write(
        "Caddyfile",
        "{\nadmin off\n}\nhttp://:8083 {\nreverse_proxy 127.0.0.1:8080 {\ntransport http {\ndial_timeout 60s\n}\n}\n}\n",
    );
    w.spawn("env XDG_DATA_HOME=. XDG_CONFIG_HOME=. caddy run --config Caddyfile");
    PROXIES
        .iter()
        .for_each(|&(_, port)| http::wait_for_port(port));
}

/// From the output of a library's client, whose last line may be half written.
fn loss_of(client: &Job) -> Loss {
    let out = client.out();
    let lines = out
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'));
    Loss::among(lines.map(|line| line.starts_with("done")))
}

impl Load {
    fn during(w: &World, action: impl FnOnce(&Load)) {
        start_proxies(w);
        let folder = format!("{PROJECT}/tests/services/clients");
        let libraries = [
            ("Go", GO_CLIENT.to_owned()),
            ("Java", format!("{JAVA} {folder}/Client.java")),
            ("urllib3", format!("{}python {folder}/client.py", python())),
            ("Node `fetch`", format!("node {folder}/client.js")),
        ];
        let load = Load {
            through_proxies: Default::default(),
            libraries: libraries.map(|(name, line)| (name, w.spawn(&line))).into(),
        };
        let through = |proxy: usize, action: Box<dyn FnOnce() + '_>| {
            let post = || {
                let is_done =
                    http::send(PROXIES[proxy].1, "/work?ms=50", "order").is_ok_and(http::is_done);
                load.through_proxies[proxy].lock().unwrap().push(is_done);
            };
            http::during(8, post, action);
        };
        through(
            0,
            Box::new(|| through(1, Box::new(|| through(2, Box::new(|| action(&load)))))),
        );
    }

    fn losses(&self) -> Losses {
        let proxies = PROXIES.iter().zip(&self.through_proxies);
        let proxies =
            proxies.map(|(&(name, _), all)| (name, Loss::among(all.lock().unwrap().clone())));
        let libraries = self
            .libraries
            .iter()
            .map(|(name, client)| (*name, loss_of(client)));
        proxies.chain(libraries).collect()
    }

    fn losses_since(&self, earlier: &Losses) -> Losses {
        let pairs = self.losses().into_iter().zip(earlier);
        pairs
            .map(|((name, now), (_, then))| {
                (
                    name,
                    Loss {
                        lost: now.lost - then.lost,
                        of: now.of - then.of,
                    },
                )
            })
            .collect()
    }

    /// Until each kind of client has had so many more results.
    fn wait_for(&self, count: usize) {
        let before = self.losses();
        until("steady load", || {
            self.losses_since(&before)
                .iter()
                .all(|(_, it)| it.of >= count)
                .then_some(())
        });
    }

    /// Repeats `restart` under steady load until `is_enough`, which is given the number of restarts.
    fn through(
        &self,
        restart: impl Fn(),
        is_enough: impl Fn(usize, &Losses) -> bool,
    ) -> (usize, Losses) {
        let before = self.losses();
        let mut restarts = 0;
        self.wait_for(200);
        while !is_enough(restarts, &self.losses_since(&before)) {
            restart();
            restarts += 1;
            self.wait_for(REQUESTS_BETWEEN);
        }
        (restarts, self.losses_since(&before))
    }
}

fn loses_nothing(w: &World, name: &str, command: &str, way: &str) {
    let length = if is_long_run() { FULL } else { SHORT };
    restart(w, "", command).exits(0);
    Load::during(w, |load| {
        let (restarts, ours) = load.through(
            || {
                let json = restart(w, &format!("{way} --require-graceful"), command)
                    .exits(0)
                    .json();
                assert_eq!(json.warnings(), [""; 0], "{json:?}");
            },
            |restarts, losses| {
                restarts >= length.restarts && losses.iter().all(|(_, it)| it.of >= length.requests)
            },
        );
        let (tries, control) = load.through(
            || drop(restart(w, &format!("{way} --drain 0"), command).exits(0)),
            |restarts, losses| {
                restarts == MOST_CONTROLS || losses.iter().all(|(_, it)| it.lost > 0)
            },
        );
        for ((client, ours), (_, control)) in ours.into_iter().zip(control) {
            compare(
                &format!("{name} | `{way}` | {client} | {restarts} and {tries} restarts"),
                ours,
                control,
            );
        }
    });
}

/// It does not wait for the requests in flight, so that the control has something to lose.
fn spring() -> String {
    format!("{JAVA} -jar {} --server.shutdown=immediate", jar("web"))
}

fn node() -> String {
    format!("node {PLAIN}/server.js 8080 abrupt")
}

#[test]
fn spring_with_overlap() {
    sandboxed(&[Root], |w| {
        loses_nothing(w, "Spring Boot", &spring(), "--overlap")
    });
}

#[test]
fn spring_with_a_hold() {
    sandboxed(&[Root], |w| {
        loses_nothing(w, "Spring Boot", &spring(), "--hold-connections")
    });
}

#[test]
fn node_with_overlap() {
    sandboxed(&[Root], |w| loses_nothing(w, "Node", &node(), "--overlap"));
}

#[test]
fn node_with_a_hold() {
    sandboxed(&[Root], |w| {
        loses_nothing(w, "Node", &node(), "--hold-connections")
    });
}

#[test]
fn go_with_overlap() {
    sandboxed(&[Root], |w| {
        loses_nothing(w, "Go", &format!("{GO_SERVER} abrupt"), "--overlap")
    });
}

#[test]
fn go_with_a_hold() {
    sandboxed(&[Root], |w| {
        loses_nothing(
            w,
            "Go",
            &format!("{GO_SERVER} abrupt"),
            "--hold-connections",
        )
    });
}

/// One restart of a server whose heads may have no `Date` and no `Connection`. Its last answers are then
/// those of HTTP/1.0, which Java's client ignores.
fn with_heads_of(w: &World, name: &str, command: &str, are_bare: bool) {
    restart(w, "", command).exits(0);
    Load::during(w, |load| {
        let restart = || {
            let json = restart(w, "--overlap --drain 10s", command).exits(0).json();
            assert_eq!(json.warnings().len(), usize::from(are_bare), "{json:?}");
            if are_bare {
                let warning = json.warning("drain_timeout");
                assert!(
                    warning.contains("with 8 connections still in use after a last answer;"),
                    "{warning}"
                );
            }
        };
        for (client, loss) in load.through(restart, |restarts, _| restarts == 1).1 {
            print(&format!("| {name} | {client} | {loss} |\n"));
            assert!(loss.lost == 0 || are_bare && client == "Java", "{client}");
        }
    });
}

#[test]
fn heads_of_puma() {
    let puma = format!("puma -t 64:64 -b tcp://127.0.0.1:8080 {PLAIN}/config.ru");
    sandboxed(&[Root], |w| with_heads_of(w, "puma", &puma, true));
}

#[test]
fn heads_of_webflux() {
    let webflux = format!("{JAVA} -jar {}", jar("webflux"));
    sandboxed(&[Root], |w| {
        with_heads_of(w, "Spring WebFlux", &webflux, true)
    });
}

#[test]
fn heads_of_vertx() {
    let vertx = format!("{JAVA} -jar {}", jar("vertx"));
    sandboxed(&[Root], |w| with_heads_of(w, "Vert.x", &vertx, true));
}

#[test]
fn heads_of_vertx_with_the_advised_header() {
    let vertx = format!("{JAVA} -jar {} keep-alive", jar("vertx"));
    sandboxed(&[Root], |w| {
        with_heads_of(w, "Vert.x, with the header", &vertx, false)
    });
}

/// Restarts a Go server three times under Go clients with these flags. Returns what they lose, and how
/// many requests gracestop has reported as cut.
fn with_go_clients(w: &World, manner: &str, flags: &str, options: &str) -> (Loss, usize) {
    let command = format!("{GO_SERVER} {manner}");
    restart(w, "", &command).exits(0);
    let client = w.spawn(&format!("{GO_CLIENT} {flags}"));
    let steady_load = || {
        let before = loss_of(&client).of;
        until("steady load", || {
            (loss_of(&client).of >= before + 20).then_some(())
        });
    };
    let mut cut = 0;
    for _ in 0..3 {
        steady_load();
        cut += restart(w, options, &command).exits(0).json().requests().1;
    }
    steady_load();
    let loss = loss_of(&client);
    client.kill_group();
    (loss, cut)
}

#[test]
fn a_quiet_pool_with_a_short_time_out_loses_nothing_and_nothing_is_reported() {
    sandboxed(&[], |w| {
        for manner in ["graceful", "abrupt"] {
            let (loss, cut) =
                with_go_clients(w, manner, "-clients 20 -pause 2s -timeout 1s", "--overlap");
            assert_eq!((loss.lost, cut), (0, 0), "{manner}");
        }
    });
}

#[test]
fn slow_answers_are_not_lost() {
    sandboxed(&[], |w| {
        let (ours, cut) = with_go_clients(w, "abrupt", "-ms 1800", "--overlap");
        let (control, reported) = with_go_clients(w, "abrupt", "-ms 1800", "--overlap --drain 0");
        assert!(cut == 0 && reported > 0);
        compare("answers of 1.8 s", ours, control);
    });
}
