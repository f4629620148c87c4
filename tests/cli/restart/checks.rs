//! The checks of a restart are about the new release, and go on while it has to stay up.
#![cfg(not(feature = "portable"))]

use crate::{
    harness::{http::during, *},
    overlap::{HERE, NEW, OLD, a_client, assert_all_reach},
};

const WGET: &[Need] = &[Root, Tool("busybox")];
const URL: &str = "--ready http://127.0.0.1:8080/";
const GUARDS: [&str; 2] = ["--overlap", "--hold-connections"];

/// Passes each connection on to the service, as any client would make it.
fn start_proxy(w: &World) {
    w.spawn("busybox nc -ll -p 9090 -e busybox nc 127.0.0.1 8080");
    http::wait_for_port(9090);
}

#[test]
fn a_url_that_holds_while_nothing_matches_is_refused_unless_a_port_is_checked() {
    sandboxed(&[], |w| {
        let old = w.start(OLD);
        for options in ["", "--overlap", "--dry-run"] {
            let json = w.restart(
                &format!("--pidfile gone {URL} {options} -- touch started"),
                7,
            );
            assert!(json.error().contains(&format!("shop ({old})")), "{json:?}");
        }
        assert!(!w.path("started").exists());
        w.assert_untouched(old);

        let second = "./helper web listen=127.0.0.1:8081";
        w.restart(
            &format!("--name helper {URL} --ready 8081 --min-uptime 0 -- {second}"),
            0,
        );
    });
}

#[test]
fn a_command_that_a_missed_release_answers_does_not_make_the_new_one_ready() {
    sandboxed(WGET, |w| {
        let old = w.start(OLD);
        let check = "--ready-cmd 'busybox wget -qO- http://127.0.0.1:8080/' --ready-timeout 1.5";
        let json = w.restart(&format!("id=new {check} -- ./shop id=new"), 10);
        assert!(
            json.warning("not_ready")
                .contains(&format!("asks shop ({old})"))
        );

        // One that has failed at first does depend on the new release.
        let check = "--ready-cmd 'busybox wget -qO- http://127.0.0.1:8080/ && test -e tried || ! touch tried'";
        w.restart(
            &format!("--name helper {check} --min-uptime 0 -- ./helper"),
            0,
        );
    });
}

#[test]
fn nor_does_one_that_goes_through_a_proxy_or_to_a_port_that_both_share() {
    sandboxed(WGET, |w| {
        w.start(&format!("{OLD} reuse"));
        start_proxy(w);
        for (port, words, cause) in [
            (9090, "", "was there before it"),
            (8080, "reuse web listen=127.0.0.1:8080", "shares 8080/tcp"),
        ] {
            let check = format!(
                "--ready-cmd 'busybox wget -qO- http://127.0.0.1:{port}/' --ready-timeout 1.5"
            );
            let json = w.restart(
                &format!("id=v{port} {check} -- ./shop id=v{port} {words}"),
                10,
            );
            assert!(json.warning("not_ready").contains(cause), "{json:?}");
        }
    });
}

#[test]
fn after_a_release_that_listened_another_server_cannot_vouch_for_one_that_does_not() {
    sandboxed(WGET, |w| {
        w.start("./helper web listen=127.0.0.1:9090");
        for check in [
            "--ready http://127.0.0.1:9090/",
            "--ready-cmd 'busybox wget -qO- http://127.0.0.1:9090/'",
        ] {
            w.json("stop --name shop --ok absent", 0);
            w.start(OLD);
            let json = w.restart(
                &format!("--name shop {check} --ready-timeout 1.5 -- ./shop"),
                10,
            );
            assert!(
                json.warning("not_ready")
                    .contains("no port, and the old release did")
            );
        }
    });
}

#[test]
fn a_command_reaches_the_new_release_while_no_client_does() {
    sandboxed(WGET, |w| {
        for guard in GUARDS {
            w.sh("rm -f gate; : >events; gracestop stop -q --name shop --ok absent")
                .exits(0);
            w.start(OLD);
            let check =
                "--ready-cmd 'sleep 0.1; busybox wget -qO- http://127.0.0.1:8080/status/503'";
            let job = w.spawn_restart(&format!(
                "--name shop {guard} {check} --min-uptime 0 -- {NEW}"
            ));
            let gate = w.path("gate");
            let client = || (a_client(), gate.exists());
            let ((), reached) = during(2, client, || {
                until("three tries", || w.events("checked new").get(2).cloned());
                w.open_gate();
                job.finish().exits(0);
            });
            let is_early =
                |(id, has_held): &(Option<String>, bool)| id.as_deref() == Some("new") && !has_held;
            assert!(!reached.iter().any(is_early), "{guard}");
            assert!(w.events("checked old").is_empty());
        }
    });
}

