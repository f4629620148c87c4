//! One service, and the outcome that it earns.

mod asking;
mod births;
mod concerns;
mod deferrals;
mod diagnosis;
mod families;
mod faults;
mod hooks;
mod killing;
mod last_call;
mod load;
mod loops;
mod terminal;
mod verdict;

use crate::harness::*;

#[test]
fn a_polite_service_is_stopped_once_it_has_drained() {
    anywhere(&[], |w| {
        let pid = w.start("./shop TOKEN drain=100");
        let json = w.json("stop TOKEN", 0);
        assert!(w.drained("shop"));
        assert!(!alive(pid));
        assert_eq!(json["outcome"], "stopped");
        assert_eq!(json.signals(pid), ["TERM"]);
        assert_eq!(
            state(pid),
            Some('Z'),
            "nobody has reaped it, and it still counts as gone"
        );
    });
}

#[test]
fn a_stubborn_service_is_killed_at_the_deadline() {
    anywhere(&[], |w| {
        let pid = w.start("./shop TOKEN stubborn");
        let json = w.json("stop TOKEN -t 0.3", 4);
        assert_eq!(json.signals(pid), ["TERM", "KILL"]);
        assert_eq!(json.process(pid)["outcome"], "forced");
        assert!(json.elapsed_ms() >= 300);
        assert!(!alive(pid));
    });
}

#[test]
fn no_kill_leaves_a_survivor() {
    anywhere(&[], |w| {
        let pid = w.start("./shop TOKEN stubborn");
        assert_eq!(
            w.json("stop TOKEN -t 0.1 --no-kill --ok forced", 5)
                .signals(pid),
            ["TERM"]
        );
        assert!(alive(pid));
    });
}

#[test]
fn ok_changes_the_exit_code_and_not_the_outcome() {
    anywhere(&[], |w| {
        w.json("stop TOKEN", 3);
        assert_eq!(w.json("stop TOKEN --ok absent", 0)["outcome"], "absent");
        w.run("sh -ec 'gracestop stop TOKEN --ok absent; echo deploy'")
            .exits(0)
            .prints("deploy\n");
        w.start("./shop TOKEN stubborn");
        assert_eq!(
            w.json("stop TOKEN -t 0 --ok 'absent, Forced'", 0)["outcome"],
            "forced"
        );
    });
}

#[test]
fn the_first_signal_can_be_chosen() {
    anywhere(&[], |w| {
        for (given, name) in [("sigint", "INT"), ("1", "HUP"), ("RTMIN+3", "RTMIN+3")] {
            let pid = w.start(&format!("./shop TOKEN id={given}"));
            assert_eq!(
                w.json(&format!("stop TOKEN -s {given}"), 0).signals(pid),
                [name]
            );
            assert_eq!(w.got(given), [name]);
        }
        let pid = w.start("./shop TOKEN");
        assert_eq!(
            w.json("stop TOKEN -s KILL -t forever", 4).signals(pid),
            ["KILL"]
        );
    });
}

#[test]
fn a_schedule_goes_from_step_to_step() {
    anywhere(&[], |w| {
        let pid = w.start("./shop TOKEN until=INT");
        assert_eq!(
            w.json("stop TOKEN --schedule TERM/50ms/INT/1m/KILL/5s", 0)
                .signals(pid),
            ["TERM", "INT"]
        );
        let pid = w.start("./shop TOKEN stubborn");
        assert_eq!(
            w.json("stop TOKEN --schedule TERM/50ms/HUP/50ms", 5)
                .signals(pid),
            ["TERM", "HUP"]
        );
    });
}

#[test]
fn a_suspended_service_is_woken() {
    anywhere(&[], |w| {
        let pid = w.start("./shop TOKEN");
        kill(pid, libc::SIGSTOP);
        until("the suspension", || (state(pid) == Some('T')).then_some(()));
        assert_eq!(w.json("stop TOKEN", 0).signals(pid), ["TERM"]);
    });
}

