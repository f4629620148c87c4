//! POSTs on connections that a proxy or a client library keeps, which nobody dares to send twice.
//! The control is the same restart with no drain, and so with no held answers.

use crate::{
    harness::*,
    nginx,
    python::python,
    recipe::{JAVA, Loss, PLAIN, jar},
};
use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Instant,
};

const REQUESTS: usize = 5000;
const RESTARTS: usize = 5;

const PROXIES: [(&str, u16); 3] = [("nginx", 8081), ("HAProxy", 8082), ("Caddy", 8083)];

/// Each with the way to start it.
fn spring() -> (&'static str, String) {
    ("Spring Boot", format!("{JAVA} -jar {}", jar("web")))
}

fn node() -> (&'static str, String) {
    ("Node", format!("node {PLAIN}/server.js 8080 abrupt"))
}

fn restart(w: &World, options: &str, command: &str) -> Done {
    w.spawn_restart(&format!(
        "--port 8080 --min-uptime 0 {options} -- {command}"
    ))
    .finish()
}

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
        "{\nadmin off\n}\nhttp://:8083 {\nreverse_proxy 127.0.0.1:8080\n}\n",
    );
    w.spawn("env XDG_DATA_HOME=. XDG_CONFIG_HOME=. caddy run --config Caddyfile");
    PROXIES
        .iter()
        .for_each(|&(_, port)| http::wait_for_port(port));
}

/// Restarts until `is_enough`, which is given the number of restarts, the fewest requests through any
/// proxy, and all that have failed.
fn through(
    proxies: &[(&str, u16)],
    is_enough: impl Fn(usize, usize, usize) -> bool,
    restart: impl Fn(),
) -> (usize, Vec<Loss>) {
    let counts = Vec::from_iter(
        proxies
            .iter()
            .map(|_| [AtomicUsize::new(0), AtomicUsize::new(0)]),
    );
    let read = |index: usize| {
        counts
            .iter()
            .map(move |pair| pair[index].load(Ordering::Relaxed))
    };
    let fewest = || read(0).min().unwrap();
    let turn = AtomicUsize::new(0);
    let post = || {
        let index = turn.fetch_add(1, Ordering::Relaxed) % proxies.len();
        let is_done = http::send(proxies[index].1, "/work?ms=50", "order").is_ok_and(http::is_done);
        counts[index][0].fetch_add(1, Ordering::Relaxed);
        counts[index][1].fetch_add(usize::from(!is_done), Ordering::Relaxed);
    };
    let (restarts, _) = http::during(8 * proxies.len(), post, || {
        let mut restarts = 0;
        while !is_enough(restarts, fewest(), read(1).sum()) {
            let before = fewest();
            until("steady load", || (fewest() > before + 600).then_some(()));
            restart();
            restarts += 1;
        }
        restarts
    });
    (
        restarts,
        read(0)
            .zip(read(1))
            .map(|(of, lost)| Loss { lost, of })
            .collect(),
    )
}

fn behind_proxies(w: &World, (name, command): (&str, String), way: &str, proxies: &[(&str, u16)]) {
    restart(w, "", &command).exits(0);
    start_proxies(w);
    let (restarts, ours) = through(
        proxies,
        |restarts, fewest, _| restarts >= RESTARTS && fewest >= REQUESTS,
        || {
            let done = restart(w, &format!("{way} --drain 30s"), &command);
            assert_eq!(done.exits(0).json().warnings(), [""; 0]);
        },
    );
    let (tries, control) = through(
        proxies,
        |restarts, _, failed| failed > 0 || restarts == 2 * RESTARTS,
        || drop(restart(w, &format!("{way} --drain 0"), &command).exits(0)),
    );
    for (((proxy, _), ours), control) in proxies.iter().zip(&ours).zip(&control) {
        print(&format!(
            "| {name}, `{way}` | {proxy} | {restarts} | {ours} | {tries} | {control} |\n"
        ));
    }
    for ((proxy, _), loss) in proxies.iter().zip(&ours) {
        // Caddy has Go's client, which can give a closed connection to a request that waits for one.
        let most = if *proxy == "Caddy" { 2 * restarts } else { 0 };
        assert!(loss.lost <= most, "{proxy} has failed {loss}");
    }
    assert!(
        control.iter().any(|loss| loss.lost > 0),
        "the control lost nothing, so the scenario proves nothing"
    );
}