#[test]
fn a_check_through_a_proxy_comes_once_the_clients_are_admitted() {
    sandboxed(WGET, |w| {
        w.start(OLD);
        start_proxy(w);
        for (round, guard) in GUARDS.into_iter().enumerate() {
            let checks = format!(
                "--ready http://127.0.0.1:9090/ \
                 --ready-cmd 'busybox wget -SqO- http://127.0.0.1:9090/ 2>&1 | grep \"Server: v{round}\"'"
            );
            let new = format!("./shop id=v{round} web listen={HERE}");
            // A check that waited at the gate would outlast the test.
            let options = "--hook-timeout 1h --ready-timeout 1h --min-uptime 0";
            w.restart(
                &format!("--name shop {guard} {checks} {options} -- {new}"),
                0,
            );
        }

        let bad =
            format!("--ready http://127.0.0.1:9090/ --ready-timeout 1.5 -- {NEW} unavailable");
        assert_eq!(
            w.restart(&format!("--name shop --overlap {bad}"), 10)["serving"],
            "old"
        );
    });
}

#[test]
fn a_command_that_asks_the_service_and_then_a_proxy_does_not_wait_at_the_gate() {
    sandboxed(WGET, |w| {
        w.start(OLD);
        start_proxy(w);
        let [direct, proxied] =
            [8080, 9090].map(|port| format!("busybox wget -qO- http://127.0.0.1:{port}/"));
        let options =
            format!("--ready-cmd '{direct} && {proxied}' --hook-timeout 1h --ready-timeout 1h");
        let job = w.spawn_restart(&format!(
            "--name shop --hold-connections {options} -- {NEW}"
        ));
        job.finish()
            .exits(0)
            .says("comes once the new release has clients");
    });
}

#[test]
fn a_command_that_asks_a_database_is_not_put_off() {
    sandboxed(WGET, |w| {
        w.start(OLD);
        let check = "--ready-cmd 'busybox nc 127.0.0.1 5432' --ready-timeout 1.5";
        let (_, reached) = during(2, a_client, || {
            w.restart(&format!("--name shop --overlap {check} -- {NEW}"), 10)
        });
        assert!(reached.iter().all(|id| id.as_deref() == Some("old")));
    });
}

#[test]
fn such_a_check_also_comes_after_a_hold_on_a_port_that_the_new_release_does_not_have() {
    sandboxed(&[Root], |w| {
        w.start("./helper web listen=127.0.0.1:9090");
        let shop = "./shop web listen=127.0.0.1:0";
        w.start(shop);
        w.restart(
            &format!("--name shop --hold-connections --ready http://127.0.0.1:9090/ -- {shop}"),
            0,
        );
    });
}

#[test]
fn a_command_that_cannot_be_traced_does_not_wait_at_the_gate() {
    sandboxed(WGET, |w| {
        w.start(OLD);
        let check = "--ready-cmd 'busybox wget -qO- http://127.0.0.1:8080/' --hook-timeout 1h";
        let restart =
            "gracestop restart --name shop --log shop.log --hold-connections --min-uptime 0";
        let prefix = without(libc::SYS_pidfd_getfd, libc::EPERM);
        w.run(&format!("{prefix} {restart} {check} -- {NEW}"))
            .exits(0);
    });
}

#[test]
fn a_setuid_program_in_a_check_keeps_its_rights() {
    sandboxed(WGET, |w| {
        w.sh("cp /usr/bin/id setuid && chmod u+s setuid").exits(0);
        w.start(&format!("{NOBODY} {OLD}"));
        let restart = "gracestop restart --name shop --log shop.log --overlap --min-uptime 0";
        let check = "--ready-cmd './setuid -u >>users'";
        w.run(&format!("{NOBODY} {restart} {check} -- {NEW}"))
            .exits(0);
        assert!(w.read("users").starts_with("0\n"));

        // What runs below it cannot be led, so this would never hold before the switch.
        w.sh("cp /usr/bin/env setuid && chmod u+s setuid").exits(0);
        let check =
            "--ready-cmd './setuid busybox wget -SqO- http://127.0.0.1:8080/ 2>&1 | grep third'";
        w.run(&format!(
            "{NOBODY} {restart} {check} -- ./shop id=third web listen={HERE}"
        ))
        .exits(0);
    });
}

