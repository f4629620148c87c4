//! Root restarts another user's process as it was started. Whatever that has forged or is confined by,
//! its successor gets its rights and no others.
#![cfg(not(feature = "portable"))]

use super::as_started::assert_refused;
use crate::harness::*;
use std::fs;

const PYTHON: &str = "/usr/bin/python3";

/// Returns the PID of a process of nobody's that has forged this.
fn forge(w: &World, what: &str) -> i32 {
    w.write("forger.py", include_str!("../../fixtures/forger.py"));
    w.sh("rm -f forged; mkdir -pm 700 roots; echo hush >roots/secret")
        .exits(0);
    let line = format!("env -i SECRET=hush {PYTHON} forger.py {what}");
    w.spawn_sh(&format!("exec {NOBODY} {line} >/dev/null 2>&1"));
    until(what, || w.read("forged").trim().parse().ok())
}

fn restart(w: &World, pid: i32, options: &str) -> Done {
    w.run(&format!(
        "gracestop restart --pid {pid} --min-uptime 0 --json {options}"
    ))
}

#[test]
fn what_does_not_add_up_is_refused() {
    sandboxed(&[Root, Tool(PYTHON)], |w| {
        w.write("roots-file", "as it was\n");
        for (what, cause) in [
            ("title", "rewritten its arguments"),
            ("bare-title", "rewritten its arguments"),
            ("long-title", "does not lead to its program"),
            ("scrubbed-environment", "written over its environment"),
            ("command-with-another-name", "does not lead to its program"),
            ("auxiliary-vector", "changed its user"),
            ("output", "Permission denied"),
        ] {
            let pid = forge(w, what);
            let json = restart(w, pid, "").exits(7).says(cause).json();
            assert!(json.error().ends_with("--log FILE --as USER -- COMMAND"));
            assert!(alive(pid) && json.signals(pid).is_empty());
            assert!(!json.to_string().contains("hush"));
        }
        assert_eq!(w.read("roots-file"), "as it was\n");
        assert!(!w.path("seen").exists());
    });
}

#[test]
fn a_perfect_forgery_runs_with_the_rights_of_the_forger() {
    sandboxed(&[Root, Tool(PYTHON)], |w| {
        let hooks = "--pre-stop 'env >hook' --ready-cmd 'env >>hook; pgrep -x sleep'";
        restart(w, forge(w, "command"), hooks).exits(0);
        assert_eq!(w.read("seen"), "65534\n65534\n");
        assert!(w.read("hook").contains("PATH=") && !w.read("hook").contains("FORGED"));

        let new = restart(w, forge(w, "status-and-owner"), "")
            .exits(0)
            .json()
            .started();
        assert_eq!(status_of(new, "Uid:"), "65534\t65534\t65534\t65534");
    });
}

#[test]
fn its_directory_and_its_log_are_opened_with_its_own_rights() {
    sandboxed(&[Root], |w| {
        w.sh("mkdir -m 700 roots; mkdir -m 777 roots/open own")
            .exits(0);
        let shop = format!("{NOBODY} {}", w.path("shop").display());
        let old = w.start_sh(&format!(
            "cd roots/open; exec env -u PWD {shop} >/dev/null 2>&1"
        ));
        assert_refused(w, old, "", "Permission denied");
        let old = w.start_sh(&format!("exec {shop} >roots/open/log 2>&1"));
        assert_refused(w, old, "", "out of its user's reach");
        let old = w.start_sh(&format!("exec {shop} >log 2>&1"));
        assert_refused(w, old, "", "name another file with --log FILE");
        let old = w.start_sh(&format!("exec {shop}"));
        assert_refused(w, old, "--log roots/open/new", "Permission denied");

        // The directory becomes a link once it has been checked, and the caller is where that leads.
        for (id, target) in [("a", "roots/open"), ("b", "/proc/self/cwd")] {
            let old = w.start_sh(&format!("cd own; exec {shop} id={id} gate >/dev/null 2>&1"));
            let job = w.spawn_sh(&format!(
                "cd roots/open; gracestop restart --pid {old} --min-uptime 0"
            ));
            w.wait_until_asked(id);
            w.sh(&format!("rmdir own; ln -s {target} own")).exits(0);
            w.open_gate();
            job.finish();
            for pid in running("shop") {
                let directory = fs::read_link(format!("/proc/{pid}/cwd"));
                assert_ne!(directory.unwrap(), w.path("roots/open"));
            }
            w.sh("rm own gate; mkdir -m 777 own").exits(0);
        }
    });
}

