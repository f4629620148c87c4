//! The gate: what it covers, what it leaves alone, and that it never outlives gracestop.
#![cfg(not(feature = "portable"))]

use crate::harness::{http::Client, *};
use Knock::*;
use std::{
    io::ErrorKind,
    net::TcpStream,
    time::{Duration, Instant},
};

const NFT: &[Need] = &[Tool("nft")];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Knock {
    Opens,
    Refused,
    Waits,
}

/// On loopback the kernel answers within the call, however busy the machine is.
fn knock(address: &str) -> Knock {
    match TcpStream::connect_timeout(&address.parse().unwrap(), Duration::from_millis(50)) {
        Ok(_) => Opens,
        // The listener has closed just after the handshake.
        Err(error) if error.kind() == ErrorKind::ConnectionReset => Opens,
        Err(error) if error.kind() == ErrorKind::TimedOut => Waits,
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => Refused,
        Err(error) => panic!("{address}: {error}"),
    }
}

/// Each kind of gate: what closes it, and what it does to a client.
const KINDS: [(&str, Knock); 2] = [
    ("stop --drain 0 SELECTORS -t forever", Refused),
    (
        "restart --hold-connections SELECTORS -t forever --log log -- true",
        Waits,
    ),
];

/// Unlike `--drain 0`, it warns of a gate that cannot be made.
const DRAIN: &str = "stop --drain 1s SELECTORS -t forever";

/// Returns once the gate stands. It stays for as long as a target is `stubborn`.
fn close(w: &World, kind: &str, selectors: &str) -> Job {
    let job = w.spawn(&format!(
        "gracestop {}",
        kind.replace("SELECTORS", selectors)
    ));
    job.wait_until_it_says("sent TERM");
    job
}

fn end(job: Job, signal: i32) -> Done {
    kill(job.pid(), signal);
    job.finish().dies_of(signal)
}

fn rules(w: &World) -> String {
    w.run("nft list ruleset").exits(0).out
}

#[test]
fn it_covers_each_kind_of_listener_and_no_more() {
    sandboxed(NFT, |w| {
        let clients = ["127.0.0.1", "127.0.0.2", "[::1]"];
        // The listener, a stranger beside it, and the clients that the gate stops.
        let cases = [
            (
                "listen=0.0.0.0:PORT",
                "v6only listen=[::]:PORT",
                [true, true, false],
            ),
            ("listen=[::]:PORT", "", [true, true, true]),
            (
                "v6only listen=[::]:PORT",
                "listen=0.0.0.0:PORT",
                [false, false, true],
            ),
            (
                "listen=127.0.0.2:PORT",
                "listen=127.0.0.1:PORT listen=[::1]:PORT",
                [false, true, false],
            ),
            (
                "listen=[::1]:PORT",
                "listen=0.0.0.0:PORT",
                [false, false, true],
            ),
            (
                "listen=[::ffff:127.0.0.1]:PORT",
                "listen=127.0.0.2:PORT listen=[::1]:PORT",
                [true, false, false],
            ),
        ];
        w.start("./helper serve listen=[::]:9000");
        for (port, (listener, stranger, covered)) in (8080..).zip(cases) {
            let with_port = |words: &str| words.replace("PORT", &port.to_string());
            w.start(&format!("./helper serve {}", with_port(stranger)));
            let pid = w.start(&format!("./shop serve stubborn {}", with_port(listener)));
            for (kind, stopped) in KINDS {
                let job = close(w, kind, &format!("--pid {pid}"));
                for (client, is_covered) in clients.into_iter().zip(covered) {
                    let expected = if is_covered { stopped } else { Opens };
                    assert_eq!(knock(&format!("{client}:{port}")), expected, "{listener}");
                    assert_eq!(knock(&format!("{client}:9000")), Opens);
                }
                end(job, libc::SIGTERM);
            }
        }
    });
}

#[test]
fn port_narrows_it() {
    sandboxed(NFT, |w| {
        w.start("./shop serve stubborn listen=[::]:8080 listen=0.0.0.0:8081 udp=0.0.0.0:8080");
        let addresses = [
            "127.0.0.1:8080",
            "127.0.0.2:8080",
            "[::1]:8080",
            "127.0.0.1:8081",
        ];
        let cases = [
            ("shop", [Refused, Refused, Refused, Refused]),
            ("--port 8080", [Refused, Refused, Refused, Opens]),
            ("--port 127.0.0.2:8080", [Opens, Refused, Opens, Opens]),
            (
                "--port 0.0.0.0:8080,8081",
                [Refused, Refused, Opens, Refused],
            ),
            ("--port 8080/udp", [Opens, Opens, Opens, Opens]),
        ];
        for (selectors, expected) in cases {
            let job = close(w, KINDS[0].0, selectors);
            assert_eq!(addresses.map(knock), expected, "{selectors}");
            end(job, libc::SIGTERM);
        }
    });
}