#[test]
fn a_service_that_is_not_suspended_gets_no_cont() {
    anywhere(&[], |w| {
        let pid = w.start("env --block-signal=CONT ./shop TOKEN stubborn");
        w.json("stop TOKEN -t 0.3 --no-kill", 5);
        w.wait_until_asked("shop");
        let nothing_pending = "ShdPnd:\t0000000000000000";
        assert!(
            w.read(&format!("/proc/{pid}/status"))
                .contains(nothing_pending)
        );
    });
}

#[test]
fn a_dry_run_sends_nothing_and_runs_no_hook() {
    anywhere(&[], |w| {
        let pid = w.start("./shop TOKEN");
        let done = w
            .run("gracestop stop TOKEN --dry-run --json --pre-stop 'echo >hook'")
            .exits(0);
        let json = done
            .says("TERM/30s/KILL/5s")
            .says(&format!("first to shop ({pid})"))
            .json();
        assert_eq!(json["outcome"], "matched");
        assert_eq!(json.process(pid)["outcome"], "running");
        assert!(!w.path("hook").exists());
        w.assert_untouched(pid);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn an_ignored_signal_is_a_warning_at_once() {
    sandboxed(&[], |w| {
        for (script, signal) in [("nohup ./shop", "HUP"), ("./shop & wait", "INT")] {
            let pid = w.start_sh(script);
            let stop = w.spawn(&format!(
                "gracestop stop --pid {pid} -s {signal} -t forever --json"
            ));
            stop.wait_until_it_says(&format!("ignores {signal}"));
            kill(pid, libc::SIGTERM);
            assert!(
                stop.finish()
                    .exits(0)
                    .json()
                    .warning("signal_ignored")
                    .contains(signal)
            );
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_signal_that_a_helper_ignores_is_a_warning_only_if_it_stays() {
    sandboxed(&[], |w| {
        let start = |id: &str| {
            w.start(&format!(
                "./shop id={id} 'worker=env --ignore-signal=TERM ./helper id=of-{id}'"
            ));
            (w.ready(id), w.ready(&format!("of-{id}")))
        };
        let (master, helper) = start("a");
        let stop = w.spawn(&format!("gracestop stop --pid {master} -t forever --json"));
        stop.wait_until_it_says(&format!("sent TERM to helper ({helper})"));
        kill(helper, libc::SIGUSR1);
        assert_eq!(
            stop.finish().exits(0).json()["warnings"],
            serde_json::json!([])
        );

        let (master, helper) = start("b");
        let json = w.json(&format!("stop --pid {master} -t 0.3"), 4);
        assert!(
            json.warning("signal_ignored")
                .contains(&format!("helper ({helper})"))
        );
    });
}

#[test]
fn another_users_service_is_denied_without_a_wait() {
    sandboxed(&[Root], |w| {
        let theirs = w.start("./shop id=theirs");
        for verb in [
            "list",
            "stop --dry-run",
            "stop -t forever --ok absent --pre-stop 'echo >hook'",
        ] {
            let json = w
                .run(&format!("{NOBODY} gracestop {verb} shop --json"))
                .exits(6)
                .json();
            assert_eq!(json.process(theirs)["outcome"], "denied");
        }
        let mine = w.start(&format!("{NOBODY} ./shop id=mine"));
        w.run(&format!("{NOBODY} gracestop stop shop -t forever"))
            .exits(6)
            .says("as its user, root");
        assert!(alive(theirs));
        assert!(!alive(mine));
        assert!(!w.path("hook").exists());
    });
}

#[test]
fn a_denied_parent_holds_nobody_and_may_follow_its_child() {
    sandboxed(&[Root], |w| {
        let pid = w.start(&format!("timeout 100 {NOBODY} ./shop"));
        let above = parent(pid);
        // This one keeps the stop open, however long the parent takes.
        w.start(&format!("{NOBODY} ./shop gate"));
        let stop = w.spawn(&format!("{NOBODY} gracestop stop shop -t forever --json"));
        until("the parent to follow", || (!alive(above)).then_some(()));
        w.open_gate();

        let json = stop.finish().exits(0).json();
        assert!(json.signals(above).is_empty());
        assert_eq!(json.signals(pid), ["TERM"]);
    });
}

#[test]
fn a_release_that_starts_during_the_wait_is_left_alone() {
    anywhere(&[], |w| {
        w.start("./shop TOKEN id=old gate");
        let stop = w.spawn("gracestop stop TOKEN --json --poll-interval 10ms");
        w.wait_until_asked("old");
        let new = w.start("./shop TOKEN id=new");
        w.open_gate();
        assert_eq!(stop.finish().exits(8).json().pids("newcomers"), [new]);
        w.assert_untouched(new);
    });
}

#[test]
fn a_supervisor_that_restarts_the_service_is_named() {
    sandboxed(&[], |w| {
        w.program("keeper");
        w.script("launch", "exec ./shop");
        w.start("./keeper respawn worker=./launch");
        let keeper = w.ready("keeper");
        w.ready("shop");
        // This one keeps the stop open, however long the restart takes.
        let last = w.start("./shop id=last gate");
        let stop = w.spawn("gracestop stop shop --settle 0.2 --json");
        until("the restart", || {
            (w.events("ready shop").len() == 2).then_some(())
        });
        w.open_gate();

        let json = stop.finish().exits(8).json();
        assert_eq!(json["newcomers"][0]["ppid"], keeper);
        assert!(
            json.warning("respawned")
                .contains(&format!("keeper ({keeper})"))
        );
        assert!(json.elapsed_ms() >= json.exit_ms(last) + 200);
    });
}

#[test]
fn accepting_a_respawn_does_not_accept_kill() {
    sandboxed(&[], |w| {
        w.start("./shop stubborn");
        w.script(
            "release",
            "setsid -f ./shop id=new; until grep -q new events; do sleep 0.01; done",
        );
        let json = w.json("stop shop -t 0 --before-kill ./release --ok respawned", 4);
        assert_eq!(json["outcome"], "respawned");
        w.assert_untouched(w.ready("new"));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_newcomer_in_a_systemd_unit_is_named_by_the_unit() {
    sandboxed(&[], |w| {
        w.start("./shop id=old gate");
        let stop = w.spawn("gracestop stop shop");
        w.wait_until_asked("old");
        // There is no systemd here, so the file that it would shape is covered with a copy.
        w.write("cgroup", "0::/system.slice/orders.service\n");
        w.run(&format!(
            "mount --bind cgroup /proc/{}/cgroup",
            w.start("./shop id=new")
        ))
        .exits(0);
        w.open_gate();
        stop.finish().exits(8).says("systemctl stop orders.service");
    });
}

#[test]
fn a_target_stays_one_whatever_it_execs() {
    sandboxed(&[], |w| {
        w.script(
            "orders.sh",
            "trap 'exec ./helper stubborn' TERM; ./helper id=child & wait",
        );
        let script = parent(w.start("./orders.sh"));
        w.script(
            "await-exec",
            "until grep -q 'ready helper' events; do sleep 0.01; done",
        );
        let json = w.json(
            "stop orders.sh --no-children -t 0 --before-kill ./await-exec",
            4,
        );
        assert_eq!(json.signals(script), ["TERM", "KILL"]);
        assert_eq!(w.ready("helper"), script);
    });
}

#[test]
fn an_interruption_sends_nothing_more_and_is_passed_on() {
    anywhere(&[], |w| {
        for (id, signal) in [
            ("a", libc::SIGINT),
            ("b", libc::SIGTERM),
            ("c", libc::SIGHUP),
        ] {
            let pid = w.start(&format!("./shop stubborn id={id}"));
            let stop = w.spawn(&format!("gracestop stop --pid {pid} --json"));
            w.wait_until_asked(id);
            kill(stop.pid(), signal);
            let json = stop.finish().dies_of(signal).json();
            assert_eq!(json["outcome"], "interrupted");
            assert_eq!(json.process(pid)["outcome"], "running");
            assert!(alive(pid));
            assert!(state(pid) != Some('T'));
        }
    });
}

#[test]
fn under_nohup_a_hangup_does_not_interrupt() {
    anywhere(&[], |w| {
        w.start("./shop TOKEN gate");
        let stop = w.spawn("nohup gracestop stop TOKEN");
        w.wait_until_asked("shop");
        kill(stop.pid(), libc::SIGHUP);
        w.open_gate();
        stop.finish().exits(0);
    });
}

#[test]
fn wait_sends_nothing_and_ignores_newcomers() {
    anywhere(&[], |w| {
        assert_eq!(w.json("wait TOKEN", 0)["outcome"], "absent");
        let pid = w.start("./shop TOKEN id=old");
        assert_eq!(
            w.json("wait TOKEN -t 50ms", 5).process(pid)["outcome"],
            "survived"
        );
        let wait = w.spawn("gracestop wait TOKEN -v --json");
        wait.wait_until_it_says("matches");
        w.start("./shop TOKEN id=new");
        w.assert_untouched(pid);
        kill(pid, libc::SIGTERM);
        assert_eq!(wait.finish().exits(0).json()["outcome"], "stopped");
    });
}

#[test]
fn wait_follows_new_children_and_needs_no_right_to_signal() {
    sandboxed(&[Root], |w| {
        let pid = w.start("./shop cleanup=./helper");
        let wait = w.spawn(&format!(
            "{NOBODY} gracestop wait --pid {pid} -v --json --poll-interval 10ms"
        ));
        wait.wait_until_it_says("matches");
        kill(pid, libc::SIGTERM);
        let child = w.ready("helper");
        wait.wait_until_it_says(&format!("({child}) is a descendant"));
        kill(pid, libc::SIGKILL);
        wait.wait_until_it_says(&format!("({pid}) is gone"));
        kill(child, libc::SIGTERM);
        assert_eq!(
            wait.finish().exits(0).json().process(child)["outcome"],
            "stopped"
        );
    });
}

#[test]
fn the_drop_in_script_fails_only_when_the_service_may_still_run() {
    sandboxed(&[Root], |w| {
        w.write(
            "drop-in",
            std::fs::read(format!("{PROJECT}/scripts/kill-springboot.sh")).unwrap(),
        );
        w.program("opt/shop/app");
        w.program("opt/pre-shop/app");
        let pid = w.start("opt/shop/app");
        let other = w.start("opt/pre-shop/app");
        w.run("sh drop-in ''").exits(2);
        w.run("sh drop-in ' '").exits(7);
        w.run(&format!("{NOBODY} sh drop-in shop")).exits(6);
        w.run("sh drop-in shop").exits(0).says("KILL in 33s");
        w.run("sh drop-in shop").exits(0).says("absent");
        assert!(!alive(pid));
        w.assert_untouched(other);
    });
}

#[test]
fn the_command_that_resumes_sends_no_second_signal_and_leaves_out_what_was_excluded() {
    sandboxed(&[], |w| {
        w.script("admin", "exec ./helper canary");
        w.start("./shop gate worker=./admin");
        let [shop, canary] = ["shop", "helper"].map(|id| w.ready(id));
        let first = w.spawn("gracestop stop --name shop --exclude canary -s INT -t forever");
        w.wait_until_asked("shop");
        kill(first.pid(), libc::SIGTERM);
        let said = first.finish().dies_of(libc::SIGTERM).err;
        let second = w.spawn(said.rsplit_once("use ").unwrap().1);
        second.wait_until_it_says("waiting for");
        assert_eq!(w.signals_caught(shop), 1);
        w.open_gate();
        second.finish().exits(0);
        assert!(!alive(shop));
        w.assert_untouched(canary);
    });
}
