//! Drains of every kind of traffic, whose clients check each byte that they receive. The clients are
//! those of `tests/services/wires`. Each control is the same signal to the same clients, with no drain.

use super::*;
use std::collections::BTreeMap;

pub const WIRES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/wires");

const MOST_CONTROLS: usize = 5;

/// The way from the clients to the server.
pub struct Route {
    name: &'static str,
    /// A prefix that runs the clients.
    prefix: String,
    host: &'static str,
}

pub struct Server {
    /// The name by which the clients know it. Their own server has none.
    protocol: &'static str,
    command: String,
    says: &'static str,
    /// It ends the server's sessions at once.
    signal: &'static str,
}

/// How often each kind of client has had each result.
struct Results(BTreeMap<(String, String), usize>);

/// The folder of its programs.
pub fn newest_postgresql(w: &World) -> String {
    let newest = w.sh("ls -dv /usr/lib/postgresql/*/bin | tail -n 1");
    newest.exits(0).out.trim().to_owned()
}

pub fn loopback() -> [Route; 2] {
    [("loopback, IPv4", "127.0.0.1"), ("loopback, IPv6", "::1")].map(|(name, host)| Route {
        name,
        prefix: String::new(),
        host,
    })
}

/// The link loses 3% of its packets each way. They have their true size, and their checksums count.
pub fn lossy(w: &World) -> [Route; 2] {
    let far = another_host(w);
    w.write(
        "loss.nft",
        "table inet loss { chain arriving { type filter hook prerouting priority -400
         iifname { near, far } meta l4proto tcp numgen random mod 100 < 3 drop; }; }\n",
    );
    for (prefix, device) in [("", "near"), (&far, "far")] {
        w.sh(&format!(
            "{prefix} ethtool -K {device} tx off rx off && {prefix} nft -f loss.nft"
        ))
        .exits(0);
    }
    [
        ("3% loss, IPv4", "192.0.2.1"),
        ("3% loss, IPv6", "2001:db8::1"),
    ]
    .map(|(name, host)| Route {
        name,
        prefix: far.clone(),
        host,
    })
}

impl Server {
    pub fn web() -> Server {
        Server {
            protocol: "",
            command: format!("{WIRES} serve"),
            says: "> ready",
            signal: "TERM",
        }
    }

    pub fn redis() -> Server {
        let command = "/usr/bin/redis-server --protected-mode no --save ''".into();
        Server {
            protocol: "redis",
            command,
            says: "Ready to accept",
            signal: "TERM",
        }
    }

    /// `postgres` starts a server whose data is in `data`.
    pub fn postgresql(w: &World, postgres: &str) -> Server {
        std::fs::write(w.path("data/pg_hba.conf"), "host all all all trust\n").unwrap();
        let command = format!("{postgres} -k '' -h '*'");
        Server {
            protocol: "postgresql",
            command,
            says: "ready to accept",
            signal: "INT",
        }
    }

    fn stop(&self, w: &World, route: &Route, length: &str, options: &str) -> (Json, Results) {
        let Server {
            protocol,
            command,
            says,
            signal,
        } = self;
        let server = w.spawn(command);
        server.wait_until_it_says(says);
        let clients = w.spawn(&format!(
            "{} {WIRES} {length} {} {protocol}",
            route.prefix, route.host
        ));
        clients.wait_until_it_says("> ready");
        let json = w.json(
            &format!("stop --pid {} -s {signal} {options}", server.pid()),
            0,
        );
        server.finish();

        let mut results = BTreeMap::new();
        for line in clients.finish().exits(0).out.lines() {
            let (kind, result) = line.split_once(' ').unwrap();
            assert_ne!(result, "corrupt", "{kind}, {}, {options}", route.name);
            *results.entry((kind.into(), result.into())).or_default() += 1;
        }
        (json, Results(results))
    }

    /// Every session ends by itself, and a kept connection only if it is told to.
    pub fn loses_nothing_in_a_drain(&self, w: &World, route: &Route) {
        let (json, ours) = self.stop(w, route, "finite", "--drain forever --drain-idle forever");
        assert_eq!(
            (ours.of("lost"), json.warnings()),
            (vec![], vec![]),
            "{}",
            route.name
        );
        // The server may not come to write each answer that its client will ask for again.
        let (cut, again) = (json.requests().1, ours.count("again"));
        assert!(
            cut <= again && (cut > 0) == (again > 0),
            "{cut} cut, {again} to ask again"
        );
        if self.protocol.is_empty() {
            let mut told = ours.of("told");
            told.retain(|&(kind, _)| kind != "pipelined");
            let expected = [
                ("answers", 16),
                ("downloads", 1),
                ("events", 1),
                ("lookalikes", 1),
                ("uploads", 1),
            ];
            assert_eq!(told, expected, "{}", route.name);
        }

        // A stop that falls between two sessions of a database's only client loses nothing.
        let mut controls = (0..MOST_CONTROLS).map(|_| self.stop(w, route, "finite", "").1);
        let control = controls
            .find(|control| control.count("lost") > 0)
            .expect("the control lost nothing, so the scenario proves nothing");
        print(&format!(
            "| drain | {} | {} | 0 of {}, and {again} to ask again | {} |\n",
            if self.protocol.is_empty() {
                "web"
            } else {
                self.protocol
            },
            route.name,
            ours.count("done") + ours.count("told"),
            control.count("lost"),
        ));
    }

    /// No stream or session ends, so each is cut at the drain's limit.
    pub fn loses_no_more_than_without_a_drain(&self, w: &World, route: &Route) {
        let (json, ours) = self.stop(w, route, "endless", "--drain 3s --drain-idle forever");
        let (_, control) = self.stop(w, route, "endless", "");
        // Each connection loses one. Only the client that pipelines may be between two connections.
        let mut endless = control.of("lost");
        endless.retain(|&(kind, _)| kind != "pipelined");
        let lost: usize = endless.iter().map(|(_, count)| count).sum();
        assert_eq!(lost, if self.protocol.is_empty() { 23 } else { 1 });
        assert!(ours.count("lost") > 0);
        assert!(
            ours.of("lost")
                .iter()
                .all(|loss| control.of("lost").contains(loss)),
            "{:?}",
            ours.0
        );

        // The warning has a number for each kind of connection that has kept the drain.
        let warning = json.warning("drain_timeout");
        let numbers = warning
            .split([' ', ';'])
            .take_while(|word| !word.is_empty());
        let named: usize = numbers.flat_map(str::parse::<usize>).sum();
        assert!(named >= ours.count("lost"), "{warning}; {:?}", ours.0);
        assert!(warning.contains("another protocol") && warning.contains("--drain 0"));
    }
}

impl Results {
    /// For each kind that has had this result.
    fn of(&self, wanted: &str) -> Vec<(&str, usize)> {
        let entries = self.0.iter().filter(|((_, result), _)| result == wanted);
        entries
            .map(|((kind, _), &count)| (kind.as_str(), count))
            .collect()
    }

    fn count(&self, wanted: &str) -> usize {
        self.of(wanted).iter().map(|(_, count)| count).sum()
    }
}
