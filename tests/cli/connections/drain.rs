//! `--drain`.

use crate::harness::{
    http::{Client, slow_request},
    *,
};

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn the_signal_waits_for_the_requests_outside_the_grace_period() {
    sandboxed(&[Root], |w| {
        for (prefix, has_gate) in [("", true), (NOBODY, false)] {
            let _ = std::fs::remove_file(w.path("gate"));
            let pid = w.start("./shop demote web listen=127.0.0.1:8080");
            let mut client = slow_request(w, "127.0.0.1:8080", "/slow");
            let job = w.spawn(&format!(
                "{prefix} gracestop stop shop --drain forever --json"
            ));
            job.wait_until_it_says("draining");
            assert_eq!(Client::connect("127.0.0.1:8080").is_err(), has_gate);
            // A request at work is silent for longer than an idle connection is waited for.
            std::thread::sleep(std::time::Duration::from_millis(700));
            w.assert_untouched(pid);

            w.open_gate();
            assert!(client.is_answered());
            let json = job.finish().exits(0).json();
            assert_eq!(json.requests(), (0, 0));
            assert_eq!(json["warnings"].as_array().unwrap().is_empty(), has_gate);
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_connection_must_have_been_quiet_for_half_a_second() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop web listen=127.0.0.1:8080");
        let mut silent = Client::connect("127.0.0.1:8080").unwrap();
        let mut client = slow_request(w, "127.0.0.1:8080", "/slow");
        let job = w.spawn("gracestop stop shop --drain forever --json");
        job.wait_until_it_says("draining");
        let last_data = std::time::Instant::now();
        w.open_gate();
        assert!(client.is_answered());
        assert_eq!(job.finish().exits(0).json().signals(pid), ["TERM"]);
        // The kernel's clock has ticks of up to 10 ms.
        assert!(last_data.elapsed().as_millis() >= 490);
        assert!(!(silent.send("/") && silent.is_answered()));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_drain_that_does_not_end_is_a_warning_and_the_cut_is_counted() {
    sandboxed(&[], |w| {
        w.start("./shop web listen=127.0.0.1:8080");
        let _client = slow_request(w, "127.0.0.1:8080", "/slow");
        let json = w.json("stop shop --drain 0.3 --pre-stop true", 0);
        assert!(
            json.warning("drain_timeout")
                .contains("about 1 request still in flight")
        );
        assert!(json.elapsed_ms() >= 300);
        assert_eq!(
            (json.requests(), json.concerns()),
            ((1, 1), vec!["requests_cut"])
        );
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_request_that_has_not_been_accepted_or_is_half_closed_counts() {
    sandboxed(&[], |w| {
        w.start("./shop listen=127.0.0.1:8080");
        let _queued = http::send(8080, "/", "").unwrap();
        w.json("stop shop --drain 0.7", 0).warning("drain_timeout");

        w.start("./shop web listen=127.0.0.1:8080");
        let stream = http::send(8080, "/slow", "").unwrap();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        w.wait_for("events", "began");
        w.json("stop shop --drain 0.7", 0).warning("drain_timeout");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_siblings_requests_are_not_waited_for() {
    sandboxed(&[], |w| {
        w.start("./helper web reuse listen=127.0.0.1:8080");
        let mut client = slow_request(w, "127.0.0.1:8080", "/slow");
        w.start("./shop web reuse listen=127.0.0.1:8080");
        w.json("stop --name shop --drain forever", 0)
            .warning("no_gate");
        w.open_gate();
        assert!(client.is_answered());
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_finished_drain_needs_no_handler() {
    sandboxed(&[], |w| {
        let cases = [("listen=127.0.0.1:8080", false), ("", true)];
        for (listener, is_concern) in cases {
            w.start(&format!("./shop strays=100000 {listener}"));
            let json = w.json("stop shop --drain 1m", 0);
            assert_eq!(json.concerns().contains(&"no_handler"), is_concern);
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn an_idle_connection_is_named_or_with_drain_idle_waited_for() {
    sandboxed(&[], |w| {
        let idle_client = || {
            let pid = w.start("./shop web listen=127.0.0.1:8080");
            let mut client = Client::connect("127.0.0.1:8080").unwrap();
            assert!(client.send("/") && client.is_answered());
            (pid, client)
        };
        for (options, is_named) in [("", false), ("--drain 0", false), ("--drain 1m", true)] {
            let _idle = idle_client();
            let done = w
                .run(&format!("gracestop stop shop --json {options}"))
                .exits(0);
            assert_eq!(
                done.err.contains("1 idle connection outlasted the drain"),
                is_named
            );
            assert_eq!(done.json()["requests"]["idle"], 1);
        }

        let _idle = idle_client();
        let json = w.json("stop shop --drain 1.5 --drain-idle forever", 0);
        assert!(
            json.warning("drain_timeout")
                .contains("1 connection open and idle; to go on without those, lower --drain-idle")
        );

        let (pid, client) = idle_client();
        let job = w.spawn("gracestop stop shop --drain forever --drain-idle forever --json");
        job.wait_until_it_says("draining");
        w.assert_untouched(pid);
        drop(client);
        assert_eq!(job.finish().exits(0).json()["requests"]["idle"], 0);

        w.run("gracestop stop shop --drain-idle 1s")
            .exits(2)
            .says("--drain 30s");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_drain_of_0_waits_for_nothing_and_warns_of_nothing() {
    sandboxed(&[Root], |w| {
        for prefix in ["", NOBODY] {
            w.start("./shop demote web listen=127.0.0.1:8080");
            let _client = slow_request(w, "127.0.0.1:8080", "/slow");
            let done = w.run(&format!("{prefix} gracestop stop shop --drain 0 --json"));
            assert!(!done.err.contains("draining"));
            let json = done.exits(0).json();
            assert_eq!((json.warnings(), json.requests()), (vec![], (1, 1)));
        }
    });
}

/// The old release takes its clients slowly, so most are in its queue or in their handshake.
#[test]
#[cfg_attr(feature = "portable", ignore)]
fn the_clients_of_a_full_queue_are_served_or_counted() {
    sandboxed(&[], |w| {
        for drain in ["forever", "0"] {
            w.json("stop --name shop --ok absent", 0);
            w.write("events", "");
            w.start("./shop web dawdles backlog=8 listen=127.0.0.1:8080");
            let ask = || {
                let client = Client::connect("127.0.0.1:8080");
                client.is_ok_and(|mut client| client.send("/work") && client.is_answered())
            };
            let (json, results) = http::during(60, ask, || {
                until("a crowd", || w.events("worked").get(20).cloned());
                let new = "./shop web listen=127.0.0.1:8080";
                w.restart(
                    &format!("--name shop --overlap --min-uptime 0 --drain {drain} -- {new}"),
                    0,
                )
            });
            let lost = results.iter().filter(|is_done| !**is_done).count();
            let is_drained = drain == "forever";
            assert_eq!(
                (lost == 0, json.requests().1 == 0),
                (is_drained, is_drained),
                "{lost}, {json:?}"
            );
        }
    });
}

/// Over a real network all SYNs of a burst come before the first ACK. A rule does that here, so a few
/// clients are left in their handshake, and the others with a SYN cookie.
#[test]
#[cfg_attr(feature = "portable", ignore)]
fn the_clients_that_a_full_queue_has_left_half_way_are_served_under_an_overlap() {
    sandboxed(&[Tool("nft")], |w| {
        w.start("./shop web backlog=8 listen=127.0.0.1:8080");
        let rule = "tcp dport 8080 ip ttl 64 tcp flags & syn == 0 drop";
        w.run(&format!("nft 'table inet far {{ chain input {{ type filter hook input priority 0; {rule}; }}; }}'")).exits(0);
        let mut clients =
            Vec::from_iter((0..60).map(|_| Client::connect("127.0.0.1:8080").unwrap()));
        assert!(clients.iter_mut().all(|client| client.send("/")));

        let job = w.spawn_restart("--name shop --overlap --drain forever --min-uptime 0 -- ./shop web listen=127.0.0.1:8080");
        job.wait_until_it_says("draining");
        // A handshake is silent for longer than an idle connection is waited for.
        std::thread::sleep(std::time::Duration::from_millis(700));
        w.run("nft delete table inet far").exits(0);
        assert_eq!(
            clients
                .iter_mut()
                .map(Client::is_answered)
                .filter(|it| *it)
                .count(),
            60
        );
        assert_eq!(job.finish().exits(0).json().requests(), (0, 0));
    });
}

#[test]
#[cfg(feature = "portable")]
fn where_connections_cannot_be_seen_it_waits_the_whole_time() {
    sandboxed(&[], |w| {
        w.start("./shop web listen=127.0.0.1:8080");
        let json = w.json("stop shop --drain 0.3", 0);
        json.warning("no_gate");
        assert!(json.warning("drain_timeout").contains("no way to see"));
        assert!(json.elapsed_ms() >= 300);
    });
}
