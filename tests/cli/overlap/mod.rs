//! `restart --overlap`: who gets the clients, and when it goes back.
#![cfg(not(feature = "portable"))]

mod listeners;
mod runner;
mod runner_mishaps;
mod scripts;

use crate::harness::{
    http::{Client, during, server_at},
    *,
};
use std::{thread::sleep, time::Duration};

pub const HERE: &str = "127.0.0.1:8080";
pub const OLD: &str = "./shop id=old web listen=127.0.0.1:8080";
pub const NEW: &str = "./shop id=new web listen=127.0.0.1:8080";

/// Its answer is 503 until `World::open_gate`.
pub const URL: &str = "--ready http://127.0.0.1:8080/status/503";

pub fn overlap(w: &World, rest: &str) -> Job {
    w.spawn_restart(&format!("--name shop --overlap {rest}"))
}

pub fn a_client() -> Option<String> {
    sleep(Duration::from_millis(2));
    server_at(HERE)
}

#[track_caller]
pub fn assert_all_reach(id: &str) {
    for _ in 0..20 {
        assert_eq!(server_at(HERE).as_deref(), Some(id));
    }
}

/// With no program on its group, the kernel gives a second listener its share.
#[track_caller]
fn assert_nothing_steers(w: &World) {
    let sibling = w.start("./helper id=sibling web reuse listen=127.0.0.1:8080");
    let reached = Vec::from_iter((0..60).map(|_| server_at(HERE).unwrap()));
    assert!(reached.iter().any(|id| id == "sibling") && reached.iter().any(|id| id != "sibling"));
    kill(sibling, libc::SIGKILL);
    until("the sibling to go", || (!alive(sibling)).then_some(()));
}

pub fn is_traced(pid: i32) -> bool {
    status_of(pid, "TracerPid:") != "0"
}

#[test]
fn the_new_release_gets_clients_once_its_checks_hold_and_the_old_one_goes_last() {
    sandboxed(&[], |w| {
        let old = w.start(OLD);
        w.write("pid", format!("{old}\n"));
        let options = "--ready-cmd 'echo >tried; test -e go' \
            --pre-stop 'echo $GRACESTOP_PIDS >hooked; until test -e done; do sleep 0.01; done' --write-pidfile pid";
        let job = overlap(w, &format!("{URL} {options} --min-uptime 0 -- {NEW}"));
        let (json, reached) = during(2, a_client, || {
            w.wait_for("events", "checked new");
            assert_all_reach("old");
            assert_eq!(w.read("pid"), format!("{old}\n"));

            w.open_gate();
            w.wait_for("tried", "\n");
            assert_all_reach("old");
            assert_eq!(w.read("hooked"), "");

            w.write("go", "");
            w.wait_for("hooked", "\n");
            assert_all_reach("new");
            assert!(!is_traced(w.ready("new")));
            w.assert_untouched(old);

            w.write("done", "");
            job.finish().exits(0).json()
        });
        assert!(!reached.contains(&None));
        assert!(
            w.events("checked old").is_empty(),
            "the checks reach the new release alone"
        );
        assert_eq!(
            (json.targets(), json.started(), &json["serving"]),
            (vec![old], w.ready("new"), &"new".into())
        );
        assert_eq!((json.warnings(), json.concerns()), (vec![], vec![]));
        assert_eq!(
            [w.read("hooked"), w.read("pid")],
            [old, json.started()].map(|pid| format!("{pid}\n"))
        );
        assert_nothing_steers(w);
    });
}

