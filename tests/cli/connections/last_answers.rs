//! Connections that clients keep, and the last answers that end them.
#![cfg(not(feature = "portable"))]

use crate::harness::{
    http::{Client, during, server_at, slow_request},
    *,
};
use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::Mutex,
};

const HERE: &str = "127.0.0.1:8080";
const SHOP: &str = "./shop web listen=[::]:8080";
const NFT: &[Need] = &[Tool("nft")];

/// A client that never looks for a close, and so loses a request unless it is told to leave.
struct Kept {
    address: &'static str,
    connection: Mutex<Option<Client>>,
    /// Who has answered each request.
    servers: Mutex<Vec<String>>,
}

impl Kept {
    fn at(address: &'static str) -> Kept {
        Kept {
            address,
            connection: Mutex::default(),
            servers: Mutex::default(),
        }
    }

    /// False if a request has failed. A connection that is refused costs none.
    fn ask(&self) -> bool {
        let mut kept = self.connection.lock().unwrap();
        let Some(mut client) = kept.take().or_else(|| Client::connect(self.address).ok()) else {
            std::thread::sleep(std::time::Duration::from_millis(10));
            return true;
        };
        let is_answered = client.send("/work") && client.is_answered();
        self.servers.lock().unwrap().push(client.server.clone());
        *kept = (is_answered && !client.is_closing).then_some(client);
        is_answered
    }

    #[track_caller]
    fn wait_for_answers_of(&self, id: &str) {
        let before = self.servers.lock().unwrap().len();
        until(&format!("answers of {id}"), || {
            let servers = self.servers.lock().unwrap();
            (servers[before..].iter().filter(|it| *it == id).count() > 3).then_some(())
        });
    }

    /// Returns the result of `action`, and how many requests have failed meanwhile.
    fn during<R>(&self, action: impl FnOnce() -> R) -> (R, usize) {
        let (result, answers) = during(
            1,
            || self.ask(),
            || {
                until("an answer", || {
                    self.servers.lock().unwrap().first().cloned()
                });
                action()
            },
        );
        (
            result,
            answers.iter().filter(|is_answered| !**is_answered).count(),
        )
    }
}

/// Returns once a drain has had the two readings after which every next answer is a last one.
fn wait_for_last_answers(witness: &mut Client) {
    until("a last answer", || {
        assert!(witness.send("/work") && witness.is_answered());
        witness.is_closing.then_some(())
    });
}

fn rules(w: &World) -> String {
    w.run("nft list ruleset").exits(0).out
}

#[test]
fn a_client_that_keeps_asking_is_told_to_close_and_loses_nothing() {
    sandboxed(&[], |w| {
        let restart =
            format!("restart --name shop --log shop.log --min-uptime 0 OPTIONS -- {SHOP}");
        let lines = [
            "stop --name shop OPTIONS".to_owned(),
            restart.replace("OPTIONS", "--hold-connections OPTIONS"),
            restart.replace("OPTIONS", "--overlap OPTIONS"),
        ];
        for line in lines {
            for (address, drain) in [(HERE, "forever"), ("[::1]:8080", "forever"), (HERE, "0")] {
                w.json("stop --name shop --ok absent", 0);
                w.start(SHOP);
                let line = line.replace("OPTIONS", &format!("--drain {drain} --json -v"));
                let kept = Kept::at(address);
                let (done, lost) = kept.during(|| w.run(&format!("gracestop {line}")).exits(0));
                if drain == "0" {
                    // The client may not have come to its next request.
                    assert!(lost == 1 || !kept.ask(), "the control lost nothing");
                    continue;
                }
                let done = done.says("draining, with no limit");
                let json = done.says("told 1 kept connection to close").json();
                assert_eq!(
                    (lost, json.warnings(), json.concerns()),
                    (0, vec![], vec![]),
                    "{line}"
                );
            }
        }
    });
}

#[test]
fn the_answer_that_is_awaited_already_is_the_last_and_another_service_on_the_port_gets_none() {
    sandboxed(&[], |w| {
        w.start("./shop web listen=127.0.0.1:8080");
        w.start("./helper web listen=127.0.0.2:8080");
        // The two connections differ only in the server's address.
        let mut clients = [HERE, "127.0.0.2:8080"].map(|address| {
            use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
            let parse = |text: &str| text.parse::<std::net::SocketAddr>().unwrap();
            let socket = net::socket_with(
                AddressFamily::INET,
                SocketType::STREAM,
                SocketFlags::CLOEXEC,
                None,
            )
            .unwrap();
            net::sockopt::set_socket_reuseaddr(&socket, true).unwrap();
            net::bind(&socket, &parse("127.0.0.1:9000")).unwrap();
            net::connect(&socket, &parse(address)).unwrap();
            let mut client = Client::on(socket.into()).unwrap();
            assert!(client.send("/slow"));
            client
        });
        let mut witness = Client::connect(HERE).unwrap();
        until("both requests", || w.events("began").get(1).cloned());

        let job = w.spawn("gracestop stop --name shop --drain forever --drain-idle forever -v");
        wait_for_last_answers(&mut witness);
        job.wait_until_it_says("told 1 kept");
        w.open_gate();
        for (client, is_target) in clients.iter_mut().zip([true, false]) {
            assert!(client.is_answered());
            assert_eq!(client.is_closing, is_target);
        }
        let [_, mut other] = clients.map(Some).map(|it| it.filter(|it| !it.is_closing));
        assert!(
            other
                .as_mut()
                .is_some_and(|it| it.send("/") && it.is_answered() && !it.is_closing)
        );
        drop(witness);
        job.finish().exits(0);
    });
}

