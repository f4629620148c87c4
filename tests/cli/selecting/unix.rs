//! `unix:PATH` and `localhost:N`, wherever a port can stand.
#![cfg(not(feature = "portable"))]

use crate::harness::*;
use std::{
    io::{Read, Write},
    os::unix::net::UnixStream,
};

fn slow_request(w: &World) -> UnixStream {
    let mut client = UnixStream::connect(w.path("shop.sock")).unwrap();
    client.write_all(b"GET /slow HTTP/1.0\r\n\r\n").unwrap();
    w.wait_for("events", "began");
    client
}

#[test]
fn a_path_selects_its_listener_however_it_is_written() {
    sandboxed(&[], |w| {
        let shop = w.start("./shop unix=shop.sock");
        w.start("./helper unix=other.sock");
        w.sh("ln -s shop.sock link.sock").exits(0);
        for path in [
            "shop.sock",
            "./shop.sock",
            "link.sock",
            &w.path("shop.sock").display().to_string(),
        ] {
            assert_eq!(
                w.json(&format!("list --port unix:{path}"), 0).targets(),
                [shop]
            );
            w.json(&format!("wait --name shop --ready unix:{path}"), 0);
        }
        w.json("wait --name shop --ready unix:other.sock -t 0", 10);
        w.json("stop --port unix:shop.sock", 0);
        // Its file is still there.
        w.json("stop --port unix:shop.sock", 3);
    });
}

#[test]
fn its_connections_are_shown_and_drained() {
    sandboxed(&[], |w| {
        let shop = w.start("./shop unix=shop.sock");
        let mut client = slow_request(w);
        let explained = w.run("gracestop list --name shop --explain").exits(0).out;
        assert!(
            explained.contains("unix:shop.sock; 1 open connection"),
            "{explained}"
        );
        w.json("stop --name shop --drain 0.1 -s 0 -t 0 --no-kill", 5)
            .warning("drain_timeout");

        let stop = w.spawn("gracestop stop --name shop --drain 1h");
        stop.wait_until_it_says("draining");
        w.assert_untouched(shop);
        w.open_gate();
        client.read_exact(&mut [0; 12]).unwrap();
        drop(client);
        stop.finish().exits(0);
    });
}

#[test]
fn no_gate_can_cover_it() {
    sandboxed(&[Root], |w| {
        let shop = w.start("./shop unix=shop.sock");
        let both = "./shop unix=shop.sock web listen=127.0.0.1:8080";
        let json = w.restart(&format!("--name shop --hold-connections -- {both}"), 1);
        assert!(json.error().contains("listens only on unix:"));
        w.assert_untouched(shop);

        w.restart(&format!("--name shop --ready 8080 -- {both}"), 0);
        let json = w.restart(&format!("--name shop --hold-connections -- {both}"), 0);
        assert!(json.warning("no_gate").contains("shop.sock are not held"));
    });
}

#[test]
fn a_release_has_to_accept_there() {
    sandboxed(&[Tool("python3")], |w| {
        w.write("deaf.py", "import os, socket, time\nos.remove('shop.sock')\ns = socket.socket(socket.AF_UNIX)\ns.bind('shop.sock')\ns.listen()\ntime.sleep(600)");
        for check in ["", "--ready unix:shop.sock"] {
            w.restart(&format!("--name shop {check} -- ./shop unix=shop.sock"), 0);
            w.restart(&format!("--name shop {check} -- ./shop unix=shop.sock"), 0);
            let json = w.restart(
                &format!("--name shop {check} --ready-timeout 3s -- python3 deaf.py"),
                10,
            );
            assert!(
                json.warning("not_ready")
                    .contains("has accepted no connection"),
                "{json:?}"
            );
            w.json("stop deaf.py", 0);
        }
    });
}

#[test]
fn another_process_on_the_path_of_a_check_is_refused() {
    sandboxed(&[], |w| {
        let shop = w.start("./shop");
        w.start("./helper unix=shop.sock");
        let json = w.restart(
            "--name shop --ready unix:shop.sock -- ./shop unix=shop.sock",
            7,
        );
        assert_eq!(json["error"]["code"], "port_held");
        w.assert_untouched(shop);
    });
}

#[test]
fn localhost_is_either_loopback_address() {
    sandboxed(&[], |w| {
        for address in ["127.0.0.1", "[::1]", "0.0.0.0", "[::]"] {
            let json = w.restart(
                &format!(
                    "--port localhost:8080 --min-uptime 0 -- ./shop serve listen={address}:8080"
                ),
                0,
            );
            assert_eq!(json.warnings(), [""; 0]);
        }
        w.json("stop --port LOCALHOST:8080", 0);
        w.start("./shop listen=127.0.0.2:8080");
        w.json("list --port localhost:8080", 3);
    });
}
