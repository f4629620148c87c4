//! `restart --overlap` with no COMMAND, where the service is the command of `gracestop run`.

use crate::{
    harness::{
        deploys::{HEALTH, Load, install, rollback_to},
        *,
    },
    overlap::assert_all_reach,
};
use std::fs;

pub const RESTART: &str = "restart --port 8080 --overlap";

/// Starts the release `old` below `run` with these options.
pub fn start(w: &World, options: &str, words: &str) -> (Job, i32) {
    install(w, "old", "", words);
    let run = w.spawn(&format!(
        "gracestop run --chdir current {options} -- ./start"
    ));
    (run, w.ready("old"))
}

#[test]
fn the_new_release_gets_all_from_run_and_nothing_from_the_caller() {
    sandboxed(&[Root], |w| {
        install(w, "old", "", "");
        let run = w.spawn_sh(&format!(
            "umask 027; ulimit -Sn 333; OF_RUN=1 exec {NOBODY} gracestop run --chdir current -- ./start"
        ));
        let old = w.ready("old");
        let surroundings = |pid: i32| {
            let read = |name| w.read(&format!("/proc/{pid}/{name}"));
            let link = |name| fs::read_link(format!("/proc/{pid}/{name}")).unwrap();
            let status = [
                "PPid:", "Uid:", "Gid:", "Umask:", "NSpgid:", "NSsid:", "SigIgn:",
            ];
            let variables = read("environ").replace("releases/new", "releases/old");
            let files = (read("limits"), variables, link("fd/1"), count_of(pid, "fd"));
            (files, status.map(|key| status_of(pid, key)))
        };
        let before = surroundings(old);

        install(w, "new", "", "");
        let done = w.run(&format!(
            "env OF_CALLER=1 gracestop {RESTART} --min-uptime 0 --json"
        ));
        let json = done.exits(0).says("/releases/new\n").json();
        let new = w.ready("new");
        assert_eq!(
            (json.targets(), json.started(), json.warnings()),
            (vec![old], new, vec![])
        );
        until("the knock to be closed", || {
            (surroundings(new) == before).then_some(())
        });
        assert!(
            fs::read_link(format!("/proc/{new}/cwd"))
                .unwrap()
                .ends_with("releases/new")
        );

        kill(run.pid(), libc::SIGTERM);
        run.finish().exits(0);
        assert!(w.drained("new"));
    });
}

#[test]
fn any_selector_of_the_release_or_of_run_finds_it_through_start_scripts() {
    sandboxed(&[], |w| {
        w.script("start", "./shop web listen=127.0.0.1:8080; exit");
        let run = w.spawn("gracestop run ./start");
        w.ready("shop");
        let by_pid = format!("--pid {}", run.pid());
        for (round, selectors) in ["--name shop", "listen=127", &by_pid].iter().enumerate() {
            let old = w.nth_ready("shop", round + 1);
            let targets = vec![parent(old), old];
            let json = w.json(&format!("restart {selectors} --overlap --min-uptime 0"), 0);
            assert_eq!((json.targets(), json.warnings()), (targets, vec![]));
        }
        assert_eq!(running("shop").len(), 1);
    });
}

#[test]
fn the_old_release_gets_the_signals_of_run_unless_restart_has_its_own() {
    sandboxed(&[], |w| {
        let (_run, old) = start(w, "-s USR1 -t 0.2 --stop-cmd 'echo >ran'", "stubborn");
        let json = w.json(&format!("{RESTART} --min-uptime 0"), 4);
        assert_eq!(json.signals(old), ["USR1", "KILL"]);
        assert!(json.warning("manager_warning").contains("--stop-cmd") && !w.path("ran").exists());

        let old = json.started();
        let json = w.json(&format!("{RESTART} --min-uptime 0 -s INT"), 4);
        assert_eq!(json.signals(old), ["INT", "KILL"]);
    });
}

