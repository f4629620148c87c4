//! Counting the requests in flight, and those that a stop cuts.
#![cfg(not(feature = "portable"))]

use crate::harness::{http::Client, *};
use std::{thread, time::Duration};

const ADDRESS: &str = "127.0.0.1:8080";
const SERVER: &str = "./shop web listen=127.0.0.1:8080";

/// A connection that has had this many answers, each followed at once by the next request.
fn used(address: &str, answers: usize) -> Client {
    let mut client = Client::connect(address).unwrap();
    for _ in 0..answers {
        assert!(client.send("/") && client.is_answered());
    }
    client
}

/// Requests that the server has begun, on connections that have had 0, 1, 2... answers.
fn begun(w: &World, address: &str, path: &str, count: usize) -> Vec<Client> {
    let before = w.events("began").len();
    let request = |answers| {
        let mut client = used(address, answers);
        assert!(client.send(path));
        client
    };
    let clients = Vec::from_iter((0..count).map(request));
    until("the requests", || {
        (w.events("began").len() == before + count).then_some(())
    });
    clients
}

/// Lets the connections grow older than the kernel's delayed acknowledgements, which are no event
/// that a test could wait for.
fn age() {
    thread::sleep(Duration::from_millis(100));
}

/// Idle connections of every kind: unused, used in a burst, and used now and then.
fn idle() -> Vec<Client> {
    let mut clients = Vec::from_iter((0..12).map(|index| used(ADDRESS, index % 4)));
    for _ in 0..2 {
        age();
        for client in &mut clients[4..] {
            assert!(client.send("/") && client.is_answered());
        }
    }
    clients
}

#[test]
fn slow_requests_beside_idle_connections_are_counted_exactly() {
    sandboxed(&[], |w| {
        let pid = w.start(SERVER);
        let _idle = idle();
        let _slow = begun(w, ADDRESS, "/slow", 8);
        age();
        let done = w.run("gracestop stop shop -q --json").exits(0);
        let done = done.says(&format!("stopped: shop ({pid}) in "));
        let json = done.says(", but about 8 requests were cut; make it").json();
        assert_eq!(json.requests(), (8, 8));
        assert_eq!(json.concerns(), ["requests_cut"]);
        assert_eq!(json["concerns"][0]["pid"], pid);
    });
}

#[test]
fn requests_over_mptcp_are_counted_whenever_their_clients_close() {
    use rustix::net::{self, AddressFamily, SocketType, ipproto};
    use std::{
        io::{Read, Write},
        net::{SocketAddr, TcpStream},
    };

    sandboxed(&[], |w| {
        let request = |path: &str| {
            let socket = net::socket(
                AddressFamily::INET,
                SocketType::STREAM,
                Some(ipproto::MPTCP),
            )
            .unwrap();
            net::connect(&socket, &ADDRESS.parse::<SocketAddr>().unwrap()).unwrap();
            let mut stream = TcpStream::from(socket);
            write!(
                stream,
                "GET {path} HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n"
            )
            .unwrap();
            stream
        };
        for (round, closes_at_once) in (1..).zip([false, true]) {
            w.start(&format!("{SERVER} mptcp"));
            let _idle = request("/");
            let mut waiting = Vec::from_iter((0..9).map(|_| request("/slow")));
            until("the requests", || {
                (w.events("began").len() == 9 * round).then_some(())
            });
            // One client gives up before the stop.
            waiting.pop();
            if closes_at_once {
                for mut stream in waiting.drain(..) {
                    thread::spawn(move || stream.read(&mut [0]).is_ok());
                }
            }
            age();
            assert_eq!(w.json("stop shop", 0).requests(), (8, 8));
        }
    });
}

