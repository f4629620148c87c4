//! `restart`, from the first signal on.

mod as_started;
mod checks;
mod failures;
mod forgeries;
mod power;
mod readiness;
mod rivals;
mod rollback;
mod start;

use crate::harness::*;
use std::{fs, os::unix::fs::MetadataExt};

/// A check that holds once the stand-in `new` has its handlers.
const NEW_IS_UP: &str = "--ready-cmd 'grep -q ^ready.new events'";

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn it_stops_the_old_release_and_waits_for_the_port_of_the_new() {
    sandboxed(&[], |w| {
        let old = w.start("./shop id=old listen=127.0.0.1:8080 drain=100");
        w.write("shop.log", "earlier\n");
        w.script(
            "start",
            "echo out; echo err >&2; sleep 0.2; exec ./shop id=new serve listen=127.0.0.1:8080",
        );
        let done = w.spawn_restart("--port 8080 -- ./start").finish();
        let json = done
            .exits(0)
            .says("stopped: shop (")
            .says("ready: shop (")
            .json();
        assert_eq!(json["outcome"], "ready");
        assert_eq!(json.targets(), [old]);
        assert!(w.drained("old"));
        assert_eq!(json.started(), w.ready("new"));
        assert!(json["started"]["ready_ms"].as_u64().unwrap() >= 200);
        assert_eq!(json["serving"], "new");
        assert_eq!(json["warnings"].as_array().unwrap().len(), 0);
        assert_eq!(w.read("shop.log"), "earlier\nout\nerr\n");
        w.assert_untouched(json.started());
    });
}

#[test]
fn nothing_to_stop_is_no_fault_and_with_no_check_it_must_live_for_a_second() {
    sandboxed(&[], |w| {
        let json = w.restart("--name shop -- ./shop", 0);
        assert_eq!(json["outcome"], "ready");
        assert!(json.elapsed_ms() >= json["started"]["ready_ms"].as_u64().unwrap() + 1000);
        assert_eq!(json.started(), w.ready("shop"));
    });
}