#[test]
fn a_release_that_turns_sick_during_its_minimum_uptime_is_not_ready() {
    sandboxed(&[], |w| {
        for (options, serving) in [("--overlap", "old".into()), ("", serde_json::Value::Null)] {
            w.sh("rm -f sick; gracestop stop -q --name shop --ok absent")
                .exits(0);
            w.start(OLD);
            let checks = format!("{URL} --ready-cmd 'echo >>passed{options}' --min-uptime 1h");
            let job = w.spawn_restart(&format!(
                "--name shop {options} {checks} -- {NEW} sick=sick"
            ));
            w.wait_for(&format!("passed{options}"), "\n\n");
            w.write("sick", "");
            let json = job.finish().exits(10).says("answered 503").json();
            assert_eq!(json["serving"], serving);
            assert_all_reach(if serving.is_null() { "new" } else { "old" });
        }
    });
}

#[test]
fn one_failure_is_passed_over_and_two_in_a_row_are_not() {
    sandboxed(&[], |w| {
        w.script("check", "echo >>tries; ! echo $1 | grep -q $(wc -l <tries)");
        for (failing, code) in [("2", 0), ("23", 10)] {
            w.write("tries", "");
            let options = format!("--min-uptime 0.2 --ready-cmd './check {failing}'");
            w.restart(&format!("--name shop {options} -- ./shop"), code);
            assert_eq!(w.read("tries").len(), 3);
        }
    });
}

#[test]
fn a_release_that_stops_accepting_during_its_minimum_uptime_is_not_ready() {
    sandboxed(&[], |w| {
        let options = "--ready 8080 --ready-cmd 'echo >>passed' --min-uptime 1h --hook-timeout 1";
        let job = w.spawn_restart(&format!("--name shop {options} -- {NEW}"));
        w.wait_for("passed", "\n\n");
        kill(w.ready("new"), libc::SIGSTOP);
        job.finish()
            .exits(10)
            .says("no longer accepts connections on 8080/tcp");
    });
}

#[test]
fn a_release_that_hangs_is_not_waited_for_long_while_the_clients_can_go_back() {
    sandboxed(&[], |w| {
        w.start(OLD);
        let check = "--ready-cmd 'test -e passed && sleep 600; touch passed' --hook-timeout 1h";
        let job = w.spawn_restart(&format!("--name shop --overlap {check} -- {NEW}"));
        job.finish()
            .exits(10)
            .says("has not answered within")
            .says("still serves");
    });
}

#[test]
fn a_crash_loop_below_a_script_is_not_ready() {
    sandboxed(&[], |w| {
        w.script("loop.sh", &format!("while :; do {NEW}; done"));
        let job = w.spawn_restart(
            "--name shop --ready 8080 --ready-cmd 'echo >>passed' --min-uptime 1h -- ./loop.sh",
        );
        for crash in 1..=2 {
            let new = w.nth_ready("new", crash);
            w.write("passed", "");
            w.wait_for("passed", "\n\n");
            kill(new, libc::SIGKILL);
        }
        job.finish().exits(10).says("crash loop");
    });
}

#[test]
fn a_narrower_address_after_a_hold_gets_a_warning() {
    sandboxed(&[Root], |w| {
        w.start("./shop web listen=0.0.0.0:8080");
        let json = w.restart(
            &format!("--name shop --hold-connections --min-uptime 0 -- {NEW}"),
            0,
        );
        assert!(json.warning("not_listening").contains("0.0.0.0:8080"));
    });
}

#[test]
fn the_service_is_said_to_be_down_only_if_that_was_seen() {
    sandboxed(&[], |w| {
        w.start(OLD);
        let missed = w
            .spawn_restart(&format!("--pidfile gone -- {NEW}"))
            .finish()
            .exits(10);
        assert!(!missed.err.contains("is down"), "{missed:?}");
        w.spawn_restart("--name shop -- false")
            .finish()
            .exits(10)
            .says("the service is down");
    });
}
