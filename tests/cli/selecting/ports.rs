//! `--port`, and ports that outlive their listener or their service.
#![cfg(not(feature = "portable"))]

use crate::harness::*;
use std::net::{TcpListener, TcpStream};

#[test]
fn a_port_selects_every_holder_and_no_client() {
    sandboxed(&[], |w| {
        w.start("./shop listen=127.0.0.1:8080 worker=./helper");
        let holders = [
            w.ready("shop"),
            w.ready("helper"),
            w.start("./shop listen=[::1]:8080"),
        ];
        w.start("./shop connect=127.0.0.1:8080 listen=127.0.0.1:8081");
        let udp = [
            w.start("./shop udp=127.0.0.1:8080"),
            w.start("./shop udp=[::1]:8080"),
        ];
        w.start("./shop udp=127.0.0.2:8080 peer=127.0.0.1:53");
        // Without `socket` there is no netlink, and /proc/net has to do.
        for prefix in ["", &without(libc::SYS_socket, libc::EPERM)] {
            let list = |port| {
                w.run(&format!(
                    "{prefix} gracestop list --no-children --json --port {port}"
                ))
                .json()
                .targets()
            };
            assert_eq!(list("8080"), holders);
            assert_eq!(list("8080/udp"), udp);
            assert_eq!(list("9"), [0; 0]);
        }
        assert_eq!(w.json("stop --port 8080/tcp", 0).targets(), holders);
    });
}

#[test]
fn a_port_whose_owner_cannot_be_seen_is_denied() {
    sandboxed(&[Root], |w| {
        w.start("./shop listen=127.0.0.1:8080");
        w.run(&format!("{NOBODY} gracestop stop --port 8080 --ok absent"))
            .exits(6)
            .says("8080/tcp");
        w.run(&format!("{NOBODY} gracestop wait --port 8080"))
            .exits(6);
        // Stopping the holder that can be seen does not free a port that it shares.
        w.start(&format!(
            "./shop id=master listen=127.0.0.1:9090 'worker={NOBODY} ./helper'"
        ));
        let worker = w.ready("helper");
        w.run(&format!("{NOBODY} gracestop stop --port 9090"))
            .exits(6);
        assert!(!alive(worker));
    });
}

#[test]
fn an_address_selects_its_listener_and_the_wildcard() {
    sandboxed(&[], |w| {
        let listen = |address: &str| w.start(&format!("./shop listen={address}"));
        let [one, two, six] = ["127.0.0.1:80", "127.0.0.2:80", "[::1]:80"].map(listen);
        let [any_four, any, mapped] =
            ["0.0.0.0:81", "[::]:82", "[::ffff:127.0.0.1]:83"].map(listen);
        let cases: [(&str, &[i32]); 10] = [
            ("127.0.0.1:80", &[one]),
            ("[::1]:80", &[six]),
            ("127.0.0.3:80", &[]),
            (":80", &[one, two, six]),
            ("127.0.0.2:80,81", &[two, any_four]),
            ("127.0.0.9:81", &[any_four]),
            ("[::1]:81", &[]),
            ("127.0.0.1:82", &[any]),
            ("[::1]:82", &[any]),
            ("127.0.0.1:83", &[mapped]),
        ];
        for prefix in ["", &without(libc::SYS_socket, libc::EPERM)] {
            for (ports, holders) in cases {
                let list = w.run(&format!("{prefix} gracestop list --json --port {ports}"));
                assert_eq!(list.json().targets(), holders, "{ports}");
            }
        }
    });
}

#[test]
fn a_listener_for_ipv6_alone_does_not_serve_an_ipv4_address() {
    sandboxed(&[], |w| {
        // This setting belongs to the test's own network namespace.
        std::fs::write("/proc/sys/net/ipv6/bindv6only", "1").unwrap();
        let six = w.start("./shop listen=[::]:80");
        let four = w.start("./shop listen=0.0.0.0:80");
        assert_eq!(w.json("stop --port 127.0.0.1:80", 0).targets(), [four]);
        w.assert_untouched(six);
    });
}

#[test]
fn a_port_with_nothing_on_it_is_named_beside_one_that_matches() {
    sandboxed(&[], |w| {
        w.start("./shop listen=127.0.0.1:8080");
        w.run("gracestop stop --port 8080 --port 9999")
            .exits(0)
            .says("nothing listens on 9999/tcp");
        w.run("gracestop stop --port 8080 -q --ok absent")
            .exits(0)
            .says_nothing();
    });
}

/// Connects, and returns once the server holds the connection.
fn connect(server: i32, port: u16) -> TcpStream {
    // The server may still have its log open, so only its sockets are counted.
    let sockets = || {
        let descriptors = std::fs::read_dir(format!("/proc/{server}/fd")).unwrap();
        let links = descriptors.filter_map(|it| std::fs::read_link(it.ok()?.path()).ok());
        links
            .filter(|it| it.to_string_lossy().starts_with("socket:"))
            .count()
    };
    let before = sockets();
    let client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    until("accept", || (sockets() > before).then_some(()));
    client
}