#[test]
fn under_an_overlap_a_client_moves_at_the_switch_and_again_on_the_way_back() {
    sandboxed(&[], |w| {
        let old = w.start(&format!("{SHOP} id=old"));
        let kept = Kept::at(HERE);
        let ((), lost) = kept.during(|| {
            let job = w.spawn_restart(&format!(
                "--name shop --overlap --min-uptime 1h -- {SHOP} id=new"
            ));
            kept.wait_for_answers_of("new");
            kill(job.pid(), libc::SIGINT);
            assert_eq!(job.finish().dies_of(libc::SIGINT).json()["serving"], "old");
            kept.wait_for_answers_of("old");
        });
        assert_eq!(lost, 0);
        w.assert_untouched(old);
    });
}

/// The client ignores its last answers, so its packets go through the queue until the end.
#[test]
fn no_client_stalls_and_no_rule_is_left_whatever_happens_to_gracestop() {
    use libc::{SIGINT, SIGKILL, SIGSTOP, SIGTSTP};
    sandboxed(NFT, |w| {
        w.start(SHOP);
        let client = Mutex::new(Client::connect(HERE).unwrap());
        let _busy = slow_request(w, HERE, "/slow");
        let ask = || {
            let mut client = client.lock().unwrap();
            client.send("/status/200") && client.is_answered()
        };
        let goes_on = || {
            let before = w.events("checked").len();
            until("the client to go on", || {
                w.events("checked").get(before + 3).cloned()
            });
        };
        let ((), answers) = during(1, ask, || {
            for signal in [SIGINT, SIGKILL, SIGTSTP, SIGSTOP] {
                for moment in ["refusing", "draining", "told"] {
                    let job = w.spawn("gracestop stop --name shop --drain forever -v");
                    job.wait_until_it_says(moment);
                    job.signal_group(signal);
                    let is_halted = || matches!(state(job.pid()), Some('T' | 'Z'));
                    until("gracestop to halt", || is_halted().then_some(()));
                    goes_on();
                    if signal != SIGSTOP {
                        until("the rules to go", || rules(w).is_empty().then_some(()));
                    }
                    job.kill_group();
                    until("the editor to go", || {
                        running("gracestop").is_empty().then_some(())
                    });
                    assert_eq!(rules(w), "");
                }
            }
        });
        assert!(!answers.contains(&false));
    });
}

#[test]
fn after_a_suspension_it_gives_last_answers_again() {
    sandboxed(NFT, |w| {
        w.start(SHOP);
        let mut client = Client::connect(HERE).unwrap();
        let job = w.spawn("gracestop stop --name shop --drain forever --drain-idle forever");
        until("the editor", || named("last-answers").pop());
        job.signal_group(libc::SIGTSTP);
        until("its suspension", || {
            (state(job.pid()) == Some('T')).then_some(())
        });
        assert!(client.send("/") && client.is_answered() && !client.is_closing);
        job.signal_group(libc::SIGCONT);
        wait_for_last_answers(&mut client);
        drop(client);
        job.finish().exits(0);
    });
}

#[test]
fn if_the_editor_dies_the_drain_warns_and_only_waits() {
    sandboxed(NFT, |w| {
        w.start(SHOP);
        let mut client = Client::connect(HERE).unwrap();
        let job = w.spawn("gracestop stop --name shop --drain forever --drain-idle forever --json");
        wait_for_last_answers(&mut client);
        kill(named("last-answers")[0], libc::SIGKILL);
        job.wait_until_it_says("only waits");
        assert!(client.send("/") && client.is_answered() && !client.is_closing);
        drop(client);
        assert_eq!(job.finish().exits(0).json().warnings(), ["no_gate"]);
    });
}

#[test]
fn pipelined_requests_are_answered_or_if_they_were_in_flight_already_counted() {
    sandboxed(&[], |w| {
        w.start(SHOP);
        let pipeline = |stream: &mut TcpStream, first: &str| {
            let requests =
                [first, "/work", "/work"].map(|path| format!("GET {path} HTTP/1.1\r\n\r\n"));
            stream.write_all(requests.concat().as_bytes()).unwrap();
        };
        let [mut early, mut late] = [(); 2].map(|()| TcpStream::connect(HERE).unwrap());
        let mut witness = Client::connect(HERE).unwrap();
        pipeline(&mut early, "/slow");
        w.wait_for("events", "began");
        let job = w.spawn("gracestop stop --name shop --drain forever --drain-idle forever --require-graceful --json -v");
        wait_for_last_answers(&mut witness);
        job.wait_until_it_says("told 1 kept");
        pipeline(&mut late, "/work");
        w.open_gate();

        for (stream, expected) in [(early, [true, false, false]), (late, [false; 3])] {
            let mut client = Client::on(stream).unwrap();
            assert_eq!(
                expected.map(|_| client.is_answered().then_some(client.is_closing)),
                expected.map(Some)
            );
        }
        drop(witness);
        assert_eq!(
            job.finish().exits(9).says("pipelined").json().requests().1,
            2
        );
    });
}

