//! systemd as PID 1. `guest` boots a machine and runs these there, one at a time.

use crate::{
    advice, follow,
    guest::{MODULES_OF_GATE, in_guest, load_modules},
    harness::*,
    services::{Setup, prove, release, tells_of_a_kill},
    stop_in_vain,
};
use std::fs;

/// The lines of a unit that make the stand-in work.
fn in_world(w: &World) -> String {
    let dir = w.path(".");
    format!(
        "WorkingDirectory={0}\nEnvironment={WORLD}={0}\n",
        dir.display()
    )
}

/// `kind` is `system` or `user`.
pub fn write_service(w: &World, kind: &str, name: &str, lines: &str) {
    let text = format!(
        "[Unit]\nStartLimitIntervalSec=0\n[Service]\n{}{lines}\n",
        in_world(w)
    );
    fs::write(format!("/etc/systemd/{kind}/{name}.service"), text).unwrap();
}

pub fn run_shop(w: &World) -> String {
    format!("ExecStart={}", w.path("shop").display())
}

fn has_no_warning(json: &Json) -> bool {
    json["warnings"] == serde_json::json!([])
}

#[test]
#[ignore = "runs in the guest"]
fn a_unit_that_restarts() {
    in_guest(|w| {
        write_service(
            w,
            "system",
            "always",
            &format!("{}\nRestart=always", run_shop(w)),
        );
        w.run("systemctl start always").exits(0);
        let command = stop_in_vain(w);
        assert_eq!(command, "gracestop stop --service systemd:always.service");
        follow(w, &command);
    });
}

#[test]
#[ignore = "runs in the guest"]
fn a_unit_that_does_not_restart_and_a_user_who_asks_over_the_bus() {
    in_guest(|w| {
        write_service(
            w,
            "system",
            "once",
            &format!("{}\nUser=nobody", run_shop(w)),
        );
        w.run("systemctl start once").exits(0);
        w.ready("shop");
        assert!(has_no_warning(&w.json("list --name shop", 0)));

        let as_nobody = |verb: &str| {
            w.run(&format!("{NOBODY} gracestop {verb} --name shop --json"))
                .exits(0)
                .json()
        };
        assert!(
            as_nobody("list")
                .warning("supervised")
                .contains("could not be asked")
        );
        w.run("systemctl start dbus").exits(0);
        until("systemd to join the bus", || {
            has_no_warning(&as_nobody("list")).then_some(())
        });
        assert!(has_no_warning(&as_nobody("stop")));
    });
}

#[test]
#[ignore = "runs in the guest"]
fn a_user_unit() {
    in_guest(|w| {
        write_service(
            w,
            "user",
            "mine",
            &format!("{}\nRestart=always", run_shop(w)),
        );
        w.run("systemctl start user@65534").exits(0);
        let as_user = format!("{NOBODY} env XDG_RUNTIME_DIR=/run/user/65534");
        w.run(&format!("{as_user} systemctl --user start mine"))
            .exits(0);
        let command = stop_in_vain(w);
        assert_eq!(command, "gracestop stop --service systemd:mine.service");
        follow(w, &format!("{NOBODY} {command}"));
    });
}

/// `kind` is `system` or `user`.
fn prove_unit(w: &World, kind: &str, systemctl: &str, log: &str) {
    w.run("busybox ip link set lo up").exits(0);
    release(w, "");
    // It keeps the limit on starts, which these restarts exceed.
    let unit = format!("/etc/systemd/{kind}/orders.service");
    let start = w.path("start").display().to_string();
    let settings = format!("[Service]\nExecStart={start}\nRestart=always");
    fs::write(&unit, &settings).unwrap();
    w.sh(&format!("{systemctl} start orders")).exits(0);
    prove(w, &Setup { log, kills: false });

    // The short limit comes only now: in a slow guest, a good release may need longer to exit.
    fs::write(&unit, format!("{settings}\nTimeoutStopSec=2")).unwrap();
    w.sh(&format!("{systemctl} daemon-reload")).exits(0);
    tells_of_a_kill(w);

    release(w, "");
    let shop = w
        .json("restart --service orders --ready 8080 --min-uptime 0", 0)
        .started();
    w.sh(&format!(
        "busybox ln -sf /dev/null {unit}; {systemctl} daemon-reload"
    ))
    .exits(0);
    assert!(
        w.json("restart --service orders", 7)
            .error()
            .contains("masked")
    );
    w.assert_untouched(shop);
    w.json("stop --service orders", 0);
    w.sh(&format!("busybox rm {unit}; {systemctl} daemon-reload"))
        .exits(0);
}

