//! Connections that clients keep: answers that are held back, and requests that cross a close.
#![cfg(not(feature = "portable"))]

use crate::harness::{
    http::{Client, during, server_at},
    *,
};
use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    thread::sleep,
    time::{Duration, Instant},
};

const HERE: &str = "127.0.0.1:8080";
const SHOP: &str = "./shop web listen=[::]:8080";
const WORK: &str = "/work/a-path-that-makes-the-request-as-long-as-real-ones";
const LONGEST_HOLD: Duration = Duration::from_secs(3);
const NFT: &[Need] = &[Tool("nft")];

/// Asks again and again on one connection, until it sees that closed. False if a request has failed.
fn keep_asking(address: &str, looks_for_close: bool) -> bool {
    let Ok(mut client) = Client::connect(address) else {
        sleep(Duration::from_millis(10));
        return true;
    };
    let began = Instant::now();
    // It has to end with the test.
    while !(looks_for_close && client.is_closed() || began.elapsed().as_secs() > 4) {
        if !(client.send(WORK) && client.is_answered()) {
            return false;
        }
    }
    true
}

fn is_holding(w: &World) -> bool {
    let ruleset = w.run("nft list ruleset").out;
    ruleset
        .split("set ")
        .any(|set| set.starts_with("held") && set.contains("expires"))
}

#[test]
fn a_client_that_keeps_asking_gets_its_last_answer_with_the_close() {
    sandboxed(&[], |w| {
        let restart =
            format!("restart --name shop --log shop.log --min-uptime 0 OPTIONS -- {SHOP}");
        let lines = [
            "stop --name shop OPTIONS".to_owned(),
            restart.replace("OPTIONS", "--hold-connections OPTIONS"),
            restart.replace("OPTIONS", "--overlap OPTIONS"),
        ];
        for (line, address) in lines
            .iter()
            .flat_map(|line| [(line, HERE), (line, "[::1]:8080")])
        {
            w.json("stop --name shop --ok absent", 0);
            w.write("events", "");
            w.start(SHOP);
            let line = line.replace("OPTIONS", "--drain forever --require-graceful --json -v");
            let (done, results) = during(
                3,
                || keep_asking(address, true),
                || {
                    w.wait_for("events", "worked");
                    w.run(&format!("gracestop {line}"))
                },
            );
            let json = done.exits(0).says("holding back the next answer").json();
            assert!(!results.contains(&false), "{line}");
            assert_eq!(
                (json.warnings(), &json["requests"]["crossed"]),
                (vec![], &0.into())
            );
        }
    });
}

#[test]
fn a_request_that_crosses_the_close_all_the_same_is_counted_as_cut() {
    sandboxed(&[], |w| {
        w.start(SHOP);
        let (json, results) = during(
            1,
            || keep_asking(HERE, false),
            || {
                w.wait_for("events", "worked");
                w.json("stop --name shop --drain forever --require-graceful", 9)
            },
        );
        assert_eq!(results.iter().filter(|is_done| !**is_done).count(), 1);
        assert_eq!(
            (&json["requests"]["crossed"], json.requests().1),
            (&1.into(), 1)
        );
        assert_eq!(json.concerns(), ["requests_cut"]);
    });
}

#[test]
fn a_request_on_a_new_connection_from_the_same_port_has_crossed_nothing() {
    use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, connect, socket_with};
    let [ours, theirs] = ["127.0.0.1:9000", HERE].map(|it| it.parse::<SocketAddr>().unwrap());
    let try_to_connect = || {
        let flags = SocketFlags::CLOEXEC;
        let socket = socket_with(AddressFamily::INET, SocketType::STREAM, flags, None).ok()?;
        bind(&socket, &ours).ok()?;
        connect(&socket, &theirs).ok()?;
        Client::on(socket.into()).ok()
    };
    sandboxed(&[], |w| {
        w.start(SHOP);
        let mut client = try_to_connect().unwrap();
        let job = w.spawn_restart(&format!(
            "--name shop --overlap --drain forever --min-uptime 0 --require-graceful -- {SHOP}"
        ));
        while !client.is_closed() {
            assert!(client.send(WORK) && client.is_answered());
        }
        drop(client);
        let mut client = until("the port to be free", try_to_connect);
        assert!(client.send(WORK) && client.is_answered());
        assert_eq!(job.finish().exits(0).json()["requests"]["crossed"], 0);
    });
}