#[test]
fn a_bad_release_gets_no_client_and_is_stopped() {
    sandboxed(&[], |w| {
        let old = w.start(OLD);
        w.write("pid", format!("{old}\n"));
        w.script("daemon", &format!("setsid -f {NEW} stubborn; echo 1 >pid"));
        let cases = [
            ("sh -c 'echo no database; exit 3'", "exited with status 3"),
            (NEW, "answered 503"),
            ("./daemon", "answered 503"),
            (
                "./shop id=new listen=127.0.0.1:8080",
                "accepted no connection",
            ),
            (
                "./shop id=new web listen=0.0.0.0:8080",
                "binds 0.0.0.0:8080 where the old release listens on 127.0.0.1:8080",
            ),
            (
                "./shop id=new web reuse listen=0.0.0.0:8080",
                "binds 0.0.0.0:8080 where",
            ),
            (
                "./shop id=new web listen=[::ffff:127.0.0.1]:8080",
                "binds [::ffff:127.0.0.1]:8080 where",
            ),
            (
                "./shop id=new web listen=127.0.0.2:8080",
                "binds 127.0.0.2:8080 where",
            ),
        ];
        for (command, cause) in cases {
            let options = "--pidfile pid --write-pidfile pid --pre-stop 'touch hooked' --ready-timeout 2 -t 0.1";
            let (done, reached) = during(2, a_client, || {
                overlap(w, &format!("{URL} {options} -- {command}")).finish()
            });
            let json = done.exits(10).says(cause).says("still serves").json();
            assert!(
                reached.iter().all(|id| id.as_deref() == Some("old")),
                "{command}"
            );
            assert_eq!(
                (&json["serving"], running("shop")),
                (&"old".into(), vec![old])
            );
            assert_eq!(w.read("pid"), format!("{old}\n"));
        }
        assert!(!w.path("hooked").exists());
        w.assert_untouched(old);
        assert_nothing_steers(w);
    });
}

#[test]
fn after_the_switch_it_goes_back_and_lets_the_new_release_finish_its_requests() {
    sandboxed(&[], |w| {
        let old = w.start(OLD);
        let job = overlap(w, &format!("--write-pidfile pid --min-uptime 1h -- {NEW}"));
        job.wait_until_it_says("go to the new release");
        let mut client = Client::connect(HERE).unwrap();
        client.send("/slow");
        w.wait_for("events", "began new");

        kill(job.pid(), libc::SIGINT);
        job.wait_until_it_says("draining");
        assert_all_reach("old");
        w.assert_untouched(w.ready("new"));
        w.open_gate();
        assert!(client.is_answered());

        let json = job
            .finish()
            .dies_of(libc::SIGINT)
            .says("still serves")
            .json();
        assert_eq!(
            (&json["outcome"], &json["serving"]),
            (&"interrupted".into(), &"old".into())
        );
        assert_eq!(
            (json.signals(old), json.signals(w.ready("new"))),
            (vec![], vec!["TERM"])
        );
        assert!(!w.path("pid").exists());
    });
}

#[test]
fn the_old_release_is_said_to_be_stopped_and_the_new_one_to_be_ready_only_at_the_end() {
    sandboxed(&[], |w| {
        let outcomes = |err: &str| {
            let labels = err.lines().filter_map(|line| line.split(": ").nth(1));
            let is_outcome = |label: &&str| ["stopped", "ready", "not_ready"].contains(label);
            Vec::from_iter(labels.filter(is_outcome).map(str::to_owned))
        };
        let old = w.start(OLD);
        let job = overlap(w, &format!("--min-uptime 0 -- {NEW} gate"));
        let done = job
            .finish()
            .exits(0)
            .says(&format!("stopped: shop ({old})"));
        assert_eq!(outcomes(&done.err), ["stopped", "ready"]);

        // The third release dies while the second one is on its way out.
        let third = "./shop id=third web listen=127.0.0.1:8080";
        let job = overlap(w, &format!("--min-uptime 0 -- {third}"));
        w.wait_until_asked("new");
        let third = w.ready("third");
        kill(third, libc::SIGKILL);
        until("the third release to go", || (!alive(third)).then_some(()));
        w.open_gate();
        assert_eq!(
            outcomes(&job.finish().exits(10).err),
            ["stopped", "not_ready"]
        );
    });
}

#[test]
fn with_no_way_back_the_pid_file_names_the_release_that_is_left_running() {
    sandboxed(&[], |w| {
        let old = w.start(OLD);
        w.write("pid", format!("{old}\n"));
        let job = overlap(w, &format!("{URL} --write-pidfile pid -- {NEW}"));
        w.wait_for("events", "checked new");
        kill(old, libc::SIGKILL);
        until("the old release to go", || (!alive(old)).then_some(()));
        kill(job.pid(), libc::SIGINT);
        job.finish().dies_of(libc::SIGINT).says("is left running");
        assert_eq!(w.read("pid"), format!("{}\n", w.ready("new")));
    });
}

