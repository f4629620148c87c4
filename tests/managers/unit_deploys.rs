//! Deploys below `gracestop run`, with systemd as PID 1. `guest` boots a second machine for these.

use crate::{
    deploys,
    guest::{in_guest, load_all_modules},
    harness::{
        deploys::{HEALTH, Load, install},
        *,
    },
    systemd::write_service,
};
use std::{fs, path::Path};

/// `kind` is `system` or `user`.
fn prove_unit(w: &World, kind: &str, systemctl: &str) {
    load_all_modules(w);
    deploys::prepare(w);
    let service = w.path("service").display().to_string();
    let lines = format!("ExecStart={service}\nRestart=always");
    write_service(w, kind, "orders", &lines);
    w.sh(&format!("{systemctl} start orders")).exits(0);
    let own_restart = format!("{systemctl} restart orders");
    deploys::prove(w, &format!("systemd, a {kind} unit"), &own_restart);
    w.sh(&format!(
        "busybox rm /etc/systemd/{kind}/orders.service; {systemctl} daemon-reload"
    ))
    .exits(0);
}

#[test]
#[ignore = "runs in the guest"]
fn deploys_of_the_system() {
    in_guest(|w| prove_unit(w, "system", "systemctl"));
}

#[test]
#[ignore = "runs in the guest"]
fn deploys_of_a_user() {
    in_guest(|w| {
        w.run("systemctl start user@65534").exits(0);
        let systemctl = format!("{NOBODY} env XDG_RUNTIME_DIR=/run/user/65534 systemctl --user");
        prove_unit(w, "user", &systemctl);
    });
}

/// Starts the release `old` below `run`, in a unit with these further lines.
fn start(w: &World, name: &str, before: &str, lines: &str) -> i32 {
    load_all_modules(w);
    install(w, "old", before, "");
    let current = w.path("current").display().to_string();
    let run = format!("ExecStart=/usr/bin/gracestop run --chdir {current} -- ./start");
    write_service(w, "system", name, &format!("{run}\n{lines}"));
    w.run(&format!("systemctl start {name}")).exits(0);
    w.ready("old")
}

#[track_caller]
fn assert_state(w: &World, name: &str, state: &str) {
    w.run(&format!("systemctl show --value -p ActiveState {name}"))
        .prints(&format!("{state}\n"));
}

#[test]
#[ignore = "runs in the guest"]
fn a_hardened_unit_keeps_the_new_release_in_its_cgroup_and_sandbox() {
    in_guest(|w| {
        // PrivateTmp= would hide the programs of a checkout that is in /tmp.
        let programs = Path::new(env!("CARGO_BIN_EXE_gracestop")).parent().unwrap();
        let lines = format!(
            "User=nobody\nNoNewPrivileges=yes\nProtectSystem=strict\nPrivateTmp=yes\nMemoryMax=200M\n\
             SystemCallFilter=@system-service\nBindPaths={} {}",
            w.path("").display(),
            programs.display()
        );
        let old = start(w, "hardened", "", &lines);
        let confinement = |pid: i32| {
            let status = ["Uid:", "NoNewPrivs:", "Seccomp:"].map(|key| status_of(pid, key));
            let mounts = fs::read_link(format!("/proc/{pid}/ns/mnt")).unwrap();
            (status, mounts, w.read(&format!("/proc/{pid}/cgroup")))
        };
        let before = confinement(old);
        assert!(
            before.0[1..] == ["1", "2"] && before.1 != confinement(1).1,
            "{before:?}"
        );

        let restart = format!("restart --service hardened --overlap {HEALTH}");
        let ((), load) = Load::during(|_| {
            install(w, "new", "echo a line of the new release", "");
            assert_eq!(confinement(w.json(&restart, 0).started()), before);
            install(w, "bad", "echo no database; exit 1", "");
            w.run(&format!("gracestop {restart}"))
                .exits(10)
                .says("| no database");

            // It is `run` that stops this one, under the unit's filter.
            install(w, "left", "", "unavailable");
            let killed = w.spawn(&format!("gracestop {restart}"));
            w.ready("left");
            kill(killed.pid(), libc::SIGKILL);
            until("its stop", || w.drained("left").then_some(()));
        });
        assert_eq!(load.failed(), 0);
        let journal = w.run("journalctl -u hardened").exits(0).out;
        assert!(journal.contains("a line of the new release"), "{journal}");

        // The limit of the unit counts, and not that of the caller.
        let limit = "/sys/fs/cgroup/system.slice/hardened.service/memory.max";
        w.sh(&format!("echo 1 >tiny; mount --bind tiny {limit}"))
            .exits(0);
        assert!(w.json(&restart, 7).error().contains("of memory"));
        w.run(&format!("busybox umount {limit}")).exits(0);

        w.run("systemctl stop hardened").exits(0);
        assert!(w.drained("new"));
        w.run("systemctl show --value -p Result hardened")
            .prints("success\n");
    });
}

#[test]
#[ignore = "runs in the guest"]
fn a_changed_environment_file_takes_a_restart_by_systemd() {
    in_guest(|w| {
        w.write("settings", "COLOUR=red");
        start(
            w,
            "coloured",
            "",
            &format!("EnvironmentFile={}", w.path("settings").display()),
        );
        w.write("settings", "COLOUR=blue");
        for (round, (way, colour)) in [("--overlap", "red"), ("--hold-connections", "blue")]
            .iter()
            .enumerate()
        {
            w.json(
                &format!("restart --service coloured {way} --min-uptime 0"),
                0,
            );
            let variables = w.read(&format!("/proc/{}/environ", w.nth_ready("old", round + 2)));
            assert!(variables.contains(&format!("COLOUR={colour}")));
        }
        w.json("stop --service coloured", 0);
    });
}

#[test]
#[ignore = "runs in the guest"]
fn a_unit_that_notifies_works_until_a_release_says_that_it_stops() {
    in_guest(|w| {
        let lines = "Type=notify\nNotifyAccess=all";
        start(w, "notifying", "systemd-notify READY=1", lines);
        let json = w.json("restart --service notifying --overlap --min-uptime 0", 0);
        assert!(json.warning("manager_warning").contains("Type=exec"));
        assert_state(w, "notifying", "active");

        install(w, "bad", "systemd-notify STOPPING=1; exit 1", "");
        w.run("gracestop restart --service notifying --overlap");
        assert_state(w, "notifying", "deactivating");
        w.run("systemctl kill -s KILL notifying").exits(0);
        until("its end", || running("shop").is_empty().then_some(()));
    });
}

#[test]
#[ignore = "runs in the guest"]
fn a_working_directory_that_is_a_link_needs_chdir() {
    in_guest(|w| {
        load_all_modules(w);
        install(w, "old", "", "");
        let current = w.path("current").display().to_string();
        let lines = format!("WorkingDirectory={current}\nExecStart=/usr/bin/gracestop run ./start");
        write_service(w, "system", "linked", &lines);
        w.run("systemctl start linked").exits(0);
        w.ready("old");
        install(w, "new", "", "");
        let json = w.json("restart --service linked --overlap", 7);
        assert!(json.error().contains(&format!("--chdir {current}")));
        w.json("stop --service linked", 0);
    });
}
