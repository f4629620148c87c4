//! A new release is ready only once it serves.
#![cfg(not(feature = "portable"))]

use crate::harness::*;
use std::{io::Read, net::TcpStream};

#[test]
fn a_port_holds_once_the_release_has_accepted_in_whatever_way() {
    sandboxed(&[], |w| {
        let listeners = [
            "127.0.0.2:8080",
            "0.0.0.0:8080",
            "[::]:8080",
            "[::]:8080 v6only",
            "[::1]:8080",
        ];
        let ways = [
            "accept",
            "serve",
            "reset",
            "web",
            "accept defer",
            "accept mptcp",
            "uring",
        ];
        for (way, listener) in ways.iter().zip(listeners.iter().cycle()) {
            let json = w.restart(
                &format!("--port 8080 --min-uptime 0 -- ./shop {way} listen={listener}"),
                0,
            );
            assert_eq!(json.warnings(), [""; 0], "{way}");
            assert_eq!(json.concerns(), [""; 0], "{way}");
        }
    });
}

#[test]
fn a_release_that_only_listens_is_not_ready() {
    sandboxed(&[], |w| {
        for way in ["", "defer"] {
            let job = w.spawn_restart(&format!(
                "--port 8080 --ready-timeout forever -v -- ./shop {way} listen=127.0.0.1:8080"
            ));
            job.wait_until_it_says("it listens on 8080/tcp, but has accepted no connection");
            // It is the only one, and has nothing to read.
            until("the connection", || {
                let queue = w.run("ss -Htn state close-wait sport = :8080").out;
                (queue.lines().count() == 1).then_some(())
            });
            w.json("stop --port 8080", 0);
            assert!(job.finish().exits(10).json()["serving"].is_null());
        }
    });
}

#[test]
fn wait_makes_no_connection() {
    sandboxed(&[], |w| {
        w.start("./shop listen=127.0.0.1:8080");
        w.json("wait --name shop --ready 8080", 0);
        w.run("ss -Htn").exits(0).prints("");
    });
}

#[test]
fn with_no_check_it_must_accept_on_some_port_if_the_old_release_listened() {
    sandboxed(&[], |w| {
        w.start("./shop listen=127.0.0.1:8080");
        w.restart(
            "--name shop --min-uptime 0 -- ./shop serve listen=127.0.0.1:9090",
            0,
        );
        let hurried = "--name shop --ready-timeout 0.5 --min-uptime 0";
        w.restart(&format!("{hurried} -- ./shop listen=127.0.0.1:9090"), 10);
        let json = w.restart(&format!("{hurried} -- ./shop"), 10);
        assert!(
            json.warning("not_ready")
                .contains("no port, and the old release did")
        );
        w.restart("--name shop --min-uptime 0 -- ./shop", 0);
    });
}

#[test]
fn a_release_that_dies_soon_after_its_checks_is_not_ready() {
    sandboxed(&[], |w| {
        let command =
            "--ready 8080 --ready-cmd 'echo >checked' -- ./shop serve listen=127.0.0.1:8080";
        let job = w.spawn_restart(&format!("--name shop --min-uptime 1h {command}"));
        w.wait_for("checked", "\n");
        kill(w.ready("shop"), libc::SIGKILL);
        job.finish()
            .exits(10)
            .says("died of KILL; the service is down");

        let json = w.restart(&format!("--name shop --min-uptime 0.3 {command}"), 0);
        assert!(json.elapsed_ms() >= json["started"]["ready_ms"].as_u64().unwrap() + 300);
    });
}

#[test]
fn a_command_that_fails_after_its_workers_is_not_ready_at_once() {
    sandboxed(&[], |w| {
        let job = w.spawn_restart("--name shop --ready 8080 --ready-timeout forever -v -- sh -c './shop listen=127.0.0.1:8080; exit 3'");
        job.wait_until_it_says("has accepted no connection");
        kill(w.ready("shop"), libc::SIGTERM);
        job.finish().exits(10).says("exited with status 3");
    });
}

#[test]
fn an_old_release_that_was_still_starting_is_not_the_new_one() {
    sandboxed(&[], |w| {
        w.run("mkfifo cue").exits(0);
        let old = w.spawn("./shop after=cue serve listen=127.0.0.1:8080 worker=./helper");
        let job = w.spawn_restart("--port 8080 --ready-timeout forever -v -- ./shop id=new");
        let new = w.ready("new");
        w.sh("echo >cue").exits(0);
        w.ready("helper");
        job.wait_until_it_says(&format!("8080/tcp is held by shop ({})", old.pid()));
        kill(new, libc::SIGTERM);
        kill(job.pid(), libc::SIGTERM);
        assert_eq!(job.finish().json()["serving"], serde_json::Value::Null);
    });
}

#[test]
fn an_unrelated_proxy_does_not_stand_for_the_release() {
    sandboxed(&[], |w| {
        w.program("docker-proxy");
        w.start("./docker-proxy serve listen=0.0.0.0:8080");
        let args = "--name shop --ready 8080 --ready-timeout 0.5 -- ./shop";
        assert!(
            w.restart(args, 10)
                .warning("not_ready")
                .contains("held by docker-proxy")
        );
        w.ready("shop");
        w.restart(args, 7);
    });
}

#[test]
fn time_wait_is_named_if_it_may_have_kept_the_release_from_its_port() {
    sandboxed(&[], |w| {
        let shop = "./shop bare serve listen=127.0.0.1:8080";
        w.start(shop);
        let json = w.restart("--port 8080 -- false", 10);
        assert!(!json.warning("not_ready").contains("TIME_WAIT"));

        w.start(shop);
        // The server closes first.
        assert_eq!(
            TcpStream::connect("127.0.0.1:8080")
                .unwrap()
                .read(&mut [0])
                .unwrap(),
            0
        );
        let json = w.restart("--port 8080 -- sh -c 'echo no database; exit 1'", 10);
        assert!(!json.warning("not_ready").contains("TIME_WAIT"));
        let json = w.restart(&format!("--port 8080 -- {shop}"), 10);
        let warning = json.warning("not_ready");
        assert!(warning.contains("TIME_WAIT hold 8080/tcp") && warning.contains("SO_REUSEADDR"));

        let reusing = "./shop serve listen=127.0.0.1:8081";
        w.start(reusing);
        let mut client = TcpStream::connect("127.0.0.1:8081").unwrap();
        assert_eq!(client.read(&mut [0]).unwrap(), 0);
        drop(client);
        w.restart(&format!("--port 8081 -- {reusing}"), 0);
    });
}