#[test]
fn a_release_that_cannot_start_or_exits_0_is_not_ready_and_is_rolled_back() {
    sandboxed(&[Tool("busybox")], |w| {
        let (_run, old) = start(w, "", "");
        let restart = format!("gracestop {RESTART} {} --json", rollback_to("old"));
        w.sh("ln -sfn releases/missing current").exits(0);
        let json = w
            .run(&restart)
            .exits(10)
            .says("current: No such file")
            .json();
        assert!(json["serving"] == "old" && json["rolled_back"] == true);

        // `run` would exit with a script that leaves a daemon, and stop that.
        install(
            w,
            "daemon",
            "../../shop id=daemon web listen=127.0.0.1:8080 & echo forked >&2; exit",
            "",
        );
        w.run(&restart)
            .exits(10)
            .says("exited with status 0")
            .says("| forked");
        until("the daemon to go", || {
            (running("shop") == [old]).then_some(())
        });
        assert!(fs::read_link(w.path("current")).unwrap().ends_with("old"));
        w.assert_untouched(old);
    });
}

#[test]
fn a_pid_file_that_the_old_release_removes_is_put_right() {
    sandboxed(&[], |w| {
        let (_run, _) = start(w, "", "'cleanup=rm ../../pid'");
        let new = w
            .json(&format!("{RESTART} --min-uptime 0 --write-pidfile pid"), 0)
            .started();
        assert_eq!(w.read("pid"), format!("{new}\n"));
    });
}

#[test]
fn each_orphan_goes_with_its_own_release() {
    sandboxed(&[], |w| {
        let orphan = |id: &str| format!("(../../helper id={id} &)");
        let late = format!(
            "(until test -e ../../cue; do sleep 0.01; done; {}) &",
            orphan("late")
        );
        install(w, "old", &format!("{}; {late}", orphan("early")), "");
        let run = w.spawn_sh("./helper id=inherited & exec gracestop run --chdir current ./start");
        let [old, early, inherited] = ["old", "early", "inherited"].map(|id| w.ready(id));

        // The old release leaves an orphan while the new one starts, which then fails.
        let wait = "until grep -q 'ready late' ../../events && grep -q 'ready ofbad' ../../events; do sleep 0.01; done";
        install(
            w,
            "bad",
            &format!("{}; echo >../../cue; {wait}; exit 1", orphan("ofbad")),
            "",
        );
        w.json(RESTART, 10);
        let late = w.ready("late");
        assert!(w.drained("ofbad") && parent(late) == run.pid());
        [old, early, late]
            .into_iter()
            .for_each(|pid| w.assert_untouched(pid));

        install(w, "new", &orphan("ofnew"), "");
        assert_eq!(
            w.json(RESTART, 0).targets(),
            [early.min(old), early.max(old), late]
        );
        [inherited, w.ready("ofnew")]
            .into_iter()
            .for_each(|pid| w.assert_untouched(pid));
    });
}

#[test]
fn run_does_it_as_pid_1_and_leaves_alone_what_it_has_only_adopted() {
    sandboxed(&[Root], |w| {
        install(w, "old", "", "");
        let engine = w.spawn(&format!(
            "{AS_PID_1} gracestop run --chdir current -- ./start"
        ));
        w.ready("old");
        let init = parent(running("shop")[0]);
        let exec = format!("nsenter --pid --mount --wd --target {init}");
        w.run(&format!("{exec} setsid -f ./helper")).exits(0);
        w.ready("helper");

        let ((), load) = Load::during(|_| {
            for (name, caller) in [("inside", exec.as_str()), ("outside", "")] {
                install(w, name, "", "");
                w.run(&format!("{caller} gracestop {RESTART} {HEALTH}"))
                    .exits(0);
                assert_all_reach(name);
            }
            install(w, "bad", "", "unavailable");
            w.run(&format!(
                "{exec} gracestop {RESTART} {HEALTH} --ready-timeout 0.5"
            ))
            .exits(10);
        });
        assert_eq!((load.failed(), running("shop").len()), (0, 1));
        w.run(&format!("{exec} gracestop restart --name helper --overlap"))
            .exits(7);
        assert!(w.got("helper").is_empty());
        kill(init, libc::SIGTERM);
        engine.finish().exits(0);
    });
}