/// These two come after the test that loads the modules of the gate.
#[test]
#[ignore = "runs in the guest"]
fn service_of_the_system() {
    in_guest(|w| prove_unit(w, "system", "systemctl", "journalctl -u orders.service"));
}

#[test]
#[ignore = "runs in the guest"]
fn service_of_a_user() {
    in_guest(|w| {
        w.run("systemctl start user@65534").exits(0);
        let systemctl = format!("{NOBODY} env XDG_RUNTIME_DIR=/run/user/65534 systemctl --user");
        prove_unit(
            w,
            "user",
            &systemctl,
            "journalctl _SYSTEMD_USER_UNIT=orders.service",
        );
    });
}

#[test]
#[ignore = "runs in the guest"]
fn service_that_cannot_be_watched_started_or_touched() {
    in_guest(|w| {
        write_service(
            w,
            "system",
            "oneshot",
            "Type=oneshot\nRemainAfterExit=yes\nExecStart=/bin/sleep 0",
        );
        write_service(w, "system", "guarded", &run_shop(w));
        w.run("systemctl start dbus oneshot guarded").exits(0);
        assert!(
            w.json("stop --service oneshot", 7)
                .error()
                .contains("no main process")
        );

        let shop = w.ready("shop");
        w.run(&format!("{NOBODY} gracestop restart --service guarded"))
            .exits(6);
        fs::remove_file(w.path("shop")).unwrap();
        assert!(
            w.json("restart --service guarded", 7)
                .error()
                .contains("shop is missing")
        );
        w.assert_untouched(shop);
        w.json("stop --service guarded", 0);
    });
}

#[test]
#[ignore = "runs in the guest"]
fn socket_activation() {
    in_guest(|w| {
        write_service(w, "system", "lazy", &run_shop(w));
        fs::write(
            "/etc/systemd/system/lazy.socket",
            "[Socket]\nListenStream=8080\n",
        )
        .unwrap();
        w.run("systemctl start lazy.socket").exits(0);
        let command = "systemctl stop lazy.socket lazy.service";
        let json = w.json("stop --port 8080 --ok absent", 7);
        assert_eq!(json.spared(1), "manager");
        assert_eq!(advice(json.error()), command);

        w.run("systemctl start lazy.service").exits(0);
        let pid = w.ready("shop");
        w.json("stop --port 8080", 7);
        w.assert_untouched(pid);
        let json = w.json("stop --port 8080 --name shop", 0);
        assert_eq!(advice(json.warning("port_still_held")), command);
        follow(w, command);
        w.json("stop --port 8080", 3);
    });
}

#[test]
#[ignore = "runs in the guest"]
fn a_daemon_that_merely_lives_in_crons_unit() {
    in_guest(|w| {
        let dir = w.path(".").display().to_string();
        w.script(
            "jobs.sh",
            "setsid -f ./shop gate; until [ -e again ]; do sleep 0.1; done; setsid -f ./shop",
        );
        fs::write(
            "/etc/crontab",
            format!("{WORLD}={dir}\n@reboot root cd {dir} && ./jobs.sh >/dev/null 2>&1\n"),
        )
        .unwrap();
        w.run("systemctl start cron").exits(0);
        let first = w.ready("shop");
        until("an orphan", || (parent(first) == 1).then_some(()));
        assert!(
            fs::read_to_string(format!("/proc/{first}/cgroup"))
                .unwrap()
                .contains("cron.service")
        );

        let stop = w.spawn("gracestop stop --name shop -t forever");
        w.wait_until_asked("shop");
        w.write("again", "");
        w.nth_ready("shop", 2);
        w.open_gate();
        let said = stop.finish().exits(8).err;
        assert!(
            !said.contains("systemctl") && !said.contains("likely"),
            "{said}"
        );
        assert!(has_no_warning(&w.json("stop --name shop", 0)));
    });
}

