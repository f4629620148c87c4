//! What can fail first in a restart fails first, and the old release runs on.

use crate::harness::*;
use std::fs;

#[test]
fn wrong_usage_shows_a_valid_form() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        let cases = [
            ("shop -- ./shop", "--log FILE"),
            ("shop --log log ./shop", "-- COMMAND"),
            ("--log log -- ./shop", "say which processes"),
            ("shop --log '' -- ./shop", "empty"),
            ("shop --log log -- ''", "COMMAND is empty"),
            ("shop --log log --as '' -- ./shop", "empty"),
            (
                "shop --log log --write-pidfile ./log -- ./shop",
                "the same file",
            ),
            ("shop --log log --ready 0 -- ./shop", "1 to 65535"),
            ("shop --log log --ready http:// -- ./shop", "URL"),
            (
                "shop --log log --ready https://shop -- ./shop",
                "--ready-cmd",
            ),
            ("shop --log log --ready-timeout soon -- ./shop", "1m30s"),
            ("shop --log log --min-uptime soon -- ./shop", "1m30s"),
            ("shop --log log --min-uptime -1 -- ./shop", "1m30s"),
            ("shop --log log --min-uptime forever -- ./shop", "1m30s"),
            ("shop --log log --keep-env '' -- ./shop", "empty"),
            ("shop --log log --keep-env A,,B -- ./shop", "empty"),
            (
                "shop --log log --keep-env A=1 -- ./shop",
                "names without values",
            ),
            (
                "shop --log log --keep-env 'A B' -- ./shop",
                "JAVA_OPTS,DB_URL",
            ),
            ("shop --log log --ok not_ready -- ./shop", "absent,forced"),
            (
                "shop --pattern shop --log log -- ./shop",
                "cannot be used with",
            ),
        ];
        for (args, form) in cases {
            w.run(&format!("gracestop restart {args}"))
                .exits(2)
                .says(form);
        }
        w.assert_untouched(pid);
    });
}

#[test]
fn a_command_that_cannot_be_run() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        let executable = |name: &str, content: &[u8]| {
            w.write(name, content);
            w.chmod(name, 0o755);
        };
        w.write("plain", "#!/bin/sh\n");
        executable("windows", b"#!/bin/sh\r\necho\r\n");
        executable("no-interpreter", b"#!/bin/nosh\n");
        executable("no-env", b"#!/usr/bin/env nosh\n");
        executable("bin/java", b"#!/bin/sh\n");
        let mut program = fs::read("/bin/true").unwrap();
        let loader = memchr::memmem::find(&program, b"/ld-").unwrap();
        program[loader + 1] = b'x';
        executable("no-loader", &program);
        // The field that names the kind of machine.
        program[18..20].fill(0xee);
        executable("foreign", &program);
        executable("uploading", &fs::read("/bin/true").unwrap());
        let _upload = fs::OpenOptions::new()
            .append(true)
            .open(w.path("uploading"));

        let cases = [
            ("nosuch", "not in PATH"),
            ("helper", "put ./ before"),
            ("'java -jar shop.jar'", "words of their own"),
            ("./nosuch", "No such file"),
            ("./bin", "not a regular file"),
            ("./plain", "Permission denied"),
            ("./windows", "CRLF"),
            ("./no-interpreter", "its interpreter /bin/nosh"),
            ("./no-env", "its interpreter nosh"),
            ("java -Xmx1g -jar nosuch.jar", "its file nosuch.jar"),
            ("sh nosuch.sh", "its file nosuch.sh"),
            ("sh -eu nosuch.sh", "its file nosuch.sh"),
            ("nohup nosuch", "cannot run nosuch: it is not in PATH"),
            ("nohup ./no-loader", "its loader is missing"),
            ("env A=1 nohup java -jar nosuch.jar", "its file nosuch.jar"),
            ("A=1 ./shop", "put env before"),
            ("./no-loader", "its loader is missing"),
            ("./foreign", "Exec format error"),
            ("./uploading", "Text file busy"),
        ];
        for (command, cause) in cases {
            let json = w.restart(
                &format!("--name shop --pre-stop 'touch hooked' -- {command}"),
                1,
            );
            assert!(json.error().contains(cause), "{json:?}");
            assert!(json["started"].is_null() && json["serving"] == "old");
        }
        w.assert_untouched(pid);
        assert!(!w.path("hooked").exists() && !w.path("shop.log").exists());
    });
}