#[test]
fn it_is_gone_however_gracestop_ends() {
    sandboxed(NFT, |w| {
        w.start("./shop serve stubborn listen=127.0.0.1:8080");
        // A panic in a release build is an abort.
        for signal in [libc::SIGKILL, libc::SIGABRT, libc::SIGINT, libc::SIGUSR1] {
            for (kind, stopped) in KINDS {
                let job = close(w, kind, "shop");
                assert_eq!(knock("127.0.0.1:8080"), stopped);
                assert!(rules(w).contains("flags owner"));
                end(job, signal);
                assert_eq!((knock("127.0.0.1:8080"), rules(w)), (Opens, String::new()));
            }
        }
        w.json("stop shop --drain 0 -t 0.1 --no-kill", 5);
        assert_eq!((knock("127.0.0.1:8080"), rules(w)), (Opens, String::new()));
    });
}

#[test]
fn it_expires_while_gracestop_is_suspended_and_only_then() {
    sandboxed(NFT, |w| {
        let [suspended, running] = [8080, 8081].map(|port| {
            w.start(&format!("./shop serve stubborn listen=127.0.0.1:{port}"));
            close(w, KINDS[0].0, &format!("--port {port}"))
        });
        let closed = Instant::now();
        kill(suspended.pid(), libc::SIGSTOP);
        until("both leases to be over", || {
            assert_eq!(knock("127.0.0.1:8081"), Refused);
            let has_outlasted = closed.elapsed() > Duration::from_secs(11);
            (has_outlasted && knock("127.0.0.1:8080") == Opens).then_some(())
        });
        kill(suspended.pid(), libc::SIGCONT);
        until("the gate to close again", || {
            (knock("127.0.0.1:8080") == Refused).then_some(())
        });
        end(running, libc::SIGKILL);
    });
}

#[test]
fn it_lifts_at_once_on_ctrl_z_and_is_back_on_fg() {
    sandboxed(NFT, |w| {
        w.start("./shop serve stubborn listen=127.0.0.1:8080");
        for (kind, stopped) in KINDS {
            let line = kind.replace("SELECTORS", "shop");
            let mut terminal = w.terminal("bash --norc -i");
            terminal.keys(&format!("gracestop {line}\n"));
            terminal.expect("sent TERM");
            terminal.keys("\x1a");
            terminal.expect("Stopped");
            assert_eq!((knock("127.0.0.1:8080"), rules(w)), (Opens, String::new()));
            terminal.keys("fg\n");
            until("the gate", || {
                (knock("127.0.0.1:8080") == stopped).then_some(())
            });
            terminal.keys("\x03");
            terminal.expect("interrupted");
        }
    });
}

#[test]
fn neither_a_hook_nor_a_check_nor_the_command_inherits_it() {
    sandboxed(NFT, |w| {
        w.start("./shop stubborn listen=127.0.0.1:8080 listen=[::1]:8080");
        let job = w.spawn_restart(
            "--name shop --hold-connections -t 0.1 --before-kill './helper id=hook &' \
             --ready-cmd './helper id=check' -- ./shop id=new serve listen=127.0.0.1:8080",
        );
        let children = ["hook", "new", "check"].map(|id| w.ready(id));
        assert_eq!(knock("[::1]:8080"), Waits);
        end(job, libc::SIGKILL);
        assert_eq!(rules(w), "");
        children.into_iter().for_each(|pid| w.assert_untouched(pid));
    });
}

#[test]
fn other_rules_and_open_connections_are_untouched() {
    sandboxed(NFT, |w| {
        w.write(
            "firewall",
            "table inet site { chain input {
                type filter hook input priority 0; policy drop;
                ct state established,related accept
                ip saddr 127.0.0.1 tcp dport 8080 accept
            }; }\n",
        );
        w.run("nft -f firewall").exits(0);
        let before = rules(w);
        w.start("./shop web stubborn listen=[::]:8080");
        for (kind, stopped) in KINDS {
            let mut client = Client::connect("127.0.0.1:8080").unwrap();
            let job = close(w, kind, "shop");
            assert!(client.send("/") && client.is_answered());
            assert_eq!(knock("127.0.0.1:8080"), stopped);
            // What the firewall drops gets no answer from the gate either.
            assert_eq!(knock("[::1]:8080"), Waits);

            // Nor does a reload of the firewall take the gate away.
            w.sh("nft flush ruleset && nft -f firewall").exits(0);
            assert_eq!(knock("127.0.0.1:8080"), stopped);
            end(job, libc::SIGTERM);
            assert_eq!(rules(w), before);
        }
    });
}

