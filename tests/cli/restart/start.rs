//! What could keep COMMAND from starting either does not, or fails before any signal.

use crate::harness::*;

const RESTART: &str = "gracestop restart --name shop --ready-cmd true --min-uptime 0";

#[test]
fn a_log_with_no_room_is_an_error() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        w.sh("mkdir full && mount -t tmpfs -o size=16k none full && ! cat /dev/zero >full/log")
            .exits(0);
        w.write("long", "x".repeat(2000));
        let cases = [
            ("", "full/log", "its disk is full"),
            ("", "full/new", "its disk is full"),
            ("", "/dev/full", "No space left"),
            ("prlimit --fsize=1000", "long", "ulimit -f"),
        ];
        for (prefix, log, cause) in cases {
            w.run(&format!("{prefix} {RESTART} --log {log} -- ./shop"))
                .exits(1)
                .says(cause);
        }
        w.assert_untouched(pid);
        w.sh("ls full && umount full").exits(0).prints("log\n");
    });
}

#[test]
fn the_reader_of_a_fifo_sees_no_close_before_the_start() {
    sandboxed(&[], |w| {
        w.start("./shop");
        w.run("mkfifo fifo").exits(0);
        let reader = w.spawn("cat fifo");
        until("the reader to wait", || {
            (state(reader.pid()) == Some('S')).then_some(())
        });
        w.run(&format!(
            "{RESTART} --log fifo --pre-stop true -- sh -c 'echo said; exec ./shop'"
        ))
        .exits(0);
        reader.wait_until_it_says("said");
    });
}

#[test]
fn a_log_that_the_hook_has_rotated_is_opened_anew() {
    sandboxed(&[], |w| {
        w.start("./shop");
        let hook = "--pre-stop 'mv log log.1'";
        w.run(&format!(
            "{RESTART} --log log {hook} -- sh -c 'echo said; exec ./shop'"
        ))
        .exits(0);
        w.wait_for("log", "said");
    });
}

#[test]
fn a_directory_that_is_deleted_or_closed_is_an_error() {
    sandboxed(&[Root], |w| {
        let pid = w.start("./shop");
        let restart = format!("{RESTART} --log {}", w.path("log").display());
        w.sh(&format!(
            "mkdir gone && cd gone && rmdir ../gone && {restart} -- sleep 600"
        ))
        .exits(1)
        .says("the working directory: it has been deleted");
        w.sh("mkdir -p closed/open && chmod 700 closed").exits(0);
        for directory in ["closed", "closed/open"] {
            w.run(&format!(
                "env -C {directory} {restart} --as nobody -- sleep 600"
            ))
            .exits(1)
            .says(&format!("{directory}: Permission denied"));
        }
        w.assert_untouched(pid);
    });
}

#[test]
fn a_hung_mount_is_an_error() {
    sandboxed(&[Root], |w| {
        let pid = w.start("./shop");
        // Nobody serves it.
        let options = "fd=3,rootmode=40000,user_id=0,group_id=0";
        let mount = w.spawn_sh(&format!(
            "exec 3<>/dev/fuse && mkdir hung && mount -i -t fuse -o {options} none hung && echo mounted && exec sleep 600"
        ));
        mount.wait_until_it_says("mounted");
        for files in ["--log hung/log", "--log log --write-pidfile hung/pid"] {
            w.run(&format!("{RESTART} {files} -- ./shop"))
                .exits(1)
                .says("does not answer");
        }
        w.assert_untouched(pid);
        mount.kill_group();
        w.run("umount -lc hung").exits(0);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn the_command_waits_for_a_listener_that_outlives_its_process() {
    sandboxed(&[], |w| {
        let shop = "./shop uring listen=127.0.0.1:8080";
        for _ in 0..5 {
            let json = w.restart(&format!("--port 8080 --min-uptime 0 -- {shop}"), 0);
            assert_eq!(json.warnings(), [""; 0]);
        }
    });
}

#[test]
fn a_script_that_greps_for_its_service_does_not_find_gracestop() {
    sandboxed(&[Tool("ps")], |w| {
        let found = "ps -ef | grep -v grep | grep shop.jar";
        w.script("start", &format!("{found} && exit; exec ./shop shop.jar"));
        w.script("hook", &format!("test $({found} | wc -l) = 1"));
        for round in 1..=2 {
            let args = "shop.jar --pre-stop ./hook --require-graceful --ready-cmd 'sleep 0.1' --min-uptime 0";
            w.restart(&format!("{args} -- ./start shop"), 0);
            w.nth_ready("shop", round);
        }
    });
}

#[test]
fn as_needs_no_faccessat2() {
    sandboxed(&[Root], |w| {
        w.write("start.sh", "exec ./shop");
        w.script("private.sh", "true");
        w.chmod("private.sh", 0o700);
        for errno in [libc::ENOSYS, libc::EPERM] {
            let prefix = without(libc::SYS_faccessat2, errno);
            let restart = format!("{prefix} {RESTART} --log log --as nobody {KEEP_WORLD} --");
            w.run(&format!("{restart} sh start.sh")).exits(0);
            for command in ["./private.sh", "sh private.sh"] {
                w.run(&format!("{restart} {command}"))
                    .exits(1)
                    .says("Permission denied");
            }
        }
    });
}

#[test]
fn bash_finds_its_script_in_path_and_dash_does_not() {
    sandboxed(&[Tool("bash"), Tool("dash")], |w| {
        w.write("bin/start.sh", "exec ./shop");
        w.run(&format!("{RESTART} --log log -- bash start.sh"))
            .exits(0);
        w.ready("shop");
        w.run(&format!("{RESTART} --log log -- dash start.sh"))
            .exits(1)
            .says("its file start.sh");
    });
}

#[test]
fn a_missing_dev_is_named() {
    sandboxed(&[], |w| {
        w.start("./shop");
        let without_dev = |line: &str| {
            w.run(&format!(
                "unshare -m sh -c 'mount -t tmpfs none /dev && {line}'"
            ))
        };
        without_dev(&format!("{RESTART} --log log -- ./shop"))
            .exits(1)
            .says("/dev/null: No such file");
        without_dev("gracestop stop --name shop --pre-stop true")
            .exits(0)
            .says("/dev/null: No such file");
    });
}