/// The unit in the manual, with a script that ends as a JVM does in the place of `java`.
#[test]
#[ignore = "runs in the guest"]
fn our_own_exec_stop() {
    in_guest(|w| {
        let manual = include_str!("../../docs/pipelines.md");
        let (_, snippet) = manual.split_once("```ini\n[Service]\n").unwrap();
        let (snippet, _) = snippet.split_once("```").unwrap();
        w.script(
            "java",
            "trap 'kill $!; wait; exit 143' TERM; ./shop drain=200 & wait",
        );
        let snippet = snippet.replace("/usr/bin/java", &w.path("java").display().to_string());
        let log = w.path("unit.log");
        write_service(
            w,
            "system",
            "ours",
            &format!(
                "{snippet}Restart=always\nStandardError=append:{}",
                log.display()
            ),
        );

        w.run("systemctl start ours").exits(0);
        w.ready("shop");
        w.run("systemctl stop ours").exits(0);
        assert!(w.drained("shop"));
        let said = w.read("unit.log");
        assert!(
            said.contains("stopped") && !said.contains("warning"),
            "{said}"
        );
        w.run("systemctl show --value -p Result ours")
            .prints("success\n");
    });
}

/// The guest's kernel keeps no status for a process that has been reaped, and shows that of a
/// zombie only to those who may trace it.
#[test]
#[ignore = "runs in the guest"]
fn an_older_kernel_gives_a_true_exit_status_or_none() {
    in_guest(|w| {
        let release = w.read("/proc/sys/kernel/osrelease");
        assert!(release.starts_with("6.1."), "{release}");
        let stop = |prefix: &str, pid: i32| {
            let line = format!("{prefix} gracestop stop --pid {pid} -q --json");
            w.run(&line).exits(0).json()
        };

        let zombie = w.start("./shop exit=3");
        let json = stop("", zombie);
        assert_eq!(json.process(zombie)["exit"], serde_json::json!({"code": 3}));
        assert_eq!(json.concerns(), ["crashed"]);

        // The children of a process that ignores CHLD are reaped at once.
        w.start("env --ignore-signal=CHLD ./helper 'worker=./shop id=reaped exit=3'");
        let reaped = w.ready("reaped");
        // To signal a process takes its user, and to trace it takes its group too.
        let other_group = "setpriv --reuid 65534 --regid 100 --clear-groups";
        w.ready("helper");
        let untraceable = w.start(&format!("{other_group} ./shop exit=3"));
        for (prefix, pid) in [("", reaped), (NOBODY, untraceable)] {
            let json = stop(prefix, pid);
            assert!(json.process(pid)["exit"].is_null(), "{json:?}");
            assert!(json.concerns().is_empty() && has_no_warning(&json));
        }
    });
}

#[test]
#[ignore = "runs in the guest"]
fn restart_goes_through_a_unit_unless_that_restarts_by_itself() {
    in_guest(|w| {
        w.run("busybox ip link set lo up").exits(0);
        let shop = format!("{} serve listen=0.0.0.0:8080", run_shop(w));
        write_service(w, "system", "plain", &shop);
        for round in 1..=2 {
            let json = w.restart("--port 8080 -- systemctl start plain", 0);
            assert_eq!(json.started(), w.nth_ready("shop", round));
        }
        w.run("systemctl stop plain").exits(0);

        write_service(w, "system", "eager", &format!("{shop}\nRestart=always"));
        w.run("systemctl start eager").exits(0);
        w.json("wait --name shop --ready 8080", 0);
        w.sh(advice(w.restart("--port 8080 -- ./shop", 7).error()))
            .exits(0);
        w.json("stop --service eager", 0);
    });
}

#[test]
#[ignore = "runs in the guest"]
fn as_works_on_an_older_kernel() {
    in_guest(|w| {
        w.run("busybox ip link set lo up").exits(0);
        let restart =
            format!("gracestop restart --port 8082 --log log --json --as nobody {KEEP_WORLD}");
        for prefix in [String::new(), without(libc::SYS_faccessat2, libc::ENOSYS)] {
            let done = w.run(&format!(
                "env SECRET=1 {prefix} {restart} -- ./shop serve listen=127.0.0.1:8082"
            ));
            let pid = done.exits(0).json().started();
            assert!(status_of(pid, "Uid:").starts_with("65534"));
            assert!(!w.read(&format!("/proc/{pid}/environ")).contains("SECRET"));
        }
        w.json("stop --port 8082", 0);
    });
}

