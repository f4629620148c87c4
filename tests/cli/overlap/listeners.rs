//! `restart --overlap` with more listeners than one for each release.
#![cfg(not(feature = "portable"))]

use crate::{
    harness::{http::server_at, *},
    overlap::{HERE, NEW, OLD, assert_all_reach, overlap},
};
use std::collections::BTreeSet;

/// It is among those that the kernel may choose.
const SECOND: &str = "listen=127.0.0.1:50051";

/// A new release that opens its second port once `condition` holds.
fn write_start(w: &World, condition: &str) {
    let wait = format!("until {condition}; do sleep 0.01; done");
    w.script(
        "start",
        &format!("{NEW} & {wait}; exec ./helper id=second web {SECOND}"),
    );
}

#[test]
fn a_port_can_be_bound_while_the_old_release_is_on_its_way_out() {
    sandboxed(&[], |w| {
        w.start(&format!("{OLD} {SECOND} gate"));
        write_start(w, "grep -q 'got old' events");
        let job = overlap(w, "--min-uptime 0 -- ./start");
        w.ready("second");
        w.open_gate();
        assert_eq!(job.finish().exits(0).json().warnings(), [""; 0]);
        assert_eq!(server_at("127.0.0.1:50051").unwrap(), "second");
    });
}

#[test]
fn a_port_that_is_never_bound_gets_a_warning_unless_the_kernel_has_chosen_another() {
    sandboxed(&[], |w| {
        w.start(&format!("{OLD} listen=127.0.0.1:0"));
        let restart = |words: &str| {
            let job = overlap(w, &format!("--min-uptime 0 -- {NEW} {words}"));
            job.finish().exits(0).json()
        };
        assert_eq!(restart(SECOND).warnings(), [""; 0]);
        assert!(
            restart("")
                .warning("not_listening")
                .contains("--ready 50051")
        );
    });
}

#[test]
fn a_command_that_asks_a_port_which_only_the_old_release_has_does_not_hold() {
    sandboxed(&[Tool("busybox")], |w| {
        w.start(&format!("{OLD} {SECOND}"));
        write_start(w, "test -e go");
        let check = "busybox wget -qO- http://127.0.0.1:50051/status/200 || ! echo >>failed";
        let job = overlap(
            w,
            &format!("--ready-cmd '{check}' --min-uptime 0 -- ./start"),
        );
        w.wait_for("failed", "\n\n");
        assert_all_reach("old");
        w.write("go", "");
        job.finish().exits(0);
        assert!(w.events("checked old").is_empty());
    });
}

#[test]
fn it_goes_back_if_the_old_release_replaces_its_listener() {
    sandboxed(&[], |w| {
        let master = w.start(&format!("./shop id=master respawn 'worker={OLD} reuse'"));
        let worker = w.ready("old");
        let job = overlap(
            w,
            &format!("-v --ready http://{HERE}/ --ready-timeout 1h -- {NEW} unavailable"),
        );
        job.wait_until_it_says("answered 503");
        kill(worker, libc::SIGKILL);
        let json = job.finish().exits(10).says("another listener").json();
        assert_eq!(json["serving"], "old");
        w.assert_untouched(master);
        assert_all_reach("old");
    });
}

#[test]
fn each_worker_with_a_listener_of_its_own_gets_clients_even_after_an_interruption() {
    sandboxed(&[], |w| {
        let old = w.start(&format!("{OLD} gate"));
        let worker = |n| format!("'worker=./helper id=w{n} web reuse listen={HERE}'");
        let workers = [1, 2, 3, 4].map(worker).join(" ");
        let all_run = "--ready-cmd 'test $(ss -Hltn | wc -l) -ge 5'";
        let job = overlap(w, &format!("{all_run} -t 1h -- ./shop id=new {workers}"));
        let assert_all_get_some = || {
            let reached = BTreeSet::from_iter((0..200).map(|_| server_at(HERE).unwrap()));
            assert_eq!(Vec::from_iter(reached), ["w1", "w2", "w3", "w4"]);
        };
        w.wait_until_asked("old");
        assert_all_get_some();

        kill(job.pid(), libc::SIGINT);
        job.finish().dies_of(libc::SIGINT);
        assert!((0..20).all(|_| server_at(HERE).unwrap() != "old"));
        w.open_gate();
        until("the old release to go", || (!alive(old)).then_some(()));
        assert_all_get_some();
    });
}

#[test]
fn an_old_release_that_was_only_starting_does_not_pass_the_checks_of_the_new_one() {
    sandboxed(&[], |w| {
        w.sh("mkfifo cue").exits(0);
        let old = w
            .spawn("./shop id=old after=cue web listen=127.0.0.1:8080")
            .pid();
        let job = w.spawn_restart(&format!(
            "--pid {old} --overlap --ready http://127.0.0.1:8080/ -- ./shop id=new"
        ));
        w.ready("new");
        w.sh("echo >cue").exits(0);
        job.finish()
            .exits(10)
            .says("the old release has opened 8080/tcp only now");
        w.assert_untouched(w.ready("old"));
        assert!(w.drained("new"));
    });
}