#[test]
fn it_goes_back_if_the_new_release_dies_or_the_hook_fails_before_the_first_signal() {
    sandboxed(&[], |w| {
        let old = w.start(OLD);
        let mut client = Client::connect(HERE).unwrap();
        client.send("/slow");
        let job = overlap(w, &format!("--min-uptime 0 --drain forever -- {NEW}"));
        job.wait_until_it_says("draining");
        kill(w.ready("new"), libc::SIGKILL);
        job.finish()
            .exits(10)
            .says("died of KILL")
            .says("still serves");

        let job = overlap(
            w,
            &format!("--min-uptime 0 --require-graceful --pre-stop false -- {NEW}"),
        );
        assert_eq!(job.finish().exits(7).json()["serving"], "old");
        assert_eq!(running("shop"), [old]);
        w.assert_untouched(old);
    });
}

#[test]
fn every_kind_of_server_is_replaced_ten_times_with_clients_here_and_on_another_host() {
    sandboxed(&[Tool("ip"), Tool("bash")], |w| {
        let far = another_host(w);
        let kinds = [
            ("./shop web listen=0.0.0.0:8080", "127.0.0.1 192.0.2.1"),
            (
                "./shop web listen=[::]:8080",
                "127.0.0.1 ::1 192.0.2.1 2001:db8::1",
            ),
            (
                "./shop web v6only listen=[::]:8080 listen=0.0.0.0:8080",
                "::1 192.0.2.1 2001:db8::1",
            ),
            (
                "./shop web listen=[::ffff:192.0.2.1]:8080 listen=127.0.0.1:8081",
                "192.0.2.1",
            ),
            ("./shop web reuse listen=[2001:db8::1]:8080", "2001:db8::1"),
            (
                "./shop web mptcp listen=0.0.0.0:8080",
                "127.0.0.1 192.0.2.1",
            ),
            (
                "./shop web defer listen=0.0.0.0:8080 forward worker=./helper",
                "127.0.0.1 192.0.2.1",
            ),
            (
                "sh -c './shop web listen=0.0.0.0:8080 & exit'",
                "127.0.0.1 192.0.2.1",
            ),
            (
                "sh -c '(setsid -f ./shop web listen=0.0.0.0:8080 &)'",
                "127.0.0.1 192.0.2.1",
            ),
        ];
        for (command, addresses) in kinds {
            let restart = || {
                overlap(w, &format!("--min-uptime 0 -- {command}"))
                    .finish()
                    .exits(0)
                    .json()
            };
            restart();
            until("it to listen", || {
                (!w.run("ss -Hltn sport = 8080").out.is_empty()).then_some(())
            });
            let ask = |address: &str| {
                let prefix = if address.starts_with(['1', ':']) && !address.starts_with("192") {
                    ""
                } else {
                    &far
                };
                let talk = r"printf 'GET / HTTP/1.1\r\n\r\n' >&3; read -r line <&3";
                let one =
                    format!("exec 3<>/dev/tcp/{address}/8080 && {talk} && echo ok || echo failed");
                w.spawn(&format!(
                    "{prefix} bash -c \"until test -e end; do {one}; exec 3>&-; sleep 0.005; done\""
                ))
            };
            let clients = Vec::from_iter(addresses.split(' ').map(ask));
            clients
                .iter()
                .for_each(|client| client.wait_until_it_says("ok"));
            for _ in 0..10 {
                let json = restart();
                assert_eq!(
                    (json.warnings(), json.concerns()),
                    (vec![], vec![]),
                    "{command}: {json:?}"
                );
                assert!(!is_traced(json.started()));
            }
            w.write("end", "");
            for client in clients {
                assert!(
                    !client
                        .finish()
                        .exits(0)
                        .says_nothing()
                        .out
                        .contains("failed"),
                    "{command}"
                );
            }
            w.sh("rm end; gracestop stop --name shop").exits(0);
        }
    });
}

