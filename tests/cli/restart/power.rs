//! The new release gets no more than it should, and nothing leads root astray.

use crate::harness::*;
use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{chown, lchown, symlink},
};

const QUICK: &str = "--ready-cmd true --min-uptime 0";

fn variables_of(pid: i32) -> BTreeMap<String, String> {
    let all = fs::read_to_string(format!("/proc/{pid}/environ")).unwrap();
    let pairs = all.split('\0').filter_map(|entry| entry.split_once('='));
    pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

/// Starts `sleep` as the new release, and returns its PID.
#[track_caller]
fn start_sleep(w: &World, prefix: &str, options: &str) -> i32 {
    let restart = format!("gracestop restart --name sleep --log sleep.log --json {QUICK}");
    w.run(&format!("{prefix} {restart} {options} -- sleep 600"))
        .exits(0)
        .json()
        .started()
}

fn link_of_nobody(w: &World, target: &str, name: &str) {
    symlink(w.path(target), w.path(name)).unwrap();
    lchown(w.path(name), Some(65534), None).unwrap();
}

#[test]
fn root_follows_no_link_of_another_user_in_any_part_of_a_path() {
    sandboxed(&[Root], |w| {
        let pid = w.start("./shop");
        w.write("roots/secret", "secret\n");
        w.chmod("roots", 0o700);
        link_of_nobody(w, "roots/secret", "planted");
        link_of_nobody(w, "roots/new", "dangling");
        link_of_nobody(w, "roots", "logs");
        symlink("planted", w.path("ours")).unwrap();
        fs::hard_link(w.path("roots/secret"), w.path("hard")).unwrap();

        let paths = [
            "planted",
            "dangling",
            "logs/secret",
            "bin/../logs/new",
            "ours",
        ];
        let logs = paths
            .iter()
            .chain(&["hard"])
            .map(|path| format!("--log {path}"));
        let pidfiles = paths.map(|path| format!("--log log --write-pidfile {path}"));
        for files in logs.chain(pidfiles) {
            let done = w.run(&format!(
                "gracestop restart --name shop {files} -- sh -c 'echo x; exit 1'"
            ));
            done.exits(1).says("link").says("nothing was stopped");
        }
        w.assert_untouched(pid);
        assert_eq!(w.read("roots/secret"), "secret\n");
        w.run("ls -A roots").prints("secret\n");

        w.write("roots/shop.pid", pid.to_string());
        assert_eq!(
            w.json("stop --pidfile logs/shop.pid", 7)["error"]["code"],
            "untrusted_pidfile"
        );
    });
}

#[test]
fn its_own_links_and_those_of_the_kernel_are_followed() {
    sandboxed(&[], |w| {
        w.sh("mkdir real && ln -s real logs && ln -s logs/../logs/shop.log current")
            .exits(0);
        let restart = |log: &str| {
            let files = format!("--log {log} --write-pidfile logs/pid");
            w.sh(&format!(
                "gracestop restart --name shop {files} -- sh -c 'echo said; exit 1' | cat"
            ))
        };
        restart("current").says("| said");
        assert_eq!(w.read("real/shop.log"), "said\n");
        assert!(w.path("real/pid").exists());
        restart("/dev/stdout").prints("said\n");
        w.run("ln -s loop loop").exits(0);
        restart("loop").says("Too many levels");
    });
}

#[test]
fn a_link_that_is_planted_later_is_neither_written_nor_shown() {
    sandboxed(&[Root], |w| {
        w.write("roots/secret", "secret\n");
        w.start("./shop gate");
        let job = w.spawn_restart("--name shop -- sh -c 'echo said; exit 1'");
        w.wait_until_asked("shop");
        fs::rename(w.path("shop.log"), w.path("moved")).unwrap();
        link_of_nobody(w, "roots/secret", "shop.log");
        w.open_gate();
        assert!(!job.finish().exits(10).says("| said").err.contains("secret"));
        assert_eq!(
            [w.read("roots/secret"), w.read("moved")],
            ["secret\n", "said\n"]
        );
    });
}

#[test]
fn a_service_that_has_crashed_does_not_come_back_as_root() {
    sandboxed(&[Root], |w| {
        w.write("theirs", "");
        chown(w.path("theirs"), Some(65534), None).unwrap();
        for options in [
            "--name shop --log log --user nobody",
            "--name shop --log log --user root --user 65534",
            "--name shop --log theirs",
            "--name shop --log log --write-pidfile theirs",
            "--pidfile theirs --log log",
        ] {
            let restart = format!("gracestop restart {QUICK} {options}");
            w.run(&format!("{restart} -- touch started"))
                .exits(7)
                .says("add --as nobody");
            w.run(&format!("{restart} --as root --dry-run -- touch started"))
                .exits(0);
        }
        assert!(!w.path("started").exists());
        start_sleep(w, "", "--user root");
    });
}

#[test]
fn another_user_gets_a_clean_environment() {
    sandboxed(&[Root], |w| {
        let caller = "env -i PATH=bin:/usr/bin:/bin TZ=UTC LANG=C LC_TIME=C HOME=/root SHELL=/bin/zsh \
                      CI_PASSWORD=secret JAVA_OPTS=-Xmx1g DB_URL=db SSH_AUTH_SOCK=agent";
        let pid = start_sleep(
            w,
            caller,
            "--as nobody --keep-env 'JAVA_OPTS, UNSET' --keep-env DB_URL",
        );
        let variables = variables_of(pid);
        let names = "DB_URL HOME JAVA_OPTS LANG LC_TIME LOGNAME PATH SHELL TZ USER";
        assert!(variables.keys().eq(names.split(' ')), "{variables:?}");
        assert_eq!(
            [&variables["HOME"], &variables["JAVA_OPTS"]],
            ["/nonexistent", "-Xmx1g"]
        );
        assert_eq!(variables["SHELL"], "/usr/sbin/nologin");

        let pid = start_sleep(w, caller, "--as root");
        assert_eq!(variables_of(pid)["CI_PASSWORD"], "secret");
    });
}

#[test]
fn the_marks_of_a_ci_job_are_left_out() {
    sandboxed(&[], |w| {
        let marks = [
            "BUILD_ID",
            "JENKINS_NODE_COOKIE",
            "JENKINS_SERVER_COOKIE",
            "HUDSON_COOKIE",
            "RUNNER_TRACKING_ID",
            "VSTS_PROCESS_LOOKUP_ID",
        ];
        let caller = format!("env OTHER=1 {}=1", marks.join("=1 "));
        let variables = variables_of(start_sleep(w, &caller, "--keep-env BUILD_ID"));
        assert!(variables.contains_key("OTHER"));
        assert!(marks.iter().all(|mark| !variables.contains_key(*mark)));
    });
}

#[test]
fn ambient_capabilities_stay_with_gracestop() {
    sandboxed(&[Root], |w| {
        let caller = format!("{NOBODY} --inh-caps +net_admin --ambient-caps +net_admin");
        let pid = start_sleep(w, &caller, "");
        for set in ["CapInh:", "CapPrm:", "CapEff:", "CapAmb:"] {
            assert_eq!(status_of(pid, set), "0".repeat(16), "{set}");
        }
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn what_the_new_release_would_lose_is_a_warning_before_any_signal() {
    sandboxed(&[], |w| {
        w.sh("mkdir -p releases/1 releases/2 elsewhere/deep")
            .exits(0);
        let session =
            "SSH_TTY=1 TERM=1 SUDO_USER=1 XDG_SESSION_ID=1 OLDPWD=1 BUILD_ID=1 PYENV_DIR=1";
        let old = w.start(&format!(
            "env -C releases/1 JAVA_OPTS=secret {session} prlimit --nofile=900 ../../shop"
        ));
        let restart = |directory: &str, files: u32, rest: &str| {
            let restart = "gracestop restart --name shop --log log --json --min-uptime 0";
            w.run(&format!(
                "env -C {directory} prlimit --nofile={files}:1000 {restart} {rest} sleep 600"
            ))
            .exits(0)
        };

        let same = restart("releases/2", 900, "--dry-run -- env JAVA_OPTS=1");
        assert_eq!(same.json().warnings(), [""; 0]);
        let json = restart("elsewhere/deep", 100, "--dry-run --").json();
        let warning = json.warning("context_changed");
        for part in [
            "100 as its limit on open files and not 900",
            "lack JAVA_OPTS, and",
            "releases/1",
        ] {
            assert!(warning.contains(part), "{warning}");
        }
        w.assert_untouched(old);

        let done = restart("releases/2", 900, "--");
        assert!(
            done.err.starts_with("gracestop: warning: unlike shop"),
            "{done:?}"
        );
        assert!(!(done.out + &done.err).contains("secret"));
    });
}

#[test]
fn no_message_shows_a_secret() {
    sandboxed(&[], |w| {
        let restart = "restart --name shop --log log --json";
        let mut cases = vec![
            (
                format!("{restart} -- DB_PASSWORD=a/secret ./shop"),
                "DB_PASSWORD=...: it is a variable",
            ),
            (
                format!("{restart} -- nohup DB_PASSWORD=secret ./shop"),
                "put env before",
            ),
            (
                format!("{restart} -- 'mysqld -psecret'"),
                "words of their own",
            ),
            (
                format!("{restart} -- postgres://me:secret@db"),
                "cannot run",
            ),
            (
                format!("{restart} shop DB_PASSWORD=secret ./shop"),
                "DB_PASSWORD=",
            ),
            (
                format!("{restart} --keep-env KEY=secret -- ./shop"),
                "without values",
            ),
            (
                format!("{restart} --ready me:secret@db:5432 -- ./shop"),
                "db:5432",
            ),
            ("wait --ready me:secret,x@db:5432".into(), "db:5432"),
            ("wait --ready db/up?key=secret".into(), "db/up"),
            ("list --port=me:secret,x@db:5432".into(), "db:5432"),
            ("DB_PASSWORD=secret".into(), "DB_PASSWORD="),
        ];
        if !cfg!(feature = "portable") {
            cases.push(("run -- DB_PASSWORD=secret ./shop".into(), "put env before"));
            cases.push(("run -- 'mysqld -psecret'".into(), "cannot run mysqld"));
        }
        for (args, shown) in cases {
            let done = w.run(&format!("gracestop {args}")).says(shown);
            assert!(
                !done.status.success() && !(done.out + &done.err).contains("secret"),
                "{args}"
            );
        }
    });
}