#[test]
fn a_connection_that_the_server_has_made_to_itself_is_no_request() {
    sandboxed(&[Tool("python3")], |w| {
        let script = "import socket, signal
server = socket.create_server(('127.0.0.1', 8080))
own = socket.create_connection(('127.0.0.1', 8080))
accepted = server.accept()
own.send(b'x' * 100)
print('ready', flush=True)
signal.pause()";
        w.write("shop.py", script);
        for (options, in_flight) in [("", 1), ("--drain 1h", 0)] {
            w.spawn("python3 shop.py").wait_until_it_says("ready");
            let _client = (in_flight > 0).then(|| {
                let mut client = Client::connect(ADDRESS).unwrap();
                assert!(client.send("/"));
                client
            });
            age();
            assert_eq!(
                w.json(&format!("stop --port 8080 {options}"), 0).requests(),
                (in_flight, in_flight)
            );
        }
    });
}

#[test]
fn idle_connections_raise_no_alarm() {
    sandboxed(&[], |w| {
        for (options, code) in [("", 0), ("-s KILL", 4)] {
            w.start(SERVER);
            let _idle = idle();
            age();
            assert_eq!(
                w.json(&format!("stop shop {options}"), code).requests(),
                (0, 0)
            );
        }
    });
}

#[test]
fn requests_that_are_answered_are_not_cut() {
    sandboxed(&[], |w| {
        let pid = w.start(&format!("{SERVER} until=USR1"));
        let mut slow = begun(w, ADDRESS, "/slow", 4);
        age();
        let stop = w.spawn("gracestop stop shop --require-graceful --json");
        w.wait_until_asked("shop");
        w.open_gate();
        assert!(slow.iter_mut().all(Client::is_answered));
        kill(pid, libc::SIGUSR1);
        assert_eq!(stop.finish().exits(0).json().requests(), (4, 0));
    });
}

#[test]
fn a_client_that_gives_up_was_not_cut() {
    sandboxed(&[], |w| {
        let pid = w.start(&format!("{SERVER} until=USR1"));
        let mut slow = begun(w, ADDRESS, "/drop", 4);
        slow.pop();
        age();
        let stop = w.spawn("gracestop stop shop --json");
        w.wait_until_asked("shop");
        slow.truncate(1);
        w.open_gate();
        assert!(!slow[0].is_answered());
        kill(pid, libc::SIGUSR1);
        assert_eq!(stop.finish().exits(0).json().requests(), (3, 1));
    });
}

#[test]
fn a_request_that_comes_after_the_signal_counts_too() {
    sandboxed(&[], |w| {
        let pid = w.start(&format!("{SERVER} until=USR1"));
        let stop = w.spawn("gracestop stop shop --require-graceful --json");
        w.wait_until_asked("shop");
        let _slow = begun(w, ADDRESS, "/slow", 1);
        age();
        kill(pid, libc::SIGUSR1);
        let done = stop.finish().exits(9).says("about 1 request was cut");
        assert_eq!(done.json().requests(), (0, 1));
    });
}

#[test]
fn a_hook_that_cuts_requests_is_seen() {
    sandboxed(&[], |w| {
        w.start(SERVER);
        let _slow = begun(w, ADDRESS, "/slow", 2);
        age();
        let hook = "kill $GRACESTOP_PIDS; gracestop wait -p $GRACESTOP_PIDS";
        let json = w.json(&format!("stop shop --pre-stop '{hook}'"), 0);
        assert_eq!(json.requests(), (2, 2));
    });
}

#[test]
fn requests_that_were_never_accepted_are_cut_with_their_listener() {
    sandboxed(&[], |w| {
        w.start("./shop listen=127.0.0.1:8080");
        let mut queued = [0; 3].map(|answers| used(ADDRESS, answers));
        assert!(queued[0].send("/") && queued[1].send("/"));
        age();
        assert_eq!(w.json("stop shop", 0).requests(), (2, 2));
    });
}