/// A library may take a connection for its next request before it has seen the close. What it loses
/// so is measured, and must not be lost in silence. Go's fails such a request before it has sent a byte,
/// so no server can know of it.
fn with_libraries(w: &World, (name, command): (&str, String)) {
    let folder = format!("{PROJECT}/tests/services/clients");
    let libraries = [
        ("Go", format!("{PROJECT}/target/tools/client")),
        ("Java", format!("{JAVA} {folder}/Client.java")),
        ("urllib3", format!("{}python {folder}/client.py", python())),
        ("Node `fetch`", format!("node {folder}/client.js")),
    ];
    restart(w, "", &command).exits(0);
    let clients = libraries.each_ref().map(|(_, line)| w.spawn(line));
    let losses = || {
        clients
            .each_ref()
            .map(|it| Loss::among(it.out().lines().filter_map(result_in)))
    };
    let fewest = || losses().iter().map(|loss| loss.of).min().unwrap();
    let lost = || losses().iter().map(|loss| loss.lost).sum::<usize>();
    let steady_load = || {
        let before = fewest();
        until("steady load", || (fewest() > before + 400).then_some(()));
    };

    let mut restarts = 0;
    let mut crossed = 0;
    let mut has_complained = false;
    while restarts < RESTARTS || fewest() < REQUESTS {
        steady_load();
        let done = restart(w, "--overlap --require-graceful", &command);
        let code = done.status.code().unwrap();
        let count = done.json()["requests"]["crossed"].as_u64().unwrap();
        assert!(
            code == 9 || code == 0 && count == 0,
            "exit {code}, with {count} crossed"
        );
        has_complained |= code == 9;
        crossed += count;
        restarts += 1;
    }
    steady_load();
    let ours = losses();
    let sent_in_vain = lost() - ours[0].lost;
    assert!(
        sent_in_vain == 0 || has_complained,
        "{sent_in_vain} were lost in silence"
    );

    let (before, began) = (lost(), Instant::now());
    while lost() == before {
        assert!(
            began.elapsed().as_secs() < 200,
            "the control lost nothing, so the scenario proves nothing"
        );
        restart(w, "--overlap --drain 0", &command).exits(0);
        steady_load();
    }
    w.write("end", "");
    for (((library, _), ours), all) in libraries.iter().zip(ours).zip(losses()) {
        let control = Loss {
            lost: all.lost - ours.lost,
            of: all.of - ours.of,
        };
        print(&format!(
            "| {name}, `--overlap` | {library} | {restarts} | {ours} | 1 or more | {control} | {crossed} crossed in all |\n"
        ));
    }
}

/// The last line may be half written.
fn result_in(line: &str) -> Option<bool> {
    match line {
        "done" => Some(true),
        _ => (!"done".starts_with(line)).then_some(false),
    }
}

#[test]
fn spring_behind_proxies_with_overlap() {
    sandboxed(&[Root], |w| {
        behind_proxies(w, spring(), "--overlap", &PROXIES)
    });
}

#[test]
fn spring_behind_proxies_with_a_hold() {
    sandboxed(&[Root], |w| {
        behind_proxies(w, spring(), "--hold-connections", &PROXIES[..2])
    });
}

#[test]
fn node_behind_proxies_with_overlap() {
    sandboxed(&[Root], |w| {
        behind_proxies(w, node(), "--overlap", &PROXIES)
    });
}

#[test]
fn node_behind_proxies_with_a_hold() {
    sandboxed(&[Root], |w| {
        behind_proxies(w, node(), "--hold-connections", &PROXIES[..2])
    });
}

#[test]
#[ignore = "it is a long measurement"]
fn spring_with_libraries() {
    sandboxed(&[], |w| with_libraries(w, spring()));
}

#[test]
fn node_with_libraries() {
    sandboxed(&[], |w| with_libraries(w, node()));
}