/// A second target keeps the stop going until the request has been sent.
#[test]
fn a_request_that_crosses_the_close_of_an_idle_connection_is_counted_as_cut() {
    sandboxed(&[], |w| {
        w.start("./shop other gate");
        w.start(SHOP);
        let mut client = Client::connect(HERE).unwrap();
        assert!(client.send("/") && client.is_answered());
        let job = w.spawn("gracestop stop --name shop --drain forever --require-graceful --json");
        until("the close", || client.is_closed().then_some(()));
        assert!(client.send("/") && !client.is_answered());
        w.open_gate();
        let json = job.finish().exits(9).json();
        assert_eq!(
            (&json["requests"]["crossed"], json.requests().1),
            (&1.into(), 1)
        );
    });
}

#[test]
fn a_last_answer_is_waited_for_however_long_it_pauses() {
    sandboxed(&[], |w| {
        w.start(SHOP);
        let mut client = slow_request(w, HERE, "/slow/pause");
        let mut witness = Client::connect(HERE).unwrap();
        assert!(witness.send("/") && witness.is_answered());
        let job = w.spawn("gracestop stop --name shop --drain forever -v");
        wait_for_last_answers(&mut witness);
        job.wait_until_it_says("told 1 kept");
        w.open_gate();
        assert!(client.is_answered() && client.is_closing);
        job.finish().exits(0);
    });
}

/// As `ab -k` does.
#[test]
fn a_client_that_waits_for_the_close_after_its_last_answer_gets_it_from_a_server_that_goes_on() {
    sandboxed(&[Root], |w| {
        let pid = w.start(SHOP);
        let _busy = slow_request(w, HERE, "/slow");
        let mut client = Client::connect(HERE).unwrap();
        let job = w.spawn("gracestop stop --name shop --drain forever --require-graceful");
        wait_for_last_answers(&mut client);
        until("the close", || client.is_closed().then_some(()));
        w.assert_untouched(pid);
        w.open_gate();
        job.finish().exits(0);
    });
}

#[test]
fn a_stream_and_a_download_are_waited_for() {
    sandboxed(&[], |w| {
        w.start(SHOP);
        let mut streams = ["/stream", "/download"].map(|path| {
            let mut stream = TcpStream::connect(HERE).unwrap();
            write!(stream, "GET {path} HTTP/1.1\r\n\r\n").unwrap();
            stream.read_exact(&mut [0]).unwrap();
            stream
        });
        let job = w.spawn("gracestop stop --name shop --drain forever --require-graceful");
        job.wait_until_it_says("draining");
        // A hundred ticks of the stream take twice the idle time.
        streams[0].read_exact(&mut [0; 100]).unwrap();
        w.open_gate();
        for stream in &mut streams {
            assert!(std::io::read_to_string(stream).unwrap().ends_with("end"));
        }
        job.finish().exits(0);
    });
}

#[test]
fn a_hold_drains_by_default_and_new_clients_do_not_wait_for_a_connection_that_goes_on() {
    sandboxed(&[], |w| {
        for (option, warnings) in [("--drain 2", vec!["drain_timeout"]), ("", vec![])] {
            w.json("stop --name shop --ok absent", 0);
            w.start(&format!("{SHOP} id=old"));
            // As on an idle WebSocket, the client has spoken last.
            let mut busy = slow_request(w, HERE, "/slow");
            let job = w.spawn_restart(&format!(
                "--name shop --hold-connections {option} --min-uptime 0 -- {SHOP} id=new"
            ));
            job.wait_until_it_says("while new ones still get through");
            if warnings.is_empty() {
                assert_eq!(server_at(HERE).as_deref(), Some("old"));
                w.open_gate();
                assert!(busy.is_answered());
            }
            let done = job.finish().exits(0);
            assert_eq!(done.err.matches("holding new connections").count(), 1);
            assert_eq!(done.json().warnings(), warnings);
        }
    });
}

#[test]
fn without_the_right_the_warning_names_both_cures() {
    sandboxed(&[Root], |w| {
        w.start(&format!("{NOBODY} {SHOP}"));
        let line = format!(
            "{NOBODY} gracestop restart --name shop --overlap --drain 3 --min-uptime 0 --log shop.log --json -- {SHOP}"
        );
        let json = Kept::at(HERE).during(|| w.run(&line)).0.exits(0).json();
        assert!(json.warning("no_gate").contains("CAP_NET_ADMIN"));
        for cure in ["CAP_NET_ADMIN", "--drain 0"] {
            assert!(json.warning("drain_timeout").contains(cure), "{json:?}");
        }
    });
}
