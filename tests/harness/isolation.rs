//! Each test starts its own program again, inside new namespaces, to run that test alone. A bug in
//! selection can then reach nothing but the test's own processes.

use super::{World, results::print};
use std::{
    env,
    process::{Command, Stdio},
    sync::LazyLock,
};

const INSIDE: &str = "GRACESTOP_TEST_INSIDE";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// Real root, for processes of another user.
    Root,
    Tool(&'static str),
    Namespaces,
}

fn is_root() -> bool {
    unsafe { libc::geteuid() == 0 }
}

/// A command to which a program is added. It runs below a shell that is PID 1 and reaps orphans.
/// When that shell exits, the kernel kills all that is left.
fn unshare() -> Command {
    let mut command = Command::new("unshare");
    if !is_root() {
        command.args(["--user", "--map-root-user"]);
    }
    command.args(["--pid", "--net", "--fork", "--mount-proc", "--kill-child"]);
    command.args(["sh", "-c", "\"$@\"; exit $?", "init"]);
    command
}

static NAMESPACES: LazyLock<bool> = LazyLock::new(|| {
    unshare()
        .arg("true")
        .output()
        .is_ok_and(|probe| probe.status.success())
});

/// A test that must not run without namespaces.
pub fn sandboxed(needs: &[Need], test: impl FnOnce(&World)) {
    isolate(&[needs, &[Need::Namespaces]].concat(), test);
}

/// A test that selects only by `World::token` or by its own PIDs, and so can run on any machine.
pub fn anywhere(needs: &[Need], test: impl FnOnce(&World)) {
    isolate(needs, test);
}

fn isolate(needs: &[Need], test: impl FnOnce(&World)) {
    if let Some(namespaces) = env::var_os(INSIDE) {
        prepare(namespaces == "true");
        return test(&World::new());
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let lacking = needs.iter().find_map(|need| match need {
        Need::Root if !is_root() => Some("root"),
        Need::Tool(tool) if !has_tool(tool) => Some(tool),
        Need::Namespaces if !*NAMESPACES => Some("PID and network namespaces"),
        _ => None,
    });
    if let Some(lacking) = lacking {
        assert!(
            !env::var("CI").is_ok_and(|ci| ci == "true"),
            "CI may not skip a test, and this one needs {lacking}"
        );
        return print(&format!("skipped {name}: it needs {lacking}\n"));
    }
    let mut command = if *NAMESPACES {
        unshare()
    } else {
        Command::new("env")
    };
    command.arg(env::current_exe().unwrap()).args([
        "--exact",
        &name,
        "--include-ignored",
        "--nocapture",
    ]);
    let output = command
        .env(INSIDE, NAMESPACES.to_string())
        .env("RUST_BACKTRACE", "0")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let out = String::from_utf8_lossy(&output.stdout);
    let err = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{err}");
    assert!(out.contains("1 passed"), "{err}");
    print(&err);
}

/// For a program that is not a test: the whole of it runs in namespaces, and prints as it goes.
pub fn measured(work: impl FnOnce(&World)) {
    if env::var_os(INSIDE).is_some() {
        prepare(true);
        return work(&World::new());
    }
    let status = unshare()
        .arg(env::current_exe().unwrap())
        .args(env::args().skip(1))
        .env(INSIDE, "true")
        .status();
    assert!(status.unwrap().success());
}

fn has_tool(tool: &str) -> bool {
    let path = format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default());
    env::split_paths(&path).any(|dir| dir.join(tool).exists())
}

/// Undoes what `nohup` or `&` around the test run would pass on, and brings up loopback.
fn prepare(own_network: bool) {
    unsafe {
        for signal in [
            libc::SIGHUP,
            libc::SIGINT,
            libc::SIGQUIT,
            libc::SIGTSTP,
            libc::SIGTTIN,
            libc::SIGTTOU,
        ] {
            libc::signal(signal, libc::SIG_DFL);
        }
        if own_network {
            assert!(
                std::process::id() < 10,
                "the test is not in a PID namespace of its own"
            );
            let mut request: libc::ifreq = std::mem::zeroed();
            request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
            request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
            let socket = libc::socket(libc::AF_INET, libc::SOCK_DGRAM, 0);
            assert_eq!(libc::ioctl(socket, libc::SIOCSIFFLAGS, &request), 0);
            libc::close(socket);

            // What gracestop keeps there ends with the test. A guest may have no such directory.
            let tmpfs = c"tmpfs".as_ptr();
            libc::mount(tmpfs, c"/dev/shm".as_ptr(), tmpfs, 0, std::ptr::null());
        }
    }
}
