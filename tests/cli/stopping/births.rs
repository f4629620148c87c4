//! Processes that are born while gracestop works: which belong to the service, and which do not.
#![cfg(not(feature = "portable"))]

use crate::harness::*;

/// Prefixes that start a service with and without address randomisation.
const LAYOUTS: [&str; 2] = ["", "setarch -R"];

#[test]
fn a_process_that_keeps_forking_and_exiting_is_never_absent() {
    sandboxed(&[], |w| {
        w.start("./helper crowd=300");
        w.spawn("env APP=shop ./shop hops=1000000 pause=200 listen=127.0.0.1:8080");
        w.wait_for("events", "waits");
        for selectors in [
            "shop",
            "--name shop",
            "--exe shop",
            "--env APP=shop",
            "shop --cwd .",
        ] {
            for _ in 0..10 {
                w.json(&format!("list {selectors}"), 0);
            }
        }
        let by_port = w.run("gracestop list --port 8080");
        assert_ne!(by_port.status.code(), Some(3));
    });
}

#[test]
fn wait_goes_on_through_a_double_fork() {
    sandboxed(&[], |w| {
        w.spawn("./shop hops=2 cued");
        w.wait_for("events", "waits");
        let wait = w.spawn("gracestop wait shop -v --poll-interval 1h --json");
        wait.wait_until_it_says("matches");
        w.open_gate();
        let daemon = w.ready("shop");
        wait.wait_until_it_says(&format!("({daemon}) is a descendant"));
        kill(daemon, libc::SIGTERM);
        assert!(wait.finish().exits(0).json().targets().contains(&daemon));
    });
}

#[test]
fn without_proof_wait_warns_of_a_newcomer_and_succeeds() {
    sandboxed(&[Tool("setarch")], |w| {
        w.spawn("setarch -R ./shop hops=2 cued");
        w.wait_for("events", "waits");
        let wait = w.spawn("gracestop wait shop -v --poll-interval 1h --json");
        wait.wait_until_it_says("matches");
        kill(wait.pid(), libc::SIGSTOP);
        w.open_gate();
        let daemon = w.ready("shop");
        kill(wait.pid(), libc::SIGCONT);
        let json = wait.finish().exits(0).json();
        assert_eq!(json["outcome"], "stopped");
        assert_eq!(json.pids("newcomers"), [daemon]);
        assert!(json.warning("respawned").contains("is new"));
    });
}

#[test]
fn a_forking_server_leaves_no_child_and_nobody_waits_for_the_last_call() {
    sandboxed(&[], |w| {
        for _ in 0..20 {
            let pid = w.start("./shop strays=1");
            w.json(&format!("stop --pid {pid} -t forever"), 0);
            assert_eq!(running("shop"), [0; 0]);
        }
    });
}

/// Runs a stop whose hook makes the stand-in `pid` leave an orphan, between two looks.
fn stop_beside_a_stray(w: &World, prefix: &str, args: &str, pid: i32) -> (Json, i32) {
    let count = w.events("strayed").len() + 1;
    let has = |words: &str| format!("[ $(grep -c '^{words} ' events) = {count} ]");
    w.script(
        "stray.sh",
        &format!(
            "kill -USR1 {pid}; until {} && {}; do :; done",
            has("strayed"),
            has("ready stray")
        ),
    );
    let stop = w.run(&format!(
        "{prefix} gracestop stop {args} --poll-interval 1h --pre-stop ./stray.sh --json"
    ));
    (stop.json(), w.nth_ready("stray", count))
}

#[test]
fn an_orphaned_fork_is_a_target() {
    sandboxed(&[], |w| {
        // The second is itself a daemon, so that every other process has to be ruled out.
        for words in ["", "hops=2"] {
            let pid = w.start(&format!("./shop stray {words}"));
            let (json, stray) = stop_beside_a_stray(w, "", &format!("--pid {pid}"), pid);
            assert_eq!(json["outcome"], "stopped");
            assert_eq!(json.signals(stray), ["TERM"]);
            assert_eq!(json.process(stray)["ppid"], 1);
        }
    });
}

#[test]
fn an_orphaned_fork_is_found_without_root_and_where_pids_have_wrapped_or_are_not_shown() {
    sandboxed(&[Root], |w| {
        let check = |prefix: &str, words: &str, before_the_stop: &str| {
            let pid = w.start(&format!("{prefix} ./shop stray {words}"));
            w.sh(before_the_stop).exits(0);
            let (json, stray) = stop_beside_a_stray(w, prefix, &format!("--pid {pid}"), pid);
            assert_eq!(json.signals(stray), ["TERM"]);
            stray
        };
        check(NOBODY, "hops=2", "");
        // This counter belongs to the test's own PID namespace. gracestop and its threads take the
        // last few PIDs.
        let stray = check(
            "",
            "",
            "echo $(($(cat /proc/sys/kernel/pid_max) - 5)) >/proc/sys/kernel/ns_last_pid",
        );
        assert!(stray < 1000, "the PIDs did not wrap");
        check(
            "",
            "",
            "echo '0.00 0.00 0.00 1/100 2' >loadavg; mount --bind loadavg /proc/loadavg",
        );
    });
}