#[test]
fn a_jar_is_refused_exactly_if_the_jvm_would_refuse_it() {
    sandboxed(&[Tool("javac")], |w| {
        let pid = w.start("./shop");
        w.write(
            "A.java",
            "class A { public static void main(String[] args) {} }",
        );
        // As in Spring Boot's, a library is stored in it uncompressed.
        w.sh("javac A.java && jar cf lib.jar A.class && jar c0fe whole.jar A A.class lib.jar")
            .exits(0);
        let whole = fs::read(w.path("whole.jar")).unwrap();
        let (no_length, _) = whole.split_last_chunk::<2>().unwrap();
        let library_end = memchr::memmem::find(&whole, b"PK\x05\x06").unwrap() + 22;
        let jars = [
            (whole.clone(), true),
            ([b"#!/bin/sh\n", &whole[..]].concat(), true),
            ([no_length, &[0xff; 2 + 0xffff][..]].concat(), true),
            (Vec::new(), false),
            (whole[..whole.len() - 1].to_vec(), false),
            (whole[..library_end + 9].to_vec(), false),
            ([&whole[..], &[0; 512]].concat(), false),
        ];
        for (content, is_whole) in jars {
            w.write("new.jar", content);
            assert_eq!(w.run("java -jar new.jar").status.success(), is_whole);
            let done =
                w.run("gracestop restart --name shop --log log --dry-run -- java -jar new.jar");
            if is_whole {
                done.exits(0);
            } else {
                done.exits(1).says("not a whole jar");
            }
        }
        w.assert_untouched(pid);
    });
}

#[test]
fn the_trial_runs_nothing_and_needs_no_right_to_trace() {
    sandboxed(&[], |w| {
        // With no #! line, it is the shell's to run.
        w.write("start", "echo ran >>runs; exec ./shop\n");
        w.chmod("start", 0o755);
        w.script("scripted", "exec ./start");
        let restart = "gracestop restart --name shop --log log --ready-cmd 'sleep 0.1'";
        let untraceable = without(libc::SYS_ptrace, libc::EPERM);
        let ways = [("", "start"), ("", "scripted"), (&untraceable, "scripted")];
        for (round, (prefix, command)) in (1..).zip(ways) {
            w.run(&format!("{prefix} {restart} -- ./{command}"))
                .exits(0);
            w.nth_ready("shop", round);
            assert_eq!(w.read("runs"), "ran\n".repeat(round));
        }
    });
}

#[test]
fn a_command_behind_a_prefix_goes_by_its_own_name() {
    sandboxed(&[], |w| {
        let restart = "gracestop restart --name shop --log log --ready-cmd true";
        let done = w.run(&format!("{restart} -- nohup env KEY=secret ./shop"));
        let pid = w.ready("shop");
        done.exits(0).says(&format!("started shop ({pid})"));
    });
}

#[test]
fn a_file_that_cannot_be_written() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        w.run("mkfifo fifo").exits(0);
        let cases = [
            ("--log nosuch/log", "the log nosuch/log: No such file"),
            ("--log bin", "Is a directory"),
            ("--log fifo", "the log fifo"),
            (
                "--log log --write-pidfile nosuch/pid",
                "--write-pidfile nosuch/pid",
            ),
            ("--log log --write-pidfile run/", "run/: No such file"),
            ("--log log --write-pidfile bin", "not a regular file"),
            ("--log log --write-pidfile fifo", "not a regular file"),
            ("--log log --as nosuch", "no such user"),
        ];
        for (args, cause) in cases {
            let done = w.run(&format!("gracestop restart --name shop {args} -- ./shop"));
            done.exits(1)
                .says(cause)
                .says("nothing was stopped or started");
        }
        w.assert_untouched(pid);
    });
}

#[test]
fn what_a_hook_breaks_still_fails_before_the_signal() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        w.restart("--name shop --pre-stop 'rm helper' -- ./helper", 1);
        w.assert_untouched(pid);
    });
}