#[test]
fn a_port_that_serves_another_process_gets_no_gate() {
    sandboxed(NFT, |w| {
        let sibling = w.start("./helper id=sibling serve reuse listen=0.0.0.0:8080");
        let own = w.start(
            "./shop id=own serve stubborn reuse listen=127.0.0.1:8080 listen=127.0.0.1:8082",
        );
        w.start(
            "./helper id=master serve listen=127.0.0.1:8081 'worker=./shop id=worker stubborn'",
        );
        let cases = [
            (own, sibling, 8080),
            (w.ready("worker"), w.ready("master"), 8081),
        ];
        for (target, other, port) in cases {
            let cause = format!("port {port}/tcp also serves helper ({other}), which is no target");
            // The worker's very socket would outlive it, and that is refused under any options.
            let code = if target == own { 1 } else { 7 };
            let json = w.restart(&format!("--pid {target} --hold-connections -- true"), code);
            assert!(
                json.error().contains(&format!("helper ({other})")),
                "{json:?}"
            );
            w.assert_untouched(target);

            let job = close(w, DRAIN, &format!("--pid {target}"));
            assert_eq!(knock(&format!("127.0.0.1:{port}")), Opens);
            assert_eq!(knock("127.0.0.1:8082") == Refused, target == own);
            end(job, libc::SIGTERM).says(&cause);
        }
    });
}

#[test]
fn a_sibling_that_the_hook_starts_gets_no_gate_either() {
    sandboxed(NFT, |w| {
        w.start("./shop serve stubborn reuse listen=127.0.0.1:8080");
        w.script(
            "hook",
            "./helper serve reuse listen=127.0.0.1:8080 &\n\
                          until grep -q ^ready.helper events; do sleep 0.01; done",
        );
        let job = close(w, DRAIN, "--name shop --pre-stop ./hook");
        assert_eq!(knock("127.0.0.1:8080"), Opens);
        end(job, libc::SIGTERM).says("also serves helper");
    });
}

#[test]
fn two_gates_do_not_collide() {
    sandboxed(NFT, |w| {
        w.start("./shop serve stubborn listen=127.0.0.1:8080");
        w.start("./helper serve stubborn listen=127.0.0.1:8081");
        let both = || ["127.0.0.1:8080", "127.0.0.1:8081"].map(knock);
        let first = close(w, KINDS[0].0, "--port 8080");
        let second = close(w, KINDS[0].0, "--port 8080");
        let third = close(w, KINDS[1].0, "--port 8081");
        end(first, libc::SIGKILL);
        assert_eq!(both(), [Refused, Waits]);
        end(second, libc::SIGTERM);
        assert_eq!(both(), [Opens, Waits]);
        end(third, libc::SIGTERM);
        assert_eq!(both(), [Opens, Opens]);
    });
}

#[test]
fn a_held_client_reaches_the_new_release_from_any_host() {
    sandboxed(&[Tool("nft"), Tool("ip"), Tool("bash")], |w| {
        let far = another_host(w);
        w.run("nft 'table inet site { chain input { type filter hook input priority 0; ct state invalid drop; }; }'").exits(0);
        let clients = [
            ("", "127.0.0.1"),
            ("", "::1"),
            (&far, "192.0.2.1"),
            (&far, "2001:db8::1"),
        ];
        let request = |(prefix, address): (&str, &str)| {
            let talk = r"printf 'GET / HTTP/1.1\r\n\r\n' >&3; head -1 <&3";
            w.spawn(&format!(
                "{prefix} bash -c \"exec 3<>/dev/tcp/{address}/8080 && {talk}\""
            ))
        };
        let shop = "./shop web listen=[::]:8080";
        w.start(&format!("{shop} stubborn"));

        let job = close(w, KINDS[0].0, "shop");
        for client in clients {
            request(client).finish().exits(1).says("refused");
        }
        end(job, libc::SIGTERM);

        w.script(
            "start",
            &format!("until test -e go; do sleep 0.01; done; exec {shop}"),
        );
        let job = w.spawn_restart("--port 8080 --hold-connections -s KILL --ok forced -- ./start");
        job.wait_until_it_says("started");
        let waiting = clients.map(request);
        until("each client to knock", || {
            let knocking = w.sh(&format!(
                "ss -Htn state syn-sent; {far} ss -Htn state syn-sent"
            ));
            (knocking.out.lines().count() == clients.len()).then_some(())
        });
        w.write("go", "");
        job.finish().exits(0);
        for client in waiting {
            client.finish().exits(0).prints("HTTP/1.1 200 OK\r\n");
        }
    });
}