#[test]
fn a_server_that_drains_is_not_absent_and_the_stop_can_be_resumed() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop listen=0.0.0.0:8080 accept unlisten gate");
        let _client = connect(pid, 8080);
        let first = w.spawn("gracestop stop --port 8080");
        w.wait_for("events", "unlistened");
        kill(first.pid(), libc::SIGINT);
        let resume = format!("gracestop stop --pid {pid} --schedule 0/30s/KILL/5s");
        first
            .finish()
            .dies_of(libc::SIGINT)
            .says(&format!("{resume}\n"));

        for args in [
            "stop --ok absent --port 8080",
            "wait --port 127.0.0.1:8080",
            "list shop --port 0.0.0.0:8080",
        ] {
            let json = w.json(args, 7);
            assert_eq!(json["error"]["code"], "draining");
            assert!(json.error().ends_with(&format!("--pid {pid}")));
        }
        w.json("list --port 8080 --name other", 3);
        w.json("list --port 127.0.0.2:8080", 3);
        assert_eq!(w.got("shop"), ["TERM"]);

        let second = w.spawn(&resume);
        second.wait_until_it_says("waiting for");
        w.open_gate();
        second.finish().exits(0);
        // The connection lingers in the kernel, but no process holds it.
        w.json("stop --port 8080", 3);
    });
}

#[test]
fn a_server_that_drains_unseen_is_not_absent_either() {
    sandboxed(&[Root], |w| {
        let pid = w.start("./shop listen=127.0.0.1:8080 accept unlisten gate");
        let _client = connect(pid, 8080);
        kill(pid, libc::SIGTERM);
        w.wait_for("events", "unlistened");
        w.run(&format!("{NOBODY} gracestop stop --port 8080 --ok absent"))
            .exits(7)
            .says("cannot be seen");
    });
}

#[test]
fn a_clients_own_port_is_no_sign_of_a_server() {
    sandboxed(&[], |w| {
        let server = TcpListener::bind("127.0.0.1:8080").unwrap();
        w.start("./helper connect=127.0.0.1:8080");
        let (_connection, client) = server.accept().unwrap();
        w.json(&format!("stop --port {}", client.port()), 3);
    });
}

#[test]
fn a_socket_that_outlives_the_service_is_named_with_its_holder() {
    sandboxed(&[], |w| {
        w.start("./shop listen=127.0.0.1:8080 'worker=setsid -f ./helper'");
        let [shop, heir] = ["shop", "helper"].map(|id| w.ready(id));
        until("an orphan", || (parent(heir) == 1).then_some(()));
        let json = w.json(&format!("stop --pid {shop}"), 0);
        let warning = json.warning("port_still_held");
        assert!(warning.contains("8080/tcp") && warning.contains(&format!("helper ({heir})")));
        w.assert_untouched(heir);
    });
}

#[test]
fn the_kernel_is_asked_as_often_about_a_thousand_ports_as_about_two() {
    sandboxed(&[Tool("strace")], |w| {
        let pid = w.start("./shop listen=127.0.0.1:2000");
        let questions = |ports: std::ops::Range<u16>| {
            let ports = Vec::from_iter(ports.map(|port| port.to_string())).join(",");
            let list = format!("gracestop list -q --pids --port {ports}");
            w.run(&format!("strace -f -o trace -e trace=socket {list}"))
                .prints(&format!("{pid}\n"));
            w.read("trace").matches("AF_NETLINK").count()
        };
        assert_eq!(questions(2000..3000), questions(2000..2002));
    });
}

#[test]
fn each_program_that_publishes_the_ports_of_containers_is_spared() {
    sandboxed(&[], |w| {
        let programs = [
            "dockerd",
            "conmon",
            "pasta",
            "pasta.avx2",
            "slirp4netns",
            "rootlesskit",
        ];
        for (port, program) in (8080..).zip(programs) {
            w.program(program);
            let pid = w.start(&format!("./{program} listen=0.0.0.0:{port}"));
            assert_eq!(
                w.json(&format!("stop --port {port}"), 7).spared(pid),
                "manager"
            );
        }
    });
}

/// The advice about systemd's port takes a `systemctl`, which a thread spawns while the loop reaps.
#[test]
fn a_child_that_cannot_be_run_is_not_reaped_while_it_is_spawned() {
    sandboxed(&[], |w| {
        w.sh("test ! -e /usr/bin/systemctl || mount --bind /dev/null /usr/bin/systemctl")
            .exits(0);
        w.program("systemd");
        w.start("./systemd respawn listen=127.0.0.1:8080 worker=./shop");
        for round in 1..=100 {
            let pid = w.nth_ready("shop", round);
            let json = w.json(&format!("stop --pid {pid} --pre-stop true"), 0);
            assert!(json.warning("port_still_held").contains("systemctl"));
        }
    });
}

#[test]
fn another_socket_on_the_same_port_is_not_the_targets() {
    sandboxed(&[], |w| {
        w.start("./shop listen=127.0.0.1:8080");
        w.start("./helper listen=127.0.0.2:8080");
        w.run("gracestop stop -q --name shop")
            .exits(0)
            .says_nothing();
    });
}