/// A process that exits gives up its descriptors some time before the kernel closes them. Here,
/// duplicates make that time last, and a second target keeps the stop going.
#[test]
fn an_answer_is_held_while_its_connection_is_open_whoever_has_that() {
    use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
    sandboxed(NFT, |w| {
        w.start("./shop other stubborn");
        let shop = Pid::from_raw(w.start(SHOP)).unwrap();
        let shop = pidfd_open(shop, PidfdFlags::empty()).unwrap();
        let (time_until_let_go, _) = during(
            1,
            || keep_asking(HERE, true),
            || {
                w.wait_for("events", "worked");
                let duplicate = |fd| pidfd_getfd(&shop, fd, PidfdGetfdFlags::empty());
                let mut duplicates = Vec::from_iter((0..64).flat_map(duplicate));
                duplicates.retain(|socket| rustix::net::getpeername(socket).is_ok());
                let began = Instant::now();
                let job = w.spawn("gracestop stop --name shop --drain forever -t forever");
                job.wait_until_it_says("sent TERM");
                until("the hold to end", || (!is_holding(w)).then_some(()));
                job.kill_group();
                began.elapsed()
            },
        );
        assert!(time_until_let_go >= LONGEST_HOLD, "{time_until_let_go:?}");
    });
}

#[test]
fn an_answer_is_let_go_if_the_server_does_not_close_or_gracestop_is_killed_or_suspended() {
    sandboxed(NFT, |w| {
        for signal in [None, Some(libc::SIGKILL), Some(libc::SIGSTOP)] {
            w.write("events", "");
            let shop = w.start(&format!("{SHOP} stubborn"));
            let (_, results) = during(
                1,
                || keep_asking(HERE, true),
                || {
                    w.wait_for("events", "worked");
                    let job = w.spawn("gracestop stop --name shop --drain forever -t forever");
                    job.wait_until_it_says("sent TERM");
                    let answered = w.events("worked").len();
                    signal.inspect(|&signal| kill(job.pid(), signal));
                    until("the client to go on", || {
                        (w.events("worked").len() > answered).then_some(())
                    });
                    job.kill_group();
                },
            );
            assert!(!results.contains(&false));
            assert_eq!(w.run("nft list ruleset").out, "");
            kill(shop, libc::SIGKILL);
            until("it to go", || (!alive(shop)).then_some(()));
        }
    });
}

#[test]
fn a_stream_and_a_download_are_waited_for_and_never_held() {
    sandboxed(&[], |w| {
        w.start(SHOP);
        let mut streams = ["/stream", "/download"].map(|path| {
            let mut stream = TcpStream::connect(HERE).unwrap();
            write!(stream, "GET {path} HTTP/1.1\r\n\r\n").unwrap();
            stream.read_exact(&mut [0]).unwrap();
            stream
        });
        let (done, results) = during(
            1,
            || keep_asking(HERE, true),
            || {
                w.wait_for("events", "worked");
                let job =
                    w.spawn("gracestop stop --name shop --drain forever --require-graceful -v");
                job.wait_until_it_says("draining");
                // A hundred ticks of the stream take a second, in which a hold would have begun.
                streams[0].read_exact(&mut [0; 100]).unwrap();
                assert!(!job.err().contains("holding back"));
                w.open_gate();
                for stream in &mut streams {
                    assert!(std::io::read_to_string(stream).unwrap().ends_with("end"));
                }
                job.finish()
            },
        );
        done.exits(0);
        assert!(!results.contains(&false));
    });
}

#[test]
fn new_clients_do_not_wait_for_a_connection_that_was_busy_already() {
    sandboxed(&[], |w| {
        for (limit, warnings) in [("2", vec!["drain_timeout"]), ("forever", vec![])] {
            w.json("stop --name shop --ok absent", 0);
            w.write("events", "");
            w.start(&format!("{SHOP} id=old"));
            // As on an idle WebSocket, the client has spoken last.
            let mut busy = Client::connect(HERE).unwrap();
            busy.send("/slow");
            w.wait_for("events", "began");
            let job = w.spawn_restart(&format!(
                "--name shop --hold-connections --drain {limit} --min-uptime 0 -- {SHOP} id=new"
            ));
            job.wait_until_it_says("while new ones still get through");
            if warnings.is_empty() {
                assert_eq!(server_at(HERE).as_deref(), Some("old"));
                w.open_gate();
                assert!(busy.is_answered());
            }
            assert_eq!(job.finish().exits(0).json().warnings(), warnings);
        }
    });
}

#[test]
fn without_the_right_an_overlap_warns_of_busy_kept_connections() {
    sandboxed(&[Root], |w| {
        w.start(&format!("{NOBODY} {SHOP}"));
        let line = format!(
            "{NOBODY} gracestop restart --name shop --overlap --drain 2 --min-uptime 0 --log shop.log --json -- {SHOP}"
        );
        let (done, _) = during(
            1,
            || keep_asking(HERE, true),
            || {
                w.wait_for("events", "worked");
                w.run(&line)
            },
        );
        assert!(
            done.exits(0)
                .json()
                .warning("no_gate")
                .contains("CAP_NET_ADMIN")
        );
    });
}
