//! Other processes in the way of a restart: holders of its ports, newcomers, and other restarts.

use crate::harness::*;

const QUICK: &str = "--ready-cmd true --min-uptime 0";

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_stranger_on_the_port_of_a_check_is_refused() {
    sandboxed(&[], |w| {
        let stranger = w.start("./helper listen=127.0.0.2:8080 listen=0.0.0.0:8081 udp=0.0.0.0:53");
        let old = w.start("./shop listen=127.0.0.1:8080");
        for check in ["8081", "127.0.0.2:8080", "53/udp", "8081 --dry-run"] {
            let json = w.restart(&format!("--name shop --ready {check} -- ./shop"), 7);
            assert!(
                json.error()
                    .starts_with(&format!("helper ({stranger}) holds port"))
            );
            assert_eq!(json["serving"], "old");
        }
        w.assert_untouched(old);
        assert!(!w.path("shop.log").exists());

        // On another address it has not been in the way so far.
        w.restart(
            "--name shop --ready 8080 --min-uptime 0 -- ./shop serve listen=127.0.0.1:8080",
            0,
        );
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_helper_that_has_inherited_the_listener_is_refused_but_a_worker_is_not() {
    sandboxed(&[], |w| {
        w.start("./shop listen=127.0.0.1:8080 'worker=./helper hops=1'");
        let [old, helper] = ["shop", "helper"].map(|id| w.ready(id));
        let json = w.restart(&format!("--name shop {QUICK} -- ./shop"), 7);
        assert!(
            json.error()
                .starts_with(&format!("helper ({helper}) shares"))
        );
        w.assert_untouched(old);
        w.json(&format!("stop --pid {old},{helper}"), 0);

        w.start("./shop forward listen=127.0.0.1:8080 'worker=./helper id=worker'");
        w.nth_ready("shop", 2);
        w.ready("worker");
        w.restart(&format!("--name shop {QUICK} -- ./shop"), 0);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_holder_that_cannot_be_seen_is_refused_too() {
    sandboxed(&[Root], |w| {
        w.start("./helper listen=127.0.0.1:8080");
        let old = w.start(&format!("{NOBODY} ./shop"));
        w.run(&format!(
            "{NOBODY} gracestop restart --name shop --log log --ready 8080 -- ./shop"
        ))
        .exits(7)
        .says("a process that cannot be seen holds port 8080/tcp");
        w.assert_untouched(old);
    });
}

/// Starts `newcomer` while the old release shuts down, and returns how the restart has ended.
fn beside_a_newcomer(w: &World, old: &str, newcomer: &str, code: i32) -> Json {
    let _ = std::fs::remove_file(w.path("gate"));
    let asked = w.got("old").len();
    w.start(&format!("{old} id=old gate TOKEN"));
    let job = w.spawn_restart(&format!("TOKEN {QUICK} -- ./shop TOKEN"));
    until("TERM", || w.got("old").get(asked).cloned());
    let newcomer = w.start(&format!("{newcomer} TOKEN"));
    w.open_gate();
    let json = job.finish().exits(code).json();
    assert_eq!(json.pids("newcomers"), [newcomer]);
    w.assert_untouched(newcomer);
    w.json("stop TOKEN", 0);
    json
}

#[test]
fn a_newcomer_that_only_names_the_service_is_a_warning() {
    sandboxed(&[], |w| {
        let json = beside_a_newcomer(w, "./shop", "./helper backup", 0);
        assert_eq!(
            (json.warnings(), &json["outcome"]),
            (vec!["newcomer"], &"ready".into())
        );

        w.program("python3");
        beside_a_newcomer(w, "./python3 shop.py", "./python3 backup.py", 0);
        beside_a_newcomer(w, "./python3 shop.py", "./python3 -u /opt/shop.py", 8);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_newcomer_that_has_a_port_of_the_service_keeps_the_command_from_starting() {
    sandboxed(&[], |w| {
        let json = beside_a_newcomer(
            w,
            "./shop listen=127.0.0.1:8080",
            "./helper listen=127.0.0.2:8080",
            8,
        );
        assert!(json["started"].is_null());
    });
}

#[test]
fn of_restarts_that_begin_at_once_exactly_one_goes_on() {
    sandboxed(&[], |w| {
        for round in 1..=10 {
            let check = format!("--ready-cmd 'test -e go{round}' --min-uptime 0");
            let jobs = [(); 3].map(|()| w.spawn_restart(&format!("--name shop {check} -- ./shop")));
            until("two to end", || {
                (jobs.iter().filter(|job| !alive(job.pid())).count() == 2).then_some(())
            });
            w.write(&format!("go{round}"), "");
            let mut codes = jobs.map(|job| job.finish().status.code().unwrap());
            codes.sort_unstable();
            assert_eq!(codes, [0, 7, 7]);
            assert_eq!(running("shop"), [w.nth_ready("shop", round)]);
        }
    });
}

#[test]
fn a_restart_is_recognised_under_other_selectors_and_leaves_no_stale_lock() {
    sandboxed(&[], |w| {
        let old = w.start("./shop id=old gate");
        let first =
            w.spawn_restart("--name shop --ready-cmd 'echo >checked; false' -- ./shop id=new");
        let other = |selectors: &str| {
            w.run(&format!(
                "gracestop restart {selectors} --log other.log {QUICK} -- ./shop"
            ))
        };
        let advice = format!(
            "under way; to wait for it, use gracestop wait --pid {}",
            first.pid()
        );

        w.wait_until_asked("old");
        other(&format!("--pid {old}")).exits(7).says(&advice);
        other("--name shop --dry-run").exits(7);
        w.restart(&format!("--name helper {QUICK} -- ./helper"), 0);

        w.open_gate();
        w.wait_for("checked", "\n");
        other("id=new").exits(7).says(&advice);
        kill(first.pid(), libc::SIGKILL);
        first.finish();
        w.ready("new");
        other("--name shop").exits(0);
    });
}

#[test]
fn only_root_and_the_services_own_user_can_be_in_the_way() {
    sandboxed(&[Root], |w| {
        let restart =
            |log: &str| format!("gracestop restart --name shop --log {log} --min-uptime 0");
        let squatter = w.spawn(&format!(
            "{NOBODY} {} --ready-cmd false -- ./helper",
            restart("theirs")
        ));
        w.ready("helper");
        w.run(&format!("{} --as nobody -- ./shop", restart("theirs")))
            .exits(7);
        w.run(&format!("{} -- ./shop", restart("ours"))).exits(0);
        kill(squatter.pid(), libc::SIGKILL);
    });
}