#[test]
fn an_orphaned_fork_is_left_alone_without_proof_or_if_it_is_not_wanted() {
    sandboxed(&[Tool("setarch")], |w| {
        for (line, args) in [
            ("setarch -R ./shop stray first", "first"),
            ("./shop stray second", "second --no-children"),
        ] {
            let pid = w.start(line);
            let (json, stray) = stop_beside_a_stray(w, "", args, pid);
            assert_eq!(json["outcome"], "respawned");
            assert_eq!(json.pids("newcomers"), [stray]);
            w.assert_untouched(stray);
        }
    });
}

#[test]
fn a_masters_replacement_worker_is_never_adopted() {
    sandboxed(&[Tool("setarch")], |w| {
        for (round, layout) in LAYOUTS.into_iter().enumerate() {
            w.spawn(&format!("{layout} ./shop prefork=2 copies=gate"));
            let [first, second] = [1, 2].map(|count| w.nth_ready("fork", 3 * round + count));
            // The second keeps the stop open until the first has been replaced.
            let stop = w.spawn(&format!(
                "gracestop stop --pid {first},{second} --poll-interval 10ms --json"
            ));
            stop.wait_until_it_says("sent TERM");
            kill(first, libc::SIGKILL);
            let replacement = w.nth_ready("fork", 3 * round + 3);
            // With its master gone, only what was noted at the start tells it from a target's fork.
            kill(parent(replacement), libc::SIGKILL);
            until("an orphan", || (parent(replacement) == 1).then_some(()));
            kill(second, libc::SIGKILL);
            assert!(
                !stop
                    .finish()
                    .exits(4)
                    .json()
                    .targets()
                    .contains(&replacement)
            );
            w.assert_untouched(replacement);
        }
    });
}

#[test]
fn the_fork_of_a_sibling_or_of_an_earlier_orphan_is_never_adopted() {
    sandboxed(&[], |w| {
        let original = w.start("./shop stray copies=stray");
        kill(original, libc::SIGUSR1);
        let [target, sibling] = [original, w.nth_ready("stray", 1)];
        w.wait_for("events", "strayed");
        let (json, stray) = stop_beside_a_stray(w, "", &format!("--pid {target}"), sibling);
        assert_eq!(json.targets(), [target]);
        w.assert_untouched(stray);

        let (json, nephew) = stop_beside_a_stray(w, "", &format!("--pid {sibling}"), stray);
        assert_eq!(json.targets(), [sibling]);
        w.assert_untouched(nephew);
    });
}

#[test]
fn nor_is_the_fork_of_an_earlier_orphan_that_has_gone_by_the_next_look() {
    sandboxed(&[], |w| {
        let target = w.start("./shop gate stray copies=stray");
        kill(target, libc::SIGUSR1);
        let job = w.nth_ready("stray", 1);
        w.wait_for("events", "strayed");

        // While it is suspended, it takes no look.
        let stop = w.spawn(&format!(
            "gracestop stop --pid {target} --pre-stop 'kill -STOP $PPID' --json"
        ));
        until("the suspension", || {
            (state(stop.pid()) == Some('T')).then_some(())
        });
        kill(job, libc::SIGUSR1);
        let fork = w.nth_ready("stray", 2);
        kill(job, libc::SIGKILL);
        until("the job to go", || state(job).is_none().then_some(()));
        w.open_gate();
        kill(stop.pid(), libc::SIGCONT);
        assert_eq!(stop.finish().exits(0).json().targets(), [target]);
        w.assert_untouched(fork);
    });
}

#[test]
fn the_worker_of_a_master_that_cannot_be_read_is_never_adopted() {
    sandboxed(&[Root], |w| {
        w.spawn("./shop prefork=2 copies=gate copies=demote");
        let [first, second] = [1, 2].map(|count| w.nth_ready("fork", count));
        let stop = w.spawn(&format!(
            "{NOBODY} gracestop stop --pid {first},{second} --json"
        ));
        stop.wait_until_it_says("sent TERM");
        kill(first, libc::SIGKILL);
        let replacement = w.nth_ready("fork", 3);
        kill(second, libc::SIGKILL);
        assert!(
            !stop
                .finish()
                .exits(4)
                .json()
                .targets()
                .contains(&replacement)
        );
        w.assert_untouched(replacement);
    });
}

#[test]
fn a_new_release_and_a_containers_copy_are_never_adopted() {
    sandboxed(&[Tool("setarch")], |w| {
        for (round, layout) in LAYOUTS.into_iter().enumerate() {
            // All three are daemons, with the same program, arguments and environment.
            let line = format!("{layout} ./shop gate hops=2 release-{round}");
            let old = w.start(&line);
            let stop = w.spawn(&format!(
                "gracestop stop release-{round} --poll-interval 10ms --json"
            ));
            stop.wait_until_it_says("sent TERM");
            let new = w.start(&line);
            let before = running("shop");
            w.write("line", &line);
            w.start("unshare --pid --fork sh -c '$(cat line); exec sleep 600'");
            let is_copy = |pid: &i32| !before.contains(pid);
            let copy = until("the copy alone", || {
                let copies = Vec::from_iter(running("shop").into_iter().filter(is_copy));
                (copies.len() == 1).then(|| copies[0])
            });
            kill(old, libc::SIGKILL);
            let json = stop.finish().exits(8).json();
            assert_eq!(json.targets(), [old]);
            assert_eq!(json.pids("newcomers"), [new]);
            w.assert_untouched(new);
            w.assert_untouched(copy);
        }
    });
}