#[test]
fn after_50_overlaps_run_has_not_grown_and_sleeps() {
    sandboxed(&[], |w| {
        let (run, _) = start(w, "", "exit=3");
        let pid = run.pid();
        let overlap = || drop(w.json(&format!("{RESTART} --min-uptime 0 --drain 0"), 0));
        let size = || {
            // `run` greets the next caller only when it has finished with the last.
            w.run(&format!("gracestop {RESTART} --dry-run")).exits(0);
            let kilobytes = status_of(pid, "RssAnon:").replace(" kB", "");
            (kilobytes.parse::<usize>().unwrap(), count_of(pid, "task"))
        };
        (0..5).for_each(|_| overlap());
        let (memory, threads) = size();
        let descriptors = count_of(pid, "fd");
        (0..50).for_each(|_| overlap());
        let (memory_now, threads_now) = size();
        assert!(
            memory_now <= memory + 64 && threads_now <= threads,
            "{memory} kB, {memory_now} kB"
        );
        until("its descriptors", || {
            (count_of(pid, "fd") <= descriptors).then_some(())
        });

        // Each thread is in a wait with no end, or with one of a day.
        let switches = || {
            w.sh(&format!(
                "grep -h ctxt /proc/{pid}/task/*/status; sleep 1.2"
            ))
            .out
        };
        until("it to sleep", || (switches() == switches()).then_some(()));
        kill(pid, libc::SIGTERM);
        run.finish().exits(3);
    });
}

#[test]
fn another_user_cannot_make_run_start_anything() {
    sandboxed(&[Root], |w| {
        install(w, "old", "", "");
        let run = w.spawn(
            "setpriv --reuid 1 --regid 1 --clear-groups gracestop run --chdir current ./start",
        );
        let old = w.ready("old");
        for selectors in ["--name shop".to_owned(), format!("--pid {}", run.pid())] {
            let done = w.run(&format!("{NOBODY} gracestop restart {selectors} --overlap"));
            done.exits(7)
                .says("may be asked only by whoever may trace it");
        }
        assert_eq!(w.sh("ss -Hxl").out, "", "it has no socket with a name");
        assert_eq!(w.events("started").len(), 1);
        w.assert_untouched(old);
    });
}

#[test]
fn a_run_that_has_no_door_is_refused_and_is_sent_nothing() {
    sandboxed(&[], |w| {
        w.program("older/gracestop");
        let run = w.start("older/gracestop run forward 'worker=./shop web listen=127.0.0.1:8080'");
        let shop = w.ready("shop");
        assert!(w.json(RESTART, 7).error().contains("too old"));
        [run, shop]
            .into_iter()
            .for_each(|pid| w.assert_untouched(pid));
    });
}

#[test]
fn a_run_that_would_start_the_old_code_again_is_refused() {
    sandboxed(&[], |w| {
        install(w, "old", "", "");
        w.spawn_sh("cd current && exec gracestop run --chdir . ./start");
        w.ready("old");
        w.json(&format!("{RESTART} --min-uptime 0"), 0);
        install(w, "new", "", "");
        let advice = format!("--chdir {}", w.path("current").display());
        assert!(w.json(RESTART, 7).error().contains(&advice));
    });
}

#[test]
fn several_runs_are_refused_with_the_selector_of_each() {
    sandboxed(&[], |w| {
        let runs = ["a", "b"].map(|id| w.spawn(&format!("gracestop run ./shop id={id}")));
        let [a, b] = ["a", "b"].map(|id| w.ready(id));
        let json = w.json("restart --name shop --overlap", 7);
        let selectors = runs.each_ref().map(|run| format!("--pid {}", run.pid()));
        assert!(json.error().ends_with(&selectors.join(", ")));
        assert_eq!(
            w.json(&format!("restart {} --overlap", selectors[0]), 0)
                .targets(),
            [a]
        );
        w.assert_untouched(b);
    });
}