/// With Yama's `ptrace_scope` at 1, only root may reach the socket of a process that is not its child.
#[test]
#[ignore = "runs in the guest"]
fn overlap_works_on_an_older_kernel_as_far_as_yama_lets_it() {
    in_guest(|w| {
        w.run("busybox ip link set lo up").exits(0);
        let shop = |id: &str| format!("./shop id={id} web listen=127.0.0.1:8084");
        for (scope, user, code) in [(0, "", 0), (0, NOBODY, 0), (1, "", 0), (1, NOBODY, 7)] {
            fs::write("/proc/sys/kernel/yama/ptrace_scope", scope.to_string()).unwrap();
            let restart = |id: &str| {
                let log = format!("log{}", user.len());
                let options = format!("--port 8084 --overlap --min-uptime 0 --log {log}");
                w.run(&format!(
                    "{user} gracestop restart {options} -- {}",
                    shop(id)
                ))
            };
            restart("first").exits(0);
            let client = || http::server_at("127.0.0.1:8084");
            let (done, reached) = http::during(1, client, || restart("second").exits(code));
            assert!(!reached.contains(&None));
            assert_eq!(
                client().unwrap(),
                if code == 0 { "second" } else { "first" }
            );
            if code != 0 {
                done.says("ptrace_scope").says("--hold-connections");
            }
            w.json("stop --port 8084", 0);
        }
        fs::write("/proc/sys/kernel/yama/ptrace_scope", "0").unwrap();
    });
}

/// It comes after the test that loads the modules of the gate.
#[test]
#[ignore = "runs in the guest"]
fn with_setcap_a_user_can_hold_connections() {
    in_guest(|w| {
        // The root file system keeps no capabilities.
        w.sh(
            "busybox mkdir capable && mount -t tmpfs none capable && busybox cp bin/gracestop capable &&
              setcap cap_net_admin+ep capable/gracestop",
        )
        .exits(0);
        let shop = "./shop serve listen=127.0.0.1:8083";
        w.start(&format!("{NOBODY} {shop}"));
        let restart = "capable/gracestop restart --port 8083 --log log --json --hold-connections";
        let check = "--ready-cmd 'busybox nc 127.0.0.1 8083 && busybox grep Tracer /proc/self/status >traced'";
        let done = w
            .run(&format!("{NOBODY} {restart} {check} -- {shop}"))
            .exits(0);
        assert_ne!(w.read("traced"), "TracerPid:\t0\n");
        let pid = done.says("holding new connections").json().started();
        assert_eq!(status_of(pid, "CapPrm:"), "0".repeat(16));
        w.json("stop --port 8083", 0);
        w.run("busybox umount capable").exits(0);
    });
}

#[test]
#[ignore = "runs in the guest"]
fn an_older_kernel_makes_the_gate_once_it_has_its_modules() {
    in_guest(|w| {
        w.run("busybox ip link set lo up").exits(0);
        w.start("./shop listen=127.0.0.1:8080");
        let restart = "--port 8080 --hold-connections -- ./shop serve listen=127.0.0.1:8080";
        assert!(w.restart(restart, 1).error().contains("nf_tables"));

        load_modules(w, MODULES_OF_GATE);
        let new = w.restart(restart, 0).started();
        let knock = "! busybox nc 127.0.0.1 8080 && echo >refused";
        let stop = format!("stop --pid {new} --drain 1s -s WINCH -t 0 --before-kill '{knock}'");
        assert!(has_no_warning(&w.json(&stop, 4)));
        assert!(w.path("refused").exists());
    });
}

/// Returns whether a kept connection is told to close in a drain, and the warnings.
fn drain_a_kept_connection(w: &World) -> (bool, Vec<String>) {
    let pid = w.start("./shop web listen=127.0.0.1:8080");
    let mut client = http::Client::connect("127.0.0.1:8080").unwrap();
    let job = w.spawn(&format!(
        "gracestop stop --pid {pid} --drain forever --drain-idle forever --json"
    ));
    until("a last answer, or a warning", || {
        assert!(client.send("/") && client.is_answered());
        (client.is_closing || job.err().contains("only waits")).then_some(())
    });
    let is_told = client.is_closing;
    drop(client);
    let json = job.finish().exits(0).json();
    (
        is_told,
        json.warnings()
            .iter()
            .map(|code| json.warning(code).to_owned())
            .collect(),
    )
}

/// It comes after the test that loads the modules of the gate, and loads those of last answers.
#[test]
#[ignore = "runs in the guest"]
fn an_older_kernel_only_waits_in_a_drain_until_it_has_a_queue_and_either_kind_of_rule() {
    in_guest(|w| {
        for modules in ["", "nfnetlink_queue"] {
            load_modules(w, modules);
            let (is_told, warnings) = drain_a_kept_connection(w);
            assert!(
                !is_told && warnings.len() == 1 && warnings[0].contains("nfnetlink_queue"),
                "{warnings:?}"
            );
        }
        for modules in ["x_tables nft_compat xt_NFQUEUE", "nft_queue"] {
            load_modules(w, modules);
            assert_eq!(drain_a_kept_connection(w), (true, vec![]));
        }
    });
}
