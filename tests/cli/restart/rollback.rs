//! `--rollback` and `--chdir`, with a COMMAND.
#![cfg(not(feature = "portable"))]

use crate::harness::{
    deploys::{HEALTH, Load, install, rollback_to},
    http::server_at,
    *,
};

fn deploy(w: &World, options: &str) -> Done {
    let restart = format!("--name shop --chdir current {HEALTH} {options} -- ./start");
    w.spawn_restart(&restart).finish()
}

fn start_old(w: &World) -> i32 {
    install(w, "old", "", "");
    deploy(w, "--min-uptime 0").exits(0).json().started()
}

#[test]
fn a_hold_lasts_until_the_old_code_serves_again() {
    sandboxed(&[Root, Tool("busybox")], |w| {
        start_old(w);
        let options = format!(
            "--hold-connections --ready-timeout 4 --write-pidfile pid {}",
            rollback_to("old")
        );
        for (round, (before, words)) in [("exit 1", ""), ("", "unavailable")].iter().enumerate() {
            install(w, "bad", before, words);
            let (done, load) = Load::during(|_| deploy(w, &options));
            let json = done.exits(10).says("the old code serves again").json();
            assert!(json["serving"] == "old" && json["rolled_back"] == true);
            assert_eq!((load.failed(), load.answered_by("bad")), (0, 0));
            let again = w.nth_ready("old", round + 2);
            assert_eq!(
                (running("shop"), w.read("pid")),
                (vec![again], format!("{again}\n"))
            );
        }
    });
}

#[test]
fn the_second_try_has_no_pre_stop_hook_no_command_check_and_no_long_soak() {
    sandboxed(&[Tool("busybox")], |w| {
        start_old(w);
        install(w, "bad", "", "");
        let rollback = "--rollback 'echo $GRACESTOP_PIDS >pids; ln -sfn releases/old current'";
        let options =
            "--pre-stop 'echo >>hooks' --ready-cmd false --ready-timeout 4 --min-uptime 1h";
        let json = deploy(w, &format!("{options} {rollback}")).exits(10).json();
        assert_eq!(json["rolled_back"], true);
        assert_eq!(
            [w.read("hooks"), w.read("pids")],
            ["\n".into(), format!("{}\n", w.ready("bad"))]
        );
        assert!(w.drained("bad"));
    });
}

#[test]
fn under_an_overlap_it_only_puts_the_code_back() {
    sandboxed(&[Tool("busybox")], |w| {
        let old = start_old(w);
        install(w, "bad", "exit 1", "");
        let json = deploy(w, &format!("--overlap {}", rollback_to("old")))
            .exits(10)
            .json();
        assert!(json["serving"] == "old" && json["rolled_back"] == true);
        assert!(w.read("current/start").contains("id=old"));
        w.assert_untouched(old);
    });
}

#[test]
fn an_overlap_that_is_interrupted_puts_the_code_back_too() {
    sandboxed(&[Tool("busybox")], |w| {
        start_old(w);
        install(w, "bad", "", "unavailable");
        let options = format!("--overlap {HEALTH} {}", rollback_to("old"));
        let job = w.spawn_restart(&format!("--name shop --chdir current {options} -- ./start"));
        w.ready("bad");
        kill(job.pid(), libc::SIGHUP);
        assert_eq!(
            job.finish().dies_of(libc::SIGHUP).json()["rolled_back"],
            true
        );
        assert!(w.read("current/start").contains("id=old"));
    });
}

#[test]
fn a_script_that_leaves_the_bad_code_in_place_is_found_out() {
    sandboxed(&[], |w| {
        start_old(w);
        let once_ready = "until grep -q \"ready bad $$\" ../../events; do sleep 0.01; done";
        install(
            w,
            "bad",
            &format!("({once_ready}; sleep 2; kill -9 $$) &"),
            "",
        );
        let json = deploy(w, "--min-uptime 1h --rollback true")
            .exits(10)
            .json();
        assert!(json["serving"].is_null() && json["rolled_back"] == false);
    });
}

#[test]
fn so_is_one_whose_only_check_is_left_out_of_the_second_try() {
    sandboxed(&[], |w| {
        start_old(w);
        install(w, "bad", "", "");
        let done = deploy(w, "--ready-cmd false --ready-timeout 4 --rollback true");
        let json = done.exits(10).says("bad, where the failed release").json();
        assert!(json["serving"].is_null() && json["rolled_back"] == false);
    });
}

#[test]
fn a_run_that_only_cleans_up_after_its_command_is_not_ready() {
    sandboxed(&[], |w| {
        w.script("crash", "trap '' TERM; sleep 600 & exit 3");
        let rest = "--name shop --min-uptime 1h -- gracestop run -t forever ./crash";
        let done = w.spawn_restart(rest).finish();
        done.exits(10).says("the command of gracestop run");
    });
}

#[test]
fn if_the_script_fails_nothing_is_started() {
    sandboxed(&[], |w| {
        start_old(w);
        install(w, "bad", "", "unavailable");
        let done = deploy(w, "--ready-timeout 0.5 --rollback 'exit 3'");
        let done = done.exits(10).says("is left running");
        let json = done.says("has not put the old code back").json();
        assert!(json["serving"].is_null() && json["rolled_back"] == false);
        assert!(json.warning("hook_failed").contains("rollback"));
        w.assert_untouched(w.ready("bad"));
    });
}

#[test]
fn old_code_that_fails_too_is_told_with_its_own_cause() {
    sandboxed(&[Tool("busybox")], |w| {
        start_old(w);
        install(w, "old", "echo the schema is too new; exit 2", "");
        install(w, "bad", "echo no database; exit 1", "");
        let done = deploy(w, &rollback_to("old")).exits(10);
        let done = done.says("| no database").says("| the schema is too new");
        let json = done.says("the service is down").json();
        assert!(json["serving"].is_null() && json["rolled_back"] == false);
    });
}

#[test]
fn it_runs_only_for_a_release_that_is_not_ready() {
    sandboxed(&[], |w| {
        start_old(w);
        let options = "--min-uptime 0 --rollback 'echo >ran'";
        assert!(deploy(w, options).exits(0).json()["rolled_back"].is_null());
        std::fs::remove_file(w.path("current/start")).unwrap();
        assert!(deploy(w, options).exits(1).json()["rolled_back"].is_null());
        assert!(!w.path("ran").exists());
    });
}

#[test]
fn chdir_is_rehearsed_and_leaves_the_files_of_gracestop_where_they_are() {
    sandboxed(&[], |w| {
        let old = start_old(w);
        let directory = w.path("releases/old").canonicalize().unwrap();
        assert_eq!(
            std::fs::read_link(format!("/proc/{old}/cwd")).unwrap(),
            directory
        );
        assert!(w.path("shop.log").exists());

        w.script("outer.sh", "true");
        for rest in [
            "--chdir nowhere -- ./start",
            "--chdir current -- sh outer.sh",
        ] {
            assert!(
                w.restart(&format!("--name shop {rest}"), 1)
                    .error()
                    .contains("No such file")
            );
        }
        assert_eq!(server_at("127.0.0.1:8080").unwrap(), "old");
        w.run("gracestop restart --service shop --chdir current")
            .exits(2);
        w.run("gracestop run --chdir nowhere true")
            .exits(126)
            .says("nowhere: No such");
        let both = format!("{0}\n{0}\n", directory.display());
        w.run("gracestop run --chdir current sh -c 'pwd -P; echo $PWD'")
            .prints(&both);
    });
}