#[test]
fn killed_at_any_stage_it_leaves_the_clients_where_they_were_going() {
    sandboxed(&[], |w| {
        let stages = [
            (
                "-- sh -c 'while :; do true </dev/null; done'".to_owned(),
                "started",
                "old",
            ),
            (format!("{URL} -- {NEW}"), "answered 503", "old"),
            (
                format!("--min-uptime 1h -- {NEW}"),
                "go to the new release",
                "new",
            ),
            (
                format!("--min-uptime 0 -t forever -- {NEW}"),
                "sent TERM",
                "new",
            ),
        ];
        for (rest, words, reached) in stages {
            for signal in [libc::SIGKILL, libc::SIGABRT] {
                w.start(&format!("{OLD} stubborn"));
                let job = w.spawn(&format!("prlimit --core=0 gracestop restart --name shop --overlap -v --log shop.log --write-pidfile pid {rest}"));
                job.wait_until_it_says(words);
                let children =
                    std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", job.pid()))
                        .unwrap();
                kill(job.pid(), signal);
                job.finish().dies_of(signal);

                until("the tracer to go", || {
                    running("gracestop").is_empty().then_some(())
                });
                assert_all_reach(reached);
                for child in children.split_whitespace().map(|pid| pid.parse().unwrap()) {
                    if named("sh").contains(&child) || running("shop").contains(&child) {
                        assert!(!matches!(state(child), Some('t' | 'T')));
                        w.run(&format!(
                            "gracestop stop -s KILL --ok forced,absent --pid {child}"
                        ))
                        .exits(0);
                    }
                }
                w.json("stop --name shop -s KILL", 4);
            }
        }
    });
}

#[test]
fn under_the_tracer_signals_job_control_and_exit_statuses_are_as_ever() {
    sandboxed(&[], |w| {
        w.start(OLD);
        w.script("start", "sh -c 'exit 7'; echo $? >status; sh -c 'kill -USR1 $$'; echo $? >>status; exec ./shop id=new until=USR2 exit=5 web listen=127.0.0.1:8080");
        let job = overlap(w, &format!("{URL} -- ./start"));
        let new = w.ready("new");
        assert!(is_traced(new));
        assert_eq!(w.read("status"), "7\n138\n");

        kill(new, libc::SIGSTOP);
        until("it to stop", || {
            matches!(state(new), Some('t' | 'T')).then_some(())
        });
        kill(new, libc::SIGHUP);
        // Nothing shows that a process stays suspended but time.
        sleep(Duration::from_millis(200));
        assert_eq!(w.got("new"), [""; 0]);
        kill(new, libc::SIGCONT);
        for _ in 0..50 {
            kill(new, 37);
        }
        // Another thread may answer a probe while one is still in the tracer's hands.
        until("every signal", || (w.got("new").len() >= 51).then_some(()));
        assert_eq!(w.signals_caught(new), 51);
        kill(new, libc::SIGUSR2);
        job.finish().exits(10).says("exited with status 5");
    });
}

#[test]
fn it_needs_no_privilege_and_root_can_do_it_for_a_user() {
    sandboxed(&[Root], |w| {
        w.start(&format!("{NOBODY} {OLD}"));
        let restart = "gracestop restart --name shop --overlap --min-uptime 0 --log shop.log";
        let (_, reached) = during(2, a_client, || {
            w.run(&format!("{NOBODY} {restart} -- {NEW}")).exits(0);
            w.run(&format!("{restart} --as nobody {KEEP_WORLD} -- {NEW}"))
                .exits(0);
        });
        assert!(!reached.contains(&None));

        w.run(&format!("{restart} --as root -- {NEW}"))
            .exits(7)
            .says("from nobody to root");
        w.sh("cp shop setuid; chmod u+s setuid").exits(0);
        w.run(&format!("{NOBODY} {restart} -- ./setuid"))
            .exits(7)
            .says("setuid");
    });
}

