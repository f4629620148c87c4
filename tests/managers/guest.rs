//! A virtual machine with systemd as PID 1, made of this machine's own files and the static binary. It runs this test
//! program again, for the tests of some of its files. There are two such machines, since each takes one core.

use crate::{
    harness::{
        wires::{WIRES, newest_postgresql},
        *,
    },
    tool,
};
use std::{env, fs, io, process::Stdio};

const INSIDE: &str = "GRACESTOP_TEST_GUEST";

/// A link to the newest one of this machine.
pub const POSTGRES: &str = "/usr/bin/postgres";

pub const NODE: &str = "/usr/bin/node";

pub const MODULES_OF_GATE: &str = "inet_diag tcp_diag unix_diag libcrc32c nfnetlink nf_tables nf_reject_ipv4 \
                                   nf_reject_ipv6 nft_reject nft_reject_inet";

const PROGRAMS: [&str; 24] = [
    NODE,
    "/bin/journalctl",
    "/lib/systemd/systemd-journald",
    "/usr/bin/ip",
    "/usr/bin/nsenter",
    "/usr/bin/redis-server",
    "/usr/bin/unshare",
    "/usr/sbin/ethtool",
    "/usr/sbin/nft",
    "/usr/sbin/setcap",
    "/lib/systemd/systemd",
    "/lib/systemd/systemd-shutdown",
    "/bin/systemctl",
    "/bin/systemd-notify",
    "/bin/sh",
    "/bin/busybox",
    "/bin/mount",
    "/bin/sleep",
    "/usr/bin/dbus-daemon",
    "/usr/bin/env",
    "/usr/bin/flock",
    "/usr/bin/readlink",
    "/usr/bin/setpriv",
    "/usr/bin/setsid",
];

const FILES: [&str; 4] = [
    "/etc/os-release",
    "/lib/x86_64-linux-gnu/security/pam_permit.so",
    "/usr/share/dbus-1/system.conf",
    "/usr/share/dbus-1/system.d/org.freedesktop.systemd1.conf",
];

/// The body of a test that runs in the guest. Anywhere else it would change the real systemd.
pub fn in_guest(test: impl FnOnce(&World)) {
    assert!(
        env::var_os(INSIDE).is_some(),
        "this test runs only in the guest"
    );
    test(&World::new());
}

pub fn load_modules(w: &World, names: &str) {
    w.sh(&format!(
        "for name in {names}; do busybox insmod /modules/$name.ko; done"
    ));
}

/// This readies the network for a test that needs the gate and last answers.
pub fn load_all_modules(w: &World) {
    w.run("busybox ip link set lo up").exits(0);
    load_modules(w, &format!("{MODULES_OF_GATE} nfnetlink_queue nft_queue"));
}

#[test]
fn systemd() {
    boot(&[
        ("systemd", include_str!("systemd.rs")),
        ("units", include_str!("units.rs")),
    ]);
}

#[test]
fn deploys() {
    boot(&[
        ("guide", include_str!("guide.rs")),
        ("traffic", include_str!("traffic.rs")),
        ("unit_deploys", include_str!("unit_deploys.rs")),
    ]);
}

