//! Deploys whose check is a `curl`, with a good and a broken release, under load.

use crate::{
    harness::*,
    recipe::{Loss, PLAIN},
    recipes::nginx,
};
use std::process::{Command, Stdio};

/// The clients send the request of the check, and any answer but a success is a failure.
fn under_load(curl: &str, action: impl FnOnce()) -> Loss {
    let words = shlex::split(curl).unwrap();
    let client = || {
        let mut curl = Command::new(&words[0]);
        curl.args(&words[1..]).stdout(Stdio::null());
        curl.status().unwrap().success()
    };
    Loss::among(http::during(4, client, action).1)
}

fn prove(w: &World, name: &str, kind: &str, curl: &str) {
    let restart = |options: &str, status: u16, code| {
        let line = format!(
            "picky.js --ready-cmd \"{curl}\" {options} -- node {PLAIN}/picky.js {kind} {status}"
        );
        w.restart(&line, code)
    };
    restart("", 200, 0);
    let good = under_load(curl, || {
        for way in ["--overlap", "--hold-connections"].repeat(3) {
            assert_eq!(
                restart(&format!("{way} --require-graceful"), 200, 0).warnings(),
                [""; 0]
            );
        }
    });
    let broken = under_load(curl, || {
        assert_eq!(
            restart("--overlap --ready-timeout 4", 503, 10)["serving"],
            "old"
        );
    });
    let control = under_load(curl, || drop(restart("", 200, 0)));

    print(&format!("| {name} | {good} | {broken} | {control} |\n"));
    assert_eq!((good.lost, broken.lost), (0, 0));
    assert!(
        control.lost > 0,
        "the control lost nothing, so the scenario proves nothing"
    );
}

#[test]
fn a_server_with_tls() {
    sandboxed(&[Root], |w| {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem";
        w.run(&format!(
            "openssl req -x509 {key} -subj /CN=shop -out cert.pem"
        ))
        .exits(0);
        prove(w, "TLS", "tls", "curl -fsk https://localhost:8080/health");
    });
}

#[test]
fn a_server_that_wants_a_host_header() {
    sandboxed(&[Root], |w| {
        prove(
            w,
            "Host",
            "host",
            "curl -fs -H 'Host: shop.example' http://127.0.0.1:8080/",
        );
    });
}

/// nginx has the service's port, on another address.
#[test]
fn a_check_through_nginx() {
    sandboxed(&[Root], |w| {
        let site =
            "server { listen 127.0.0.2:8080; location / { proxy_pass http://127.0.0.1:8080; } }";
        nginx::install(w, "", site);
        nginx::start_nginx(w);
        let url = "http://127.0.0.2:8080/";
        let restart = |way: &str| {
            let checks =
                format!("--ready 127.0.0.1:8080 --ready {url} --ready-cmd 'curl -fs {url}'");
            let options = "--hook-timeout 1h --ready-timeout 1h";
            w.restart(
                &format!("server.js {way} {checks} {options} -- node {PLAIN}/server.js 8080"),
                0,
            );
        };
        restart("");
        let loss = under_load(&format!("curl -fs {url}"), || {
            restart("--overlap");
            restart("--hold-connections");
        });
        assert_eq!(loss.lost, 0);
    });
}

/// Each of nginx's idle connections would take the check to the old release.
#[test]
fn a_check_through_the_kept_connections_of_nginx() {
    sandboxed(&[Root], |w| {
        let upstream = "upstream shop { server 127.0.0.1:8080; keepalive 16; }";
        let site = "server { listen 127.0.0.1:80; location / {
            proxy_pass http://shop; proxy_http_version 1.1; proxy_set_header Connection ''; } }";
        nginx::install(w, upstream, site);
        nginx::start_nginx(w);
        let old = w.start("./shop id=old web listen=127.0.0.1:8080");
        let pool = [(); 8].map(|()| http::slow_request(w, "127.0.0.1:80", "/slow"));
        w.open_gate();
        pool.into_iter()
            .for_each(|mut client| assert!(client.is_answered()));

        let restart = "--name shop --overlap --ready http://127.0.0.1/ --min-uptime 0";
        let new = "./shop id=new web listen=127.0.0.1:8080";
        assert_eq!(
            w.restart(&format!("{restart} -- {new} unavailable"), 10)["serving"],
            "old"
        );
        w.assert_untouched(old);

        // With no drain, nothing tells nginx to close them.
        w.run("curl -s --parallel http://127.0.0.1/work?[1-20]")
            .exits(0);
        w.restart(&format!("{restart} --drain 0 -- {new}"), 0)
            .warning("unsure_check");
    });
}