#[test]
fn where_it_cannot_work_it_is_refused_before_anything_starts() {
    sandboxed(&[], |w| {
        let cases = [
            (
                "reuse listen=127.0.0.1:8080 listen=127.0.0.1:8080",
                String::new(),
                "several listeners",
            ),
            (
                "udp=127.0.0.1:53",
                String::new(),
                "53/udp, and on no TCP port; in its place, use a plain restart",
            ),
            (
                "unix=shop.sock",
                String::new(),
                "/shop.sock, and on no TCP port; in its place, use --drain",
            ),
            (
                "listen=127.0.0.1:8080 unix=both.sock",
                String::new(),
                "unix:both.sock, whose clients cannot be steered",
            ),
            (
                "listen=127.0.0.1:8080 udp=127.0.0.1:8080",
                String::new(),
                "8080/udp, whose clients cannot be steered",
            ),
            (
                "listen=127.0.0.1:8080 comm=mariadbd",
                String::new(),
                "owns its data",
            ),
            (
                "listen=127.0.0.1:8080",
                without(libc::SYS_ptrace, libc::EPERM),
                "tracing is forbidden",
            ),
            (
                "listen=127.0.0.1:8080",
                without(libc::SYS_pidfd_getfd, libc::ENOSYS),
                "older than 5.6",
            ),
            (
                "listen=127.0.0.1:8080",
                "unshare --mount ./little-memory".into(),
                "MiB of memory",
            ),
        ];
        w.write(
            "meminfo",
            "MemTotal: 1000000 kB\nMemFree: 1 kB\nMemAvailable: 1 kB\n",
        );
        w.script(
            "little-memory",
            "mount --bind meminfo /proc/meminfo && exec \"$@\"",
        );
        for (sockets, prefix, cause) in cases {
            let old = w.start(&format!("./shop {sockets}"));
            for dry_run in ["", "--dry-run"] {
                let line = format!(
                    "{prefix} gracestop restart --name shop --overlap {dry_run} --json --log shop.log -- touch started"
                );
                let json = w.run(&line).exits(7).says(cause).json();
                let can_hold = sockets.contains("listen=");
                assert_eq!(json.error().contains("--hold-connections"), can_hold);
                assert_eq!(
                    (&json["error"]["code"], &json["serving"]),
                    (&"no_overlap".into(), &"old".into())
                );
            }
            assert!(!w.path("started").exists());
            w.assert_untouched(old);
            w.json("stop --name shop", 0);
        }

        w.start("./shop accept bare listen=127.0.0.1:8081");
        let _kept = Client::connect("127.0.0.1:8081").unwrap();
        overlap(w, "-- touch started")
            .finish()
            .exits(7)
            .says("SO_REUSEADDR; in its place, use gracestop stop");
        overlap(w, "--hold-connections -- touch started")
            .finish()
            .exits(2);
        assert!(!w.path("started").exists());
    });
}

#[test]
fn with_no_port_the_releases_simply_overlap_and_with_none_running_it_is_a_plain_start() {
    sandboxed(&[], |w| {
        let first = overlap(w, "--min-uptime 0 -- ./shop id=old")
            .finish()
            .exits(0)
            .json()
            .started();
        w.ready("old");
        let job = overlap(
            w,
            "--ready-cmd 'test -e go' --min-uptime 0 -- ./shop id=new",
        );
        assert!(!is_traced(w.ready("new")));
        w.assert_untouched(first);
        w.write("go", "");
        assert_eq!(job.finish().exits(0).json().targets(), [first]);
        assert_eq!(running("shop"), [w.ready("new")]);
    });
}

#[test]
fn what_the_old_release_harms_on_its_way_out_is_put_right_or_named() {
    sandboxed(&[], |w| {
        w.write("registered", "");
        w.start(&format!("{OLD} unix=shop.sock 'cleanup=rm pid shop.sock'"));
        let options = "--port 8080 --write-pidfile pid --min-uptime 0 --ready-cmd 'test -e registered' --ready-timeout 2";
        let job = overlap(
            w,
            &format!("{options} -- {NEW} unix=shop.sock 'cleanup=rm registered'"),
        );
        let json = job.finish().exits(0).json();
        assert!(json.warning("socket_vanished").contains("shop.sock"));
        assert_eq!(w.read("pid"), format!("{}\n", json.started()));

        let json = overlap(w, &format!("{options} -- {NEW}"))
            .finish()
            .exits(10)
            .json();
        assert!(
            json.warning("not_ready")
                .contains("before the old release was stopped")
        );
        assert!(json["serving"].is_null() && alive(json.started()));
    });
}