#[test]
fn every_port_and_family_of_the_target_counts_and_no_other() {
    sandboxed(&[], |w| {
        w.start("./shop web listen=[::]:8080 listen=127.0.0.1:9000");
        w.start("./helper web listen=127.0.0.1:8500 listen=127.0.0.2:9000");
        let ours = ["127.0.0.1:8080", "[::1]:8080", "127.0.0.1:9000"];
        let _ours = ours.map(|address| begun(w, address, "/slow", 1));
        let others = ["127.0.0.1:8500", "127.0.0.2:9000"];
        let _others = others.map(|address| begun(w, address, "/slow", 1));
        age();
        let hook = "--before-kill 'gracestop stop -q helper'";
        let json = w.json(&format!("stop --name shop -s KILL {hook}"), 4);
        assert_eq!(json.requests(), (3, 3));
    });
}

#[test]
fn the_requests_of_a_server_that_shares_the_port_are_not_ours() {
    sandboxed(&[], |w| {
        // The worker inherits the listener, and accepts nothing.
        w.start(&format!("{SERVER} 'worker=./helper until=USR1'"));
        let worker = w.ready("helper");
        let mut slow = begun(w, ADDRESS, "/drop", 1);
        age();
        let stop = w.spawn(&format!("gracestop stop --pid {worker} --json"));
        w.wait_until_asked("helper");
        w.open_gate();
        assert!(!slow[0].is_answered());
        kill(worker, libc::SIGUSR1);
        assert_eq!(stop.finish().exits(0).json().requests(), (0, 0));
    });
}

#[test]
fn a_server_that_has_closed_its_listener_is_still_watched() {
    sandboxed(&[], |w| {
        let pid = w.start(&format!("{SERVER} unlisten drain=600000"));
        let _slow = begun(w, ADDRESS, "/slow", 3);
        kill(pid, libc::SIGTERM);
        w.wait_for("events", "unlistened");
        age();
        let done = w.run("gracestop stop shop -t 0 --json").exits(4);
        let done = done.says(", and about 3 requests were cut; give it more time");
        assert_eq!(done.json().requests(), (3, 3));
    });
}

#[test]
fn a_survivor_keeps_its_requests() {
    sandboxed(&[], |w| {
        w.start(&format!("{SERVER} stubborn"));
        let mut idle = idle();
        let mut slow = begun(w, ADDRESS, "/slow", 4);
        age();
        assert_eq!(w.json("stop shop -t 0.1 --no-kill", 5).requests(), (4, 0));
        w.open_gate();
        assert!(slow.iter_mut().all(Client::is_answered));
        assert!(
            idle.iter_mut()
                .all(|idle| idle.send("/") && idle.is_answered())
        );
    });
}

#[test]
fn no_privilege_is_needed() {
    sandboxed(&[Root], |w| {
        w.start(&format!("{NOBODY} {SERVER}"));
        let _slow = Vec::from_iter((0..20).map(|_| begun(w, ADDRESS, "/slow", 1)));
        age();
        let done = w.run(&format!("{NOBODY} gracestop stop shop --json"));
        assert_eq!(done.exits(0).json().requests(), (20, 20));
    });
}

#[test]
fn run_tells_of_cut_requests() {
    sandboxed(&[], |w| {
        let run = w.spawn(&format!("gracestop run -q -- {SERVER}"));
        w.ready("shop");
        let _slow = begun(w, ADDRESS, "/slow", 2);
        age();
        kill(run.pid(), libc::SIGTERM);
        run.finish().exits(0).says("about 2 requests were cut");
    });
}

#[test]
fn what_cannot_be_watched_is_null_and_no_warning() {
    sandboxed(&[], |w| {
        let no_netlink = without(libc::SYS_socket, libc::EAFNOSUPPORT);
        let no_reports = without(libc::SYS_bind, libc::EPERM);
        let cases = [
            ("./shop", ""),
            ("./shop udp=127.0.0.1:8080", ""),
            ("unshare --net ./shop web listen=0.0.0.0:8080", ""),
            (SERVER, &no_netlink),
            (SERVER, &no_reports),
        ];
        for (server, prefix) in cases {
            w.start(server);
            let stop = format!("{prefix} gracestop stop --name shop -q --require-graceful --json");
            let json = w.run(&stop).exits(0).says_nothing().json();
            assert!(json["requests"].is_null(), "{server}, {prefix}");
        }
    });
}