#[test]
fn a_process_with_other_rights_than_its_successor_would_have_is_refused() {
    sandboxed(&[Root], |w| {
        w.sh("cp shop setuid; chmod 4755 setuid; cp shop setgid; chmod 2755 setgid; mkdir jail")
            .exits(0);
        let ambient = "--inh-caps +net_bind_service --ambient-caps +net_bind_service";
        let filtered = without(libc::SYS_reboot, libc::EPERM);
        for (line, cause) in [
            (format!("{NOBODY} ./setuid"), "gained rights"),
            (format!("{NOBODY} ./setgid"), "gained rights"),
            ("./shop demote".into(), "changed its user"),
            (format!("{NOBODY} {ambient} ./shop"), "its capabilities"),
            (
                "setpriv --securebits +noroot ./shop".into(),
                "its capabilities",
            ),
            (
                "setpriv --bounding-set -sys_admin ./shop".into(),
                "bounding set",
            ),
            ("setpriv --no-new-privs ./shop".into(), "no_new_privs"),
            (format!("{filtered} ./shop"), "seccomp filter"),
            (
                format!("{NOBODY} unshare --map-root-user ./shop"),
                "namespace (ns/user)",
            ),
            ("unshare --mount ./shop".into(), "namespace (ns/mnt)"),
            ("unshare --net ./shop".into(), "namespace (ns/net)"),
            ("unshare --uts ./shop".into(), "namespace (ns/uts)"),
        ] {
            assert_refused(w, w.start(&line), "", cause);
        }

        w.sh("mount --rbind / jail && mount --make-rslave jail")
            .exits(0);
        let old = w.start(&format!("chroot jail {}", w.path("shop").display()));
        let done = restart(w, old, "");
        w.sh("umount --lazy jail").exits(0);
        done.exits(7).says("root directory");
    });
}

/// No test may change a real cgroup or label, so files cover those of the process.
#[test]
fn a_security_label_or_a_cgroups_limit_that_it_would_lose_is_refused() {
    sandboxed(&[Root], |w| {
        w.write("cgroup/small/memory.max", "1000000\n");
        w.write("cgroup/free/cpu.max", "max 100000\n");
        w.sh("mount --bind cgroup /sys/fs/cgroup").exits(0);
        let covered = |file: &str, content: &str| {
            let pid = w.start("./shop");
            w.sh(&format!(
                "echo {content} >{pid}; mount --bind {pid} /proc/{pid}/{file}"
            ))
            .exits(0);
            pid
        };
        assert_refused(
            w,
            covered("cgroup", "0::/small/shop"),
            "",
            "small/memory.max",
        );
        if fs::exists("/proc/self/attr/current").unwrap() {
            assert_refused(w, covered("attr/current", "shop_t"), "", "security label");
        }
        restart(w, covered("cgroup", "0::/free"), "").exits(0);
    });
}

/// A FIFO in the place of its environment lets the test choose what each reading finds.
#[test]
fn a_process_that_changes_between_two_readings_is_refused() {
    sandboxed(&[Root], |w| {
        let pid = w.start("./shop");
        w.sh(&format!(
            "mkfifo one two; mount --bind one /proc/{pid}/environ"
        ))
        .exits(0);
        w.spawn_sh(&format!(
            "{{ mount --bind two /proc/{pid}/environ; printf 'A=1\\0'; }} >one; printf 'A=2\\0' >two"
        ));
        restart(w, pid, "")
            .exits(7)
            .says("changed while it was read");
        w.assert_untouched(pid);
    });
}

#[test]
fn a_user_restarts_only_what_has_that_users_own_rights() {
    sandboxed(&[Root], |w| {
        let as_user = |prefix: &str, pid: i32| {
            w.run(&format!(
                "{prefix} gracestop restart --pid {pid} --log /dev/null --min-uptime 0"
            ))
        };
        let roots = w.start("./shop");
        as_user(NOBODY, roots).exits(6);
        w.assert_untouched(roots);

        let own = w.start(&format!("{NOBODY} ./shop"));
        as_user("setpriv --reuid 65534 --regid 65534 --groups 7", own)
            .exits(7)
            .says("its groups");
        as_user(&format!("prlimit --nofile=99 {NOBODY}"), own)
            .exits(7)
            .says("hard limit on open files");
        w.assert_untouched(own);
        as_user("setpriv --reuid 65534 --regid 65534 --groups 65534", own).exits(0);
    });
}