#[test]
fn it_lifts_for_each_port_that_listens_again_and_wholly_at_the_end() {
    sandboxed(NFT, |w| {
        w.start("./shop listen=0.0.0.0:8080 listen=0.0.0.0:8081 listen=127.0.0.1:0");
        let job = w.spawn_restart(
            "--name shop --hold-connections --ready 8080 -v -- ./shop web listen=[::]:8080",
        );
        job.wait_until_it_says("not yet ready: nothing listens on 8081/tcp");
        until("the gate to lift", || {
            (knock("127.0.0.1:8080") == Opens).then_some(())
        });
        assert_eq!(knock("127.0.0.1:8081"), Waits);
        end(job, libc::SIGTERM);
        assert_eq!(knock("127.0.0.1:8081"), Refused);

        w.restart("--name shop --hold-connections -- false", 10);
        assert_eq!(knock("127.0.0.1:8080"), Refused);
    });
}

#[test]
fn the_held_ports_are_checks_but_for_those_that_the_kernel_may_have_chosen() {
    sandboxed(NFT, |w| {
        let old = "./shop serve listen=0.0.0.0:8080 listen=0.0.0.0:8081 listen=127.0.0.1:50001";
        let restart = |options: &str, code| {
            w.json("stop --name shop --ok absent", 0);
            w.start(old);
            let new = "./shop serve listen=0.0.0.0:8080";
            w.restart(
                &format!("--name shop --hold-connections --min-uptime 0 {options} -- {new}"),
                code,
            )
        };
        let json = restart("--ready-cmd true --ready-timeout 0.1", 10);
        assert!(json.warning("not_ready").contains("nothing listens on"));
        assert_eq!(restart("--port 8080", 0).warnings(), [""; 0]);

        w.sh("echo 1024 65535 >/proc/sys/net/ipv4/ip_local_port_range")
            .exits(0);
        let json = restart("--ready-cmd true", 0);
        assert_eq!(json.warnings(), ["not_listening"]);
        assert!(
            json.warning("not_listening")
                .contains("add --ready 0.0.0.0:8081")
        );
    });
}

#[test]
fn no_client_waits_for_the_minimum_uptime() {
    sandboxed(NFT, |w| {
        let shop = "./shop serve listen=127.0.0.1:8080";
        w.start(shop);
        let job = w.spawn_restart(&format!(
            "--port 8080 --hold-connections --min-uptime 1h -- {shop}"
        ));
        w.nth_ready("shop", 2);
        until("the gate to lift", || {
            (knock("127.0.0.1:8080") == Opens).then_some(())
        });
        end(job, libc::SIGTERM);
    });
}

#[test]
fn a_check_does_not_wait_at_it_even_if_a_part_stays_closed() {
    sandboxed(NFT, |w| {
        w.start("./shop listen=127.0.0.1:8080 listen=[::1]:8080");
        let json = w.restart(
            "--name shop --hold-connections --ready 8080 --ready http://127.0.0.1:8080/ \
             --ready-cmd 'nft list ruleset >seen' -- ./shop web listen=127.0.0.1:8080",
            0,
        );
        json.warning("not_listening");
        let seen = w.read("seen");
        assert!(
            seen.contains("::1 . 8080") && !seen.contains("127.0.0.1 . 8080"),
            "{seen}"
        );
    });
}

#[test]
fn without_hold_it_lifts_when_the_targets_are_gone() {
    sandboxed(NFT, |w| {
        w.start("./shop listen=127.0.0.1:8080");
        let job = w.spawn_restart(
            "--name shop --drain 1m --ready-cmd false -- ./shop id=new listen=127.0.0.1:8080",
        );
        w.ready("new");
        assert_eq!(knock("127.0.0.1:8080"), Opens);
        end(job, libc::SIGTERM).says("refusing new connections to 8080/tcp");
    });
}