#[test]
fn the_command_keeps_nothing_of_its_caller() {
    sandboxed(&[Tool("flock")], |w| {
        let restart = "gracestop restart --name sleep --log shop.log --write-pidfile pid \
                       --ready-cmd true -- sleep 1000";
        // `cat` ends only once nobody holds its pipe.
        w.sh(&format!(
            "trap '' HUP INT QUIT USR1 TSTP 40; ulimit -Sn 777; \
             flock lock env --block-signal=TERM {restart} 7>&1 2>&1 </etc/passwd | cat"
        ))
        .exits(0);
        let pid: i32 = w.read("pid").trim().parse().unwrap();
        w.run("flock --nonblock lock true").exits(0);
        assert_eq!(count_of(pid, "fd"), 3);
        assert_eq!(
            fs::read_link(format!("/proc/{pid}/fd/0"))
                .unwrap()
                .as_os_str(),
            "/dev/null"
        );
        assert_eq!(status_of(pid, "NSsid:"), pid.to_string());
        assert_eq!(status_of(pid, "SigIgn:"), "0".repeat(16));
        assert_eq!(status_of(pid, "SigBlk:"), "0".repeat(16));
        assert!(w.read(&format!("/proc/{pid}/limits")).contains(" 777 "));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_daemon_is_the_new_release_and_the_pid_file_follows_it() {
    sandboxed(&[], |w| {
        let args = "--pidfile shop.pid --write-pidfile shop.pid --ready 8080 -- \
                    ./shop hops=2 then_serve=127.0.0.1:8080 'worker=./helper'";
        for round in 1..=3 {
            let json = w.restart(args, 0);
            let daemon = w.nth_ready("shop", round);
            w.nth_ready("helper", round);
            assert_eq!(json.started(), daemon);
            assert_eq!(w.read("shop.pid"), format!("{daemon}\n"));
            assert_eq!(running("shop"), [daemon]);
        }
        assert_eq!(
            fs::metadata(w.path("shop.pid")).unwrap().mode() & 0o777,
            0o644
        );
    });
}

#[test]
fn a_start_script_may_leave_the_work_to_another() {
    sandboxed(&[], |w| {
        let job = w.spawn_restart(&format!(
            "--name shop {NEW_IS_UP} -- sh -c 'sleep 0.2; echo asked'"
        ));
        w.wait_for("shop.log", "asked");
        let new = w.start("./shop id=new");
        assert_eq!(job.finish().exits(0).json().started(), new);

        let json = w.restart("--name helper --ready-timeout 0.3 -- true", 10);
        assert!(
            json.warning("not_ready")
                .contains("has exited, and no process matches")
        );
    });
}

#[test]
fn a_release_that_fails_is_not_ready_at_once_and_its_last_lines_are_shown() {
    sandboxed(&[], |w| {
        w.start("./shop");
        w.write("shop.log", "an earlier failure\n");
        w.script(
            "start",
            r"seq 5000; printf '\tat Shop.main\033[2J\n'; exit 3",
        );
        let job =
            w.spawn_restart("--name shop --ready-timeout forever -q --ok absent,forced -- ./start");
        let done = job.finish().exits(10).says("exited with status 3");
        let done = done.says("| 5000\n").says(r"|     at Shop.main\u{1b}[2J");
        assert!(done.err.lines().count() < 25);
        assert_eq!(done.json()["started"]["ready_ms"], serde_json::Value::Null);

        let done = w
            .spawn_restart("--name shop -- sh -c 'echo only this; kill -SEGV $$'")
            .finish();
        let done = done.exits(10).says("died of SEGV").says("| only this");
        assert!(!done.err.contains("5000"));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_daemon_that_fails_is_not_ready_at_once_however_soon_it_does() {
    sandboxed(&[], |w| {
        for life in ["0", "0.3"] {
            let daemon = format!("while kill -0 $$; do sleep 0.001; done; sleep {life}");
            let args = "--name shop --ready 8080 --ready-timeout forever";
            let json = w.restart(&format!("{args} -- sh -c '({daemon}) &'"), 10);
            assert!(json.warning("not_ready").contains("has exited"));
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_release_that_is_late_is_left_as_it_is() {
    sandboxed(&[], |w| {
        let job = w.spawn_restart("--name shop --ready 8080 --ready-timeout 0.3 -- ./shop");
        let done = job.finish().exits(10).says("nothing listens on 8080/tcp");
        let json = done.says("is left running").json();
        assert_eq!(json.started(), w.ready("shop"));
        w.assert_untouched(json.started());
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn what_a_hook_or_the_calling_shell_has_left_is_not_the_release() {
    sandboxed(&[], |w| {
        w.start("./shop");
        w.script(
            "hook",
            "(while ! test -s shop.log; do sleep 0.01; done; ./helper id=hook &) &",
        );
        w.script(
            "start",
            "echo up; until grep -q ^ready.hook events; do sleep 0.01; done; sleep 0.2 &",
        );
        let done = w.sh(
            "setsid ./helper & exec gracestop restart --name shop --log shop.log \
                         --pre-stop ./hook --ready 8080 --ready-timeout forever -- ./start",
        );
        done.exits(10).says("has exited");
    });
}

#[test]
fn after_kill_or_a_concern_it_starts_and_the_exit_code_still_says_so() {
    sandboxed(&[], |w| {
        let new = "--ready-cmd true -- ./shop stubborn";
        w.start("./shop stubborn");
        let json = w.restart(&format!("--name shop -t 0.1 {new}"), 4);
        assert_eq!(json.started(), w.nth_ready("shop", 2));
        assert!(json["started"]["ready_ms"].is_u64());
        w.restart(&format!("--name shop -t 0.1 --ok forced {new}"), 0);
        w.nth_ready("shop", 3);
        assert_eq!(
            w.restart("--name shop -t 0.1 --ok forced -- false", 10)["outcome"],
            "not_ready"
        );

        if cfg!(not(feature = "portable")) {
            w.start("./shop exit=1");
            let json = w.restart(&format!("--name shop --require-graceful {new}"), 9);
            assert_eq!(json.concerns(), ["crashed"]);
            assert!(alive(json.started()));
        }
    });
}

#[test]
fn the_command_does_not_start_beside_a_survivor_or_a_newcomer() {
    sandboxed(&[], |w| {
        let survivor = w.start("./shop stubborn");
        let done = w
            .spawn_restart("--name shop -t 0.1 --no-kill -- touch started")
            .finish();
        done.exits(5).says("COMMAND was not started");
        kill(survivor, libc::SIGKILL);

        w.start("./helper gate");
        let job = w.spawn_restart("--name helper --ok respawned -- touch started");
        w.wait_until_asked("helper");
        let newcomer = w.start("./helper id=newcomer");
        w.open_gate();
        let json = job.finish().exits(8).json();
        assert!(json["started"].is_null() && json.elapsed_ms() >= 2000);
        w.assert_untouched(newcomer);
        assert!(!w.path("started").exists());
    });
}

#[test]
fn selectors_that_miss_the_new_release_get_a_warning() {
    sandboxed(&[], |w| {
        w.start("./shop release-1");
        // Only its start script matches.
        w.script("release-1", "sleep 0.2; exec ./shop id=new");
        let json = w.restart(&format!("release-1 {NEW_IS_UP} -- ./release-1"), 0);
        assert!(
            json.warning("unmatched")
                .contains("the next restart would miss it")
        );
    });
}

#[test]
fn a_pattern_may_start_with_a_dash() {
    sandboxed(&[], |w| {
        let old = w.start("./shop -Dapp=shop");
        let json = w.restart(
            "--pattern -Dapp=shop --word --ready-cmd true -- ./shop -Dapp=shop",
            0,
        );
        assert_eq!(json.targets(), [old]);
    });
}

#[test]
fn as_gives_the_command_and_its_files_to_that_user() {
    sandboxed(&[Root], |w| {
        w.start("./shop demote");
        let command = "sh -c 'echo $HOME $USER $LOGNAME; exec ./shop id=new'";
        let args = format!(
            "--name shop --as nobody {KEEP_WORLD} --write-pidfile pid {NEW_IS_UP} -- {command}"
        );
        let pid = w.restart(&args, 0).started();
        assert_eq!(status_of(pid, "Uid:"), ["65534"; 4].join("\t"));
        assert_eq!(status_of(pid, "Gid:"), ["65534"; 4].join("\t"));
        assert_eq!(status_of(pid, "Groups:"), "65534");
        assert_eq!(w.read("shop.log"), "/nonexistent nobody nobody\n");
        for file in ["shop.log", "pid"] {
            assert_eq!(fs::metadata(w.path(file)).unwrap().uid(), 65534);
        }

        let pid = w
            .restart("--name shop --as root --ready-cmd true -- ./shop", 0)
            .started();
        assert_eq!(status_of(pid, "Uid:"), ["0"; 4].join("\t"));
    });
}

#[test]
fn it_needs_no_privilege() {
    sandboxed(&[Root], |w| {
        let old = w.start(&format!("{NOBODY} ./shop"));
        let restart = format!("{NOBODY} gracestop restart --name shop --log shop.log --json");
        let json = w
            .run(&format!("{restart} {NEW_IS_UP} -- ./shop id=new"))
            .exits(0)
            .json();
        assert_eq!(
            (json.targets(), json.started()),
            (vec![old], w.ready("new"))
        );
    });
}

#[test]
fn once_a_signal_is_out_a_dropped_connection_does_not_end_it() {
    sandboxed(&[], |w| {
        w.start("./shop id=old gate");
        let check = "--ready-cmd 'test -e go'";
        let mut command = w.command(&format!(
            "gracestop restart --name shop --log shop.log {check} -- ./shop id=new"
        ));
        let piped = std::process::Stdio::piped;
        let mut restart = command.stdout(piped()).stderr(piped()).spawn().unwrap();
        w.wait_until_asked("old");
        drop((restart.stdout.take(), restart.stderr.take()));
        kill(restart.id() as i32, libc::SIGHUP);
        w.open_gate();
        let new = w.ready("new");
        kill(restart.id() as i32, libc::SIGHUP);
        w.write("go", "");
        assert_eq!(restart.wait().unwrap().code(), Some(0));
        w.assert_untouched(new);
    });
}

#[test]
fn a_hook_may_stop_the_service_so_hup_is_ignored_from_there_on() {
    sandboxed(&[], |w| {
        let hook = "--pre-stop 'gracestop stop --name shop; kill -HUP $PPID'";
        w.start("./shop");
        let json = w.restart(
            &format!("--name shop {hook} {NEW_IS_UP} -- ./shop id=new"),
            0,
        );
        assert_eq!(json.started(), w.ready("new"));

        let hook = "--pre-stop 'gracestop stop --name shop; exec ./helper'";
        let job = w.spawn_restart(&format!("--name shop -v {hook} -- ./shop"));
        job.wait_until_it_says("is gone");
        kill(job.pid(), libc::SIGTERM);
        let done = job
            .finish()
            .dies_of(libc::SIGTERM)
            .says("so the service is down\n");
        assert!(done.json()["serving"].is_null());
    });
}

#[test]
fn an_interruption_says_what_is_running() {
    sandboxed(&[], |w| {
        let old = w.start("./shop id=old gate");
        let command = "--ready-cmd false -- ./shop id=new";

        let job = w.spawn_restart(&format!(
            "--name shop --pre-stop './helper id=hook' {command}"
        ));
        w.ready("hook");
        kill(job.pid(), libc::SIGTERM);
        let done = job.finish().dies_of(libc::SIGTERM);
        assert_eq!(
            done.says("nothing was stopped or started").json()["serving"],
            "old"
        );
        w.assert_untouched(old);

        let job = w.spawn_restart(&format!("--name shop {command}"));
        w.wait_until_asked("old");
        kill(job.pid(), libc::SIGINT);
        let done = job.finish().dies_of(libc::SIGINT);
        let done = done.says(&format!("shop ({old}) still running"));
        let done = done.says("COMMAND was not started, so the service is down once");
        assert!(done.json()["started"].is_null());

        w.open_gate();
        let job = w.spawn_restart(&format!("--name shop {command}"));
        let new = w.ready("new");
        // As a terminal does it.
        job.signal_group(libc::SIGINT);
        let done = job.finish().dies_of(libc::SIGINT);
        let done = done.says(&format!("the new release, shop ({new}), is left running"));
        assert_eq!(done.json().started(), new);
        w.assert_untouched(new);
    });
}