#[test]
fn the_rights_that_count_are_those_of_the_chosen_user() {
    sandboxed(&[Root], |w| {
        let pid = w.start("./shop demote");
        w.write("roots/secret", "secret");
        w.write("sticky/pid", "");
        w.chmod("sticky", 0o1777);
        w.script("private", "true");
        w.chmod("private", 0o700);
        w.run("ln -s roots/secret planted").exits(0);
        let cases = [
            ("--log planted -- ./shop", "Permission denied"),
            (
                "--log log --write-pidfile roots/pid -- ./shop",
                "Permission denied",
            ),
            (
                "--log log --write-pidfile sticky/pid -- ./shop",
                "belongs to another user",
            ),
            ("--log log -- ./private", "Permission denied"),
        ];
        for (args, cause) in cases {
            w.run(&format!("gracestop restart --name shop --as nobody {args}"))
                .exits(1)
                .says(cause);
        }
        w.run(&format!(
            "{NOBODY} gracestop restart --name shop --log log --as root -- ./shop"
        ))
        .exits(1)
        .says("only root");
        w.assert_untouched(pid);
        assert_eq!(w.read("roots/secret"), "secret");
    });
}

#[test]
fn a_root_of_another_user_is_refused_but_a_worker_is_not() {
    sandboxed(&[Root], |w| {
        let pid = w.start("./shop demote");
        let json = w.restart("--name shop -- ./shop", 7);
        assert!(json.error().contains("add --as nobody"));
        w.assert_untouched(pid);

        w.start("./helper forward 'worker=./helper id=worker demote'");
        w.ready("helper");
        w.ready("worker");
        w.restart("--name helper --ready-cmd true -- ./helper", 0);
    });
}

#[test]
fn a_service_that_could_be_stopped_only_in_part_is_not_touched() {
    sandboxed(&[Root], |w| {
        w.start("./shop id=master 'worker=./helper' worker=./shop");
        let (master, helper) = (w.ready("master"), w.ready("helper"));
        w.ready("shop");
        let own = w.start(&format!("{NOBODY} ./shop id=own"));
        let restart = format!("{NOBODY} gracestop restart --log log --as nobody --max 2");
        w.run(&format!("{restart} --pid {own},{master} -- ./shop"))
            .exits(6)
            .says("nothing was stopped or started");
        [own, helper]
            .into_iter()
            .for_each(|pid| w.assert_untouched(pid));
    });
}

#[test]
fn one_command_does_not_replace_two_instances_or_a_supervised_one() {
    sandboxed(&[], |w| {
        let pids = [w.start("./shop"), w.start("./shop")];
        assert_eq!(
            w.restart("--name shop -- ./shop", 7)["error"]["code"],
            "too_many"
        );
        pids.into_iter().for_each(|pid| w.assert_untouched(pid));
        w.restart("--name shop --max 2 --ready-cmd true -- ./shop", 0);

        w.program("runsv");
        w.start("./runsv worker=./helper");
        let json = w.restart("--name helper -- ./helper", 7);
        assert!(json.error().contains("restart --service runit:"));
        w.assert_untouched(w.ready("helper"));
    });
}

#[test]
fn a_dry_run_tries_everything_and_changes_nothing() {
    sandboxed(&[], |w| {
        let args = "--name shop --write-pidfile pid --dry-run";
        assert_eq!(
            w.restart(&format!("{args} -- ./shop"), 0)["outcome"],
            "absent"
        );
        let pid = w.start("./shop");
        let done = w
            .spawn_restart(&format!("{args} -- ./shop --password secret"))
            .finish();
        let done = done.exits(0).says("then shop is started");
        assert!(!done.err.contains("secret"));
        assert_eq!(done.json()["outcome"], "matched");
        w.restart(&format!("{args} -- ./nosuch"), 1);
        w.assert_untouched(pid);
        assert_eq!(running("shop"), [pid]);
        let names = w.run("ls -A").out;
        assert!(
            !["shop.log", "pid", ".gracestop"]
                .iter()
                .any(|name| names.contains(name))
        );
    });
}

#[test]
fn confirm_asks_before_it_stops_or_starts() {
    sandboxed(&[], |w| {
        let restart =
            "gracestop restart --name shop --log log --confirm --ready-cmd true -- ./shop";
        let mut terminal = w.terminal(restart);
        terminal.expect("Start shop? [y/N]");
        terminal.keys("y\n");
        terminal.expect("ready");
        terminal.finish();

        let pid = w.ready("shop");
        let mut terminal = w.terminal(restart);
        terminal.expect(", and start shop? [y/N]");
        terminal.keys("n\n");
        terminal.expect("not confirmed");
        terminal.finish();
        w.assert_untouched(pid);
    });
}

#[test]
#[cfg(feature = "portable")]
fn a_check_that_this_system_cannot_make() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        let json = w.restart("--name shop --ready 8080 -- ./shop", 1);
        assert_eq!(json["error"]["code"], "unsupported");
        w.assert_untouched(pid);
    });
}