#[test]
fn it_holds_for_a_release_that_the_hook_has_ended() {
    sandboxed(NFT, |w| {
        w.start("./shop listen=127.0.0.1:8080");
        let job = w.spawn_restart("--port 8080 --hold-connections --pre-stop 'gracestop stop --port 8080' -- ./shop id=new");
        w.ready("new");
        assert_eq!(knock("127.0.0.1:8080"), Waits);
        end(job, libc::SIGTERM);
    });
}

#[test]
fn a_rehearsal_closes_nothing() {
    sandboxed(NFT, |w| {
        let pid = w.start("./shop listen=127.0.0.1:8080");
        let job = w.spawn_restart("--port 8080 --hold-connections --pre-stop ./helper -- true");
        w.ready("helper");
        assert_eq!(rules(w), "");
        end(job, libc::SIGTERM);
        let job = w.spawn_restart("--port 8080 --hold-connections --drain 5s --dry-run -- true");
        job.finish()
            .exits(0)
            .says("holding new connections to 8080/tcp, after a drain of up to 5s");
        w.assert_untouched(pid);
    });
}

#[test]
fn the_message_says_what_is_missing() {
    sandboxed(&[Root], |w| {
        let pid = w.start("./shop demote listen=127.0.0.1:8080");
        let old_kernel = without(libc::SYS_socket, libc::EPROTONOSUPPORT);
        let cases = [(NOBODY, "CAP_NET_ADMIN"), (&old_kernel, "Linux 5.12")];
        for (prefix, missing) in cases {
            let hold = "gracestop restart --name shop --as nobody --log log --hold-connections --pre-stop 'touch hooked'";
            w.run(&format!("{prefix} {hold} -- true"))
                .exits(1)
                .says(missing);
            let drain = w.run(&format!(
                "{prefix} gracestop stop shop --drain 1s --dry-run --json"
            ));
            assert!(drain.exits(0).json().warning("no_gate").contains(missing));
        }
        w.assert_untouched(pid);
        assert!(!w.path("hooked").exists());

        let apart = w.start("unshare --net ./helper listen=0.0.0.0:8080");
        let json = w.restart("--name helper --hold-connections -- true", 1);
        assert!(json.error().contains("another network namespace"));
        w.assert_untouched(apart);
    });
}

#[test]
fn a_release_that_is_down_or_has_no_listener_needs_no_gate() {
    sandboxed(&[Root], |w| {
        let restart =
            "gracestop restart --name shop --log log --hold-connections --ready-cmd true --json";
        let restart = || {
            w.run(&format!("{NOBODY} {restart} -- ./shop"))
                .exits(0)
                .json()
        };
        assert_eq!(restart()["warnings"].as_array().unwrap().len(), 0);
        assert!(restart().warning("no_gate").contains("no target listens"));
    });
}

#[test]
fn it_stays_for_a_release_that_does_not_accept_or_whose_url_fails() {
    sandboxed(NFT, |w| {
        w.start("./shop listen=127.0.0.1:8080 listen=127.0.0.1:8081");
        w.script(
            "start",
            "./helper listen=127.0.0.1:8080 & until test -e go; do sleep 0.01; done; kill $!; wait
                           exec ./shop web listen=127.0.0.1:8080 listen=127.0.0.1:8081",
        );
        let url = "--ready http://localhost:8080/status/503";
        let job = w.spawn_restart(&format!(
            "--name shop --hold-connections {url} -v -- ./start"
        ));
        w.ready("helper");
        assert_eq!(knock("127.0.0.1:8080"), Waits);

        w.write("go", "");
        job.wait_until_it_says("answered 503");
        assert_eq!(
            ["127.0.0.1:8080", "127.0.0.1:8081"].map(knock),
            [Waits, Waits]
        );
        w.open_gate();
        job.finish().exits(0);
    });
}

#[test]
fn it_closes_again_if_the_listener_does() {
    sandboxed(NFT, |w| {
        w.start("./shop listen=127.0.0.1:8080");
        let job = w.spawn_restart("--name shop --hold-connections --min-uptime 1h -- ./shop id=new serve unlisten gate listen=127.0.0.1:8080");
        until("the gate to lift", || {
            (w.events("ready new").len() == 1 && knock("127.0.0.1:8080") == Opens).then_some(())
        });
        kill(w.ready("new"), libc::SIGTERM);
        until("it to close", || {
            (knock("127.0.0.1:8080") == Waits).then_some(())
        });
        end(job, libc::SIGTERM);
    });
}