/// Runs the tests of these modules, each of which comes with its text.
fn boot(modules: &[(&str, &str)]) {
    sandboxed(&[Root], |w| {
        copy_files(w);
        configure(
            w,
            &String::from_iter(modules.iter().map(|it| format!(" {}::", it.0))),
        );
        w.sh("cd root && find . | cpio --quiet -o -H newc >../initrd")
            .exits(0);
        let kernel = fs::read_dir(tool("boot"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path();
        let mut qemu = w.command(&format!(
            "timeout 900 qemu-system-x86_64 -m 1024 -nodefaults -display none -no-reboot \
             -serial stdio -kernel {} -initrd initrd \
             -append 'console=ttyS0 quiet panic=-1 rdinit=/lib/systemd/systemd systemd.unit=tests.service'",
            kernel.display()
        ));
        let mut qemu = qemu.stdout(Stdio::piped()).spawn().unwrap();
        let console = io::read_to_string(qemu.stdout.take().unwrap()).unwrap();
        assert!(qemu.wait().unwrap().success(), "{console}");
        for row in console.lines().filter_map(|line| {
            line.find("| systemd")
                .or(line.find("| drain"))
                .or(line.find("finished in"))
                .map(|start| &line[start..])
        }) {
            print(&format!("{row}\n"));
        }
        let all: usize = modules
            .iter()
            .map(|it| it.1.matches("#[test]").count())
            .sum();
        assert!(console.contains(&format!("ok. {all} passed")), "{console}");
    });
}

fn copy_files(w: &World) {
    let tests = env::current_exe().unwrap().display().to_string();
    let cron = tool("usr/sbin/cron");
    let postgres_folder = newest_postgresql(w);
    let postgres = format!("{postgres_folder}/postgres");
    let programs = [&PROGRAMS[..], &[&tests, &cron, &postgres]]
        .concat()
        .join(" ");
    let libraries = w.run(&format!("ldd {programs}")).exits(0).out;
    let libraries = libraries
        .split_whitespace()
        .filter(|word| word.starts_with('/') && !word.ends_with(':'));
    let mut files = Vec::from_iter(libraries.chain(programs.split(' ')).chain(FILES));
    files.sort_unstable();
    files.dedup();
    w.run(&format!(
        "{NOBODY} {postgres_folder}/initdb --no-sync --no-locale --wal-segsize 1 data"
    ))
    .exits(0);
    // Its settings name a time zone, of which the guest has none.
    w.write("data/postgresql.conf", "");
    w.sh(&format!(
        "mkdir -p root/usr/bin root/usr/sbin root/usr/lib && cd root &&
         ln -s usr/bin usr/lib . && mkdir -p dev proc sys run var/spool/cron/crontabs &&
         ln -s ../run var/run && mkdir -m 1777 tmp var/tmp && cp -L --parents {} . &&
         install -D {WIRES} .{WIRES} && ln -s {postgres} .{POSTGRES} && mv ../data . &&
         cp -r --parents /usr/share/postgresql/*/timezonesets . && mkdir .{postgres_folder}/../lib &&
         cp -r --parents {pm2} . &&
         ln -s {cron} usr/sbin/cron && ln -s busybox usr/bin/ln && ln -s {gracestop} usr/bin/gracestop &&
         install -D {PROJECT}/target/dist/*/gracestop .{gracestop} &&
         mkdir modules && find {modules} -name '*.ko' -exec cp {{}} modules ';' && chmod -R a+rX .",
        files.join(" "),
        gracestop = env!("CARGO_BIN_EXE_gracestop"),
        modules = tool("lib/modules"),
        pm2 = tool("node_modules"),
    ))
    .exits(0);
}

fn configure(w: &World, filters: &str) {
    let unit = |name: &str, text: &str| w.write(&format!("root/etc/systemd/system/{name}"), text);
    w.write("root/etc/machine-id", "0123456789abcdef0123456789abcdef\n");
    w.write(
        "root/etc/passwd",
        "root:x:0:0::/:/bin/sh\nmessagebus:x:100:100::/:/bin/sh\nnobody:x:65534:65534::/tmp:/bin/sh\n\
         shop:x:900:900::/:/bin/sh\n",
    );
    w.write(
        "root/etc/group",
        "root:x:0:\nmessagebus:x:100:\nnogroup:x:65534:\nshop:x:900:\n",
    );
    w.write(
        "root/etc/pam.d/cron",
        ["auth", "account", "session"]
            .map(|kind| format!("{kind} required pam_permit.so\n"))
            .concat(),
    );
    for target in ["sysinit", "basic", "multi-user"] {
        unit(&format!("{target}.target"), "[Unit]\n");
    }
    for target in ["default", "basic"] {
        w.write(
            &format!("root/etc/systemd/user/{target}.target"),
            "[Unit]\n",
        );
    }
    unit(
        "cron.service",
        &fs::read_to_string(tool("lib/systemd/system/cron.service")).unwrap(),
    );
    unit(
        "dbus.socket",
        "[Socket]\nListenStream=/run/dbus/system_bus_socket\n",
    );
    unit(
        "dbus.service",
        "[Unit]\nRequires=dbus.socket\n[Service]\nType=notify\n\
         ExecStart=/usr/bin/dbus-daemon --system --address=systemd: --nofork --nopidfile --systemd-activation\n",
    );
    unit(
        "systemd-journald.service",
        "[Unit]\nDefaultDependencies=no\n[Service]\nType=notify\nStandardOutput=null\nExecStart=/lib/systemd/systemd-journald\n",
    );
    // Debian's own gets its environment from PAM and logind.
    unit(
        "user@.service",
        "[Service]\nType=notify\nUser=%i\nSlice=user-%i.slice\nDelegate=yes\n\
         RuntimeDirectory=user/%i\nEnvironment=XDG_RUNTIME_DIR=/run/user/%i\n\
         ExecStart=/lib/systemd/systemd --user\n",
    );
    unit(
        "tests.service",
        &format!(
            "[Unit]\nWants=systemd-journald.service\nAfter=systemd-journald.service\nSuccessAction=reboot-immediate\nFailureAction=reboot-immediate\n\
             [Service]\nEnvironment={INSIDE}=true\nStandardOutput=tty\nStandardError=tty\n\
             ExecStart={} --ignored --test-threads 1 --color never{filters}\n",
            env::current_exe().unwrap().display()
        ),
    );
}
