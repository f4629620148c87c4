//! Runs the real binary against real processes, each test in PID and network namespaces of its own.
// Each test program uses a part of the harness, and the harness makes raw system calls.
#![allow(dead_code, unsafe_code, clippy::undocumented_unsafe_blocks)]

pub mod deploys;
pub mod guide;
pub mod http;
mod isolation;
mod results;
mod standin;
pub mod starts;
mod terminal;
pub mod wires;

#[allow(unused_imports)]
pub use {
    isolation::{Need, Need::*, anywhere, measured, sandboxed},
    results::{Done, Json, print},
    standin::WORLD,
};

use std::{
    cell::{Cell, RefCell},
    fs::{self, File},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
/// A prefix that runs a command as an unprivileged user.
pub const NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

/// The exit code after another process has killed a topmost target. The portable back end sees no status.
pub const KILLED_BY_ANOTHER: i32 = if cfg!(feature = "portable") { 0 } else { 4 };

/// An option of `restart` without which a stand-in does not work under `--as`.
pub const KEEP_WORLD: &str = "--keep-env GRACESTOP_TEST_WORLD";

/// A prefix that makes a system call fail for a command.
pub fn without(call: libc::c_long, errno: i32) -> String {
    format!("./helper without={call}:{errno}")
}

/// Waits for an event. The limit only turns a hang into a failure.
#[track_caller]
pub fn until<T>(what: &str, mut happened: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(result) = happened() {
            return result;
        }
        assert!(
            began.elapsed() < Duration::from_secs(120),
            "gave up waiting for {what}"
        );
        let pause = began.elapsed() / 50;
        std::thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

/// The fields of /proc/PID/stat from the state on.
fn stat(pid: i32) -> Option<Vec<String>> {
    let record = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?).into_owned();
    Some(
        record
            .rsplit_once(')')?
            .1
            .split_whitespace()
            .map(String::from)
            .collect(),
    )
}

pub fn state(pid: i32) -> Option<char> {
    stat(pid)?[0].chars().next()
}

pub fn parent(pid: i32) -> i32 {
    stat(pid).unwrap()[1].parse().unwrap()
}

pub fn alive(pid: i32) -> bool {
    let Some(fields) = stat(pid) else {
        return false;
    };
    let main_thread_ended = ["Z", "X"].contains(&fields[0].as_str());
    let threads: u32 = fields[17].parse().unwrap();
    !main_thread_ended || threads > 1
}

fn all_pids() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").unwrap();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// The live processes whose executable has this file name.
pub fn running(name: &str) -> Vec<i32> {
    all_pids()
        .filter(|pid| {
            fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|exe| exe.ends_with(name))
        })
        .collect()
}

/// The live processes that have this kernel name.
pub fn named(name: &str) -> Vec<i32> {
    let comm = |pid: &i32| fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
    all_pids()
        .filter(|pid| comm(pid).trim_end() == name && alive(*pid))
        .collect()
}

/// A prefix that runs a command as an engine runs an entry point.
pub const AS_PID_1: &str = "unshare --pid --fork --mount-proc setsid";

/// The value of a line of /proc/PID/status, such as `Uid:`.
pub fn status_of(pid: i32, key: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(key));
    value.unwrap().trim().into()
}

/// How many entries a process has in a directory such as `task` or `fd`.
pub fn count_of(pid: i32, dir: &str) -> usize {
    fs::read_dir(format!("/proc/{pid}/{dir}")).map_or(0, Iterator::count)
}

pub fn kill(pid: i32, signal: i32) {
    assert!(pid > 1, "that would be init, or a group");
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

/// A directory with `gracestop` on the PATH and the stand-in service as `./shop`. Commands run in
/// it.
pub struct World {
    dir: tempfile::TempDir,
    jobs: Cell<usize>,
    groups: RefCell<Vec<i32>>,
}

/// A command that runs in the background. It stays a zombie until `finish`.
pub struct Job {
    child: Child,
    line: String,
    output: [PathBuf; 2],
}

impl World {
    pub fn new() -> World {
        let dir = tempfile::Builder::new().prefix("world").tempdir().unwrap();
        let world = World {
            dir,
            jobs: Cell::new(0),
            groups: RefCell::default(),
        };
        world.chmod(".", 0o777);
        world.write("events", "");
        world.chmod("events", 0o666);
        world.link(Path::new(env!("CARGO_BIN_EXE_gracestop")), "bin/gracestop");
        world.link(&std::env::current_exe().unwrap(), "shop");
        world.program("helper");
        world
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Text that no other process on the machine has in its command line.
    pub fn token(&self) -> String {
        format!(
            "token-{}",
            self.dir.path().file_name().unwrap().to_string_lossy()
        )
    }

    fn link(&self, original: &Path, name: impl AsRef<Path>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::hard_link(original, &path)
            .or_else(|_| fs::copy(original, &path).map(drop))
            .unwrap();
    }

    /// Installs the stand-in under another name.
    pub fn program(&self, name: impl AsRef<Path>) {
        self.link(&self.path("shop"), name);
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self.chmod(name, 0o644);
    }

    pub fn script(&self, name: &str, body: &str) {
        self.write(name, format!("#!/bin/sh\n{body}\n"));
        self.chmod(name, 0o755);
    }

    pub fn chmod(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        text(&self.path(name))
    }

    #[track_caller]
    pub fn wait_for(&self, file: &str, content: &str) {
        until(&format!("{content:?} in {file}"), || {
            self.read(file).contains(content).then_some(())
        });
    }

    /// Splits `line` as a shell would, without starting one. TOKEN stands for `token`.
    pub fn command(&self, line: &str) -> Command {
        let words = shlex::split(&line.replace("TOKEN", &self.token())).expect("balanced quotes");
        let mut command = Command::new(&words[0]);
        let path = format!(
            "{}:{}:/usr/sbin:/sbin",
            self.path("bin").display(),
            std::env::var("PATH").unwrap()
        );
        command
            .args(&words[1..])
            .current_dir(self.dir.path())
            .env("PWD", self.dir.path())
            .stdin(Stdio::null());
        command
            .env("PATH", path)
            .env(WORLD, self.dir.path())
            .env_remove("NO_COLOR");
        // cargo sets this, and the search for libraries would add to every time that is measured.
        command.env_remove("LD_LIBRARY_PATH");
        // JVMs in different namespaces would fight over /tmp/hsperfdata_USER/PID.
        command.env("JAVA_TOOL_OPTIONS", "-XX:-UsePerfData");
        command
    }

    pub fn launch(&self, command: &mut Command) -> Job {
        let number = self.jobs.replace(self.jobs.get() + 1);
        let output = ["out", "err"].map(|stream| self.path(format!("job{number}.{stream}")));
        command
            .stdout(File::create(&output[0]).unwrap())
            .stderr(File::create(&output[1]).unwrap());
        let child = command
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Job {
            child,
            line: format!("{:?}", Vec::from_iter(command.get_args())),
            output,
        }
    }

    pub fn spawn(&self, line: &str) -> Job {
        self.launch(&mut self.command(line))
    }

    pub fn spawn_sh(&self, script: &str) -> Job {
        self.launch(self.command("sh -c").arg(script))
    }

    pub fn run(&self, line: &str) -> Done {
        self.spawn(line).finish()
    }

    pub fn sh(&self, script: &str) -> Done {
        self.spawn_sh(script).finish()
    }

    /// Runs `gracestop ARGS --json`, and checks its exit code.
    #[track_caller]
    pub fn json(&self, args: &str, code: i32) -> Json {
        self.run(&format!("gracestop {args} --json"))
            .exits(code)
            .json()
    }

    /// Runs `gracestop restart ARGS` with JSON and the log `shop.log`, and checks its exit code.
    #[track_caller]
    pub fn restart(&self, args: &str, code: i32) -> Json {
        self.spawn_restart(args).finish().exits(code).json()
    }

    pub fn spawn_restart(&self, args: &str) -> Job {
        self.spawn(&format!("gracestop restart --json --log shop.log {args}"))
    }

    /// Starts a command that starts the stand-in, and returns the PID of the next one to be ready.
    /// That is never a worker, which may be ready before its master, or long after it.
    #[track_caller]
    pub fn start(&self, line: &str) -> i32 {
        self.start_command(&mut self.command(line))
    }

    #[track_caller]
    pub fn start_sh(&self, script: &str) -> i32 {
        self.start_command(self.command("sh -c").arg(script))
    }

    #[track_caller]
    pub fn start_command(&self, command: &mut Command) -> i32 {
        let before = self.events("ready").len();
        let job = self.launch(command);
        self.groups.borrow_mut().push(job.pid());
        let event = until(&format!("{command:?}"), || {
            let mut newly_ready = self.events("ready").into_iter().skip(before);
            let workers = self.events("worker");
            newly_ready.find(|event| !workers.contains(event))
        });
        let (_id, pid) = event.rsplit_once(' ').unwrap();
        pid.parse().unwrap()
    }

    /// The rest of each of the stand-ins' log lines that starts with these words.
    pub fn events(&self, start: &str) -> Vec<String> {
        let log = self.read("events");
        let start = format!("{start} ");
        log.split_inclusive('\n')
            .filter_map(|line| line.strip_prefix(&start)?.strip_suffix('\n'))
            .map(String::from)
            .collect()
    }

    /// The PID of the stand-in with this id, once it is ready.
    #[track_caller]
    pub fn ready(&self, id: &str) -> i32 {
        self.nth_ready(id, 1)
    }

    /// The same for a later one with this id, counted from 1.
    #[track_caller]
    pub fn nth_ready(&self, id: &str, count: usize) -> i32 {
        until(&format!("{id} to be ready"), || {
            self.events(&format!("ready {id}"))
                .get(count - 1)?
                .parse()
                .ok()
        })
    }

    /// Checks that this stand-in runs, and that no signal has been sent to it. Its log alone would
    /// not show a signal that is still on its way.
    #[track_caller]
    pub fn assert_untouched(&self, pid: i32) {
        assert_eq!(self.signals_caught(pid), 0, "{pid} was signalled");
    }

    /// How many this stand-in has had, with any that are on their way.
    #[track_caller]
    pub fn signals_caught(&self, pid: i32) -> usize {
        assert!(alive(pid), "{pid} is gone");
        let earlier = self.events("probed").len();
        kill(pid, standin::PROBE);
        let answer = until("the answer to a probe", || {
            assert!(alive(pid), "{pid} is gone");
            assert_ne!(state(pid), Some('T'), "{pid} is suspended");
            self.events("probed").get(earlier).cloned()
        });
        answer.rsplit(' ').next().unwrap().parse().unwrap()
    }

    /// The signals that the stand-in with this id has logged so far.
    pub fn got(&self, id: &str) -> Vec<String> {
        self.events(&format!("got {id}"))
    }

    #[track_caller]
    pub fn wait_until_asked(&self, id: &str) {
        until(&format!("{id} to get a signal"), || self.got(id).pop());
    }

    /// Whether the stand-in with this id has finished its work and exited by itself.
    pub fn drained(&self, id: &str) -> bool {
        !self.events(&format!("done {id}")).is_empty()
    }

    /// Lets every stand-in with the word `gate` finish.
    pub fn open_gate(&self) {
        self.write("gate", "");
    }

    /// The last lines of each log, for a test that has failed.
    fn print_logs(&self) {
        for entry in fs::read_dir(self.dir.path()).unwrap().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if !["events", ".out", ".err", ".log"]
                .iter()
                .any(|end| name.ends_with(end))
            {
                continue;
            }
            let log = text(&entry.path());
            for line in log.lines().skip(log.lines().count().saturating_sub(25)) {
                results::print(&format!("{name}: {line:.300}\n"));
            }
        }
    }
}

impl Drop for World {
    /// Kills the stand-ins, which outside a namespace would run on. The leaders of their groups
    /// have not been reaped, so the ids cannot have been reused.
    fn drop(&mut self) {
        for group in self.groups.take() {
            unsafe { libc::killpg(group, libc::SIGKILL) };
        }
        if std::thread::panicking() {
            self.print_logs();
        }
    }
}

fn text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

impl Job {
    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    /// Whether anything lives in its process group. That is suspended first, so that no fork can
    /// slip past the search.
    pub fn has_live_group(&self) -> bool {
        unsafe { libc::killpg(self.pid(), libc::SIGSTOP) };
        let is_member =
            |pid: &i32| stat(*pid).is_some_and(|fields| fields[2] == self.pid().to_string());
        // One that was in the middle of a fork may have a child by the second pass.
        (0..2).any(|_| all_pids().filter(is_member).any(alive))
    }

    pub fn signal_group(&self, signal: i32) {
        assert_eq!(unsafe { libc::killpg(self.pid(), signal) }, 0);
    }

    pub fn kill_group(self) {
        unsafe { libc::killpg(self.pid(), libc::SIGKILL) };
        until("its group to go", || (!self.has_live_group()).then_some(()));
        self.finish();
    }

    /// Its stdout so far.
    pub fn out(&self) -> String {
        text(&self.output[0])
    }

    /// Its stderr so far.
    pub fn err(&self) -> String {
        text(&self.output[1])
    }

    #[track_caller]
    pub fn wait_until_it_says(&self, words: &str) {
        until(&format!("{} to say {words:?}", self.line), || {
            self.output
                .iter()
                .any(|path| text(path).contains(words))
                .then_some(())
        });
    }

    #[track_caller]
    pub fn finish(mut self) -> Done {
        let status = until(&self.line, || self.child.try_wait().unwrap());
        Done {
            line: self.line,
            status,
            out: text(&self.output[0]),
            err: text(&self.output[1]),
        }
    }
}

/// A second network namespace, at 192.0.2.2 and 2001:db8::2, to which this one is 192.0.2.1 and
/// 2001:db8::1. Returns a prefix that runs a command there.
pub fn another_host(w: &World) -> String {
    let host = w.spawn("unshare --net sh -c 'echo made; exec sleep 3600'");
    host.wait_until_it_says("made");
    let far = format!("nsenter --net --target {}", host.pid());
    w.sh(&format!(
        "set -e
         ip link add near up type veth peer name far netns {}
         ip address add 192.0.2.1/24 dev near; ip address add 2001:db8::1/64 dev near nodad
         {far} ip link set far up
         {far} ip address add 192.0.2.2/24 dev far; {far} ip address add 2001:db8::2/64 dev far nodad",
        host.pid()
    ))
    .exits(0);
    far
}
