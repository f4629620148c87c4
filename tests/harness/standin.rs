//! The stand-in service. It is the test program itself, under another name, so nothing else has to
//! be built. It logs `ready ID PID`, `got ID SIGNAL` and `done ID PID` to the world's `events`.
//! One that runs below a `worker=` logs `worker ID PID` before it is ready.
//! It answers `PROBE` with `probed ID N`, where N is the number of signals that it has got.
//!
//! By default it exits 0 on the first signal. These words change that, and others are ignored:
//!
//! | Word | Effect |
//! | --- | --- |
//! | `id=ID` | its name in the log, in place of its file name |
//! | `counts` | it never exits, and logs every signal, by its number |
//! | `stubborn`, `until=SIG` | it never exits, or only on this signal |
//! | `drain=MS`, `gate` | after the signal it works this long, or until `World::open_gate` |
//! | `exit=N`, `die=N` | after the signal it exits with this status, or dies of this signal |
//! | `cleanup=LINE` | after the signal it runs this command |
//! | `listen=ADDR`, `udp=ADDR`, `connect=ADDR` | it holds such a socket |
//! | `unix=PATH` | it listens there, in the place of any file, and answers as `web` does |
//! | `then_listen=ADDR` | it listens after it has connected |
//! | `then_serve=ADDR` | it listens and accepts after its hops |
//! | `after=FIFO` | it first waits for a byte there |
//! | `reuse`, `v6only` | its listeners have SO_REUSEPORT, or take no IPv4 |
//! | `bare`, `defer`, `mptcp` | its listeners lack SO_REUSEADDR, have TCP_DEFER_ACCEPT, or use MPTCP |
//! | `accept`, `serve`, `reset` | it accepts connections, and keeps, closes or resets them |
//! | `uring` | it waits for one connection through io_uring |
//! | `web` | it answers HTTP as `answer_requests` says |
//! | `backlog=N`, `dawdles` | its listeners have this queue; as `web` it accepts every 20 ms |
//! | `unavailable`, `sick=FILE` | each of those answers is 503: always, or while this file exists |
//! | `peer=ADDR`, `connections=N` | it connects its UDP socket; it connects N times |
//! | `worker=LINE` | it starts this command, which inherits its listeners |
//! | `forward`, `respawn` | it signals and awaits its workers; it replaces one that exits |
//! | `crowd=N`, `chain=N` | it has N idle copies: side by side, or each below the last |
//! | `idlers=N`, `spinners=N` | it has N stubborn copies: idle, or busy |
//! | `brief=MS` | it keeps forking copies that live this long |
//! | `mirror` | it suspends its group when its worker is suspended, and exits with the worker |
//! | `forks=MS` | it forks a copy that stays, this often; gracestop must be able to read faster |
//! | `churn`, `busy` | it keeps forking copies that exit, or it spins |
//! | `hops=N` | it logs `waits`, and then forks and exits N times, as a daemon does twice |
//! | `pause=US`, `cued` | it waits this long before each hop; it waits for `World::open_gate` |
//! | `prefork=N` | it keeps N forks of itself, which log as `fork`, and replaces one that exits |
//! | `strays=MS` | it keeps forking idle copies, and has no handlers |
//! | `stray` | on USR1 it forks twice, which leaves an orphan that logs as `stray` |
//! | `copies=WORD` | those two kinds of fork have this word, and no other |
//! | `comm=NAME`, `hold=FILE` | it sets its kernel name; it keeps a file open |
//! | `demote` | it becomes the user nobody, who may then read it |
//! | `unlisten` | after the signal it closes its listeners |
//! | `leaderless`, `vfork` | its main thread exits; it waits in state D |
//! | `without=CALL:ERRNO` | it execs the remaining words with this system call failing |

use std::{
    env,
    fs::OpenOptions,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream, UdpSocket},
    os::{
        fd::{AsRawFd, IntoRawFd},
        unix::process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command},
    sync::{
        Mutex,
        atomic::{AtomicI32, AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

pub const WORLD: &str = "GRACESTOP_TEST_WORLD";
/// Set for the command of `worker=`.
const WORKER: &str = "GRACESTOP_TEST_WORKER";

/// The kernel hands over pending signals from the lowest number up, so this one comes last.
pub const PROBE: i32 = 44;

const SIGNALS: [(i32, &str); 7] = [
    (libc::SIGTERM, "TERM"),
    (libc::SIGINT, "INT"),
    (libc::SIGHUP, "HUP"),
    (libc::SIGQUIT, "QUIT"),
    (libc::SIGUSR1, "USR1"),
    (libc::SIGUSR2, "USR2"),
    (37, "RTMIN+3"),
];

/// Runs before the test runner's `main`, and never returns in a stand-in.
#[used]
#[unsafe(link_section = ".init_array")]
static TAKE_OVER: extern "C" fn() = {
    extern "C" fn take_over() {
        if let Some(world) = env::var_os(WORLD) {
            let words = env::args_os()
                .skip(1)
                .map(|word| word.to_string_lossy().into_owned())
                .collect();
            StandIn {
                world: world.into(),
                words,
                name: env::current_exe().unwrap_or_default(),
            }
            .serve();
        }
    }
    take_over
};

#[derive(Clone)]
struct StandIn {
    world: PathBuf,
    words: Vec<String>,
    name: PathBuf,
}

/// The writing end of the pipe through which the handler hands signals to the main loop.
static SIGNAL_PIPE: AtomicI32 = AtomicI32::new(-1);
static LISTENERS: Mutex<Vec<i32>> = Mutex::new(Vec::new());
static SIGNALS_CAUGHT: AtomicUsize = AtomicUsize::new(0);

extern "C" fn on_signal(signal: i32) {
    unsafe {
        libc::write(
            SIGNAL_PIPE.load(Ordering::Relaxed),
            [signal as u8].as_ptr().cast(),
            1,
        )
    };
}

fn command(line: &str) -> Command {
    let words = shlex::split(line).unwrap();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

fn start_worker(line: &str) -> Child {
    command(line).env(WORKER, "1").spawn().unwrap()
}

/// True in the child.
fn fork() -> bool {
    let pid = unsafe { libc::fork() };
    assert!(pid >= 0, "fork failed");
    pid == 0
}

fn spin() -> ! {
    loop {
        std::hint::spin_loop();
    }
}

fn idle() -> ! {
    loop {
        unsafe { libc::pause() };
    }
}

impl StandIn {
    fn has(&self, word: &str) -> bool {
        self.words.iter().any(|given| given == word)
    }

    fn values(&self, key: &'static str) -> impl Iterator<Item = &str> {
        self.words
            .iter()
            .filter_map(move |word| word.strip_prefix(key)?.strip_prefix('='))
    }

    fn number(&self, key: &'static str) -> Option<u64> {
        self.values(key).next().map(|value| value.parse().unwrap())
    }

    fn id(&self) -> String {
        let name = self.name.file_name().unwrap_or_default().to_string_lossy();
        self.values("id")
            .next()
            .map_or(name.escape_default().to_string(), String::from)
    }

    fn log(&self, event: &str, detail: impl std::fmt::Display) {
        let line = format!("{event} {} {detail}\n", self.id());
        OpenOptions::new()
            .append(true)
            .open(self.world.join("events"))
            .unwrap()
            .write_all(line.as_bytes())
            .unwrap();
    }

    fn log_ready(&self) {
        if env::var_os(WORKER).is_some() {
            self.log("worker", std::process::id());
        }
        self.log("ready", std::process::id());
    }

    fn serve(self) -> ! {
        if let Some(rule) = self
            .words
            .first()
            .and_then(|word| word.strip_prefix("without="))
        {
            forbid(rule);
            panic!(
                "{}",
                Command::new(&self.words[1]).args(&self.words[2..]).exec()
            );
        }
        for fifo in self.values("after") {
            std::fs::File::open(fifo)
                .unwrap()
                .read_exact(&mut [0])
                .unwrap();
        }
        self.open_sockets();
        self.dress();
        self.multiply();
        self.hop();
        for address in self.values("then_serve") {
            let listener = self.listen(address);
            thread::spawn(move || listener.incoming().for_each(drop));
        }
        if self.has("counts") {
            self.count_signals();
        }
        self.prefork();
        let signals = catch_signals();
        self.start_stubborn_copies();
        let mut workers: Vec<(&str, Child)> = self
            .values("worker")
            .map(|line| (line, start_worker(line)))
            .collect();
        if self.has("leaderless") {
            let standin = self.clone();
            thread::spawn(move || {
                super::until("the main thread", || {
                    (super::state(std::process::id() as i32) == Some('Z')).then_some(())
                });
                standin.work(signals, &mut []);
            });
            unsafe { libc::syscall(libc::SYS_exit, 0) };
        }
        self.work(signals, &mut workers)
    }

    fn count_signals(&self) -> ! {
        let mut all = unsafe { std::mem::zeroed() };
        unsafe {
            libc::sigfillset(&mut all);
            libc::sigprocmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        }
        self.log_ready();
        loop {
            if let number @ 1.. = unsafe { libc::sigwaitinfo(&all, std::ptr::null_mut()) } {
                self.log("got", number);
            }
        }
    }

    fn dress(&self) {
        if self.has("demote") {
            unsafe {
                assert_eq!(libc::setgid(65534) + libc::setuid(65534), 0);
                libc::prctl(libc::PR_SET_DUMPABLE, 1);
            }
        }
        for name in self.values("comm") {
            std::fs::write("/proc/self/comm", name).unwrap();
        }
        for path in self.values("hold") {
            std::mem::forget(std::fs::File::open(path).unwrap());
        }
    }

    fn hop(&self) {
        let Some(hops) = self.number("hops") else {
            return;
        };
        self.log("waits", std::process::id());
        if self.has("cued") {
            super::until("the cue", || self.world.join("gate").exists().then_some(()));
        }
        for _ in 0..hops {
            thread::sleep(Duration::from_micros(self.number("pause").unwrap_or(0)));
            if !fork() {
                unsafe { libc::_exit(0) };
            }
        }
    }

    /// Goes on as another stand-in, in a fork.
    fn become_plain(&self, id: &str) -> ! {
        SIGNALS_CAUGHT.store(0, Ordering::Relaxed);
        let mut words = vec![format!("id={id}")];
        for word in self.values("copies") {
            words.extend([word.to_owned(), format!("copies={word}")]);
        }
        let copy = StandIn {
            words,
            ..self.clone()
        };
        copy.dress();
        copy.work(catch_signals(), &mut [])
    }

    /// The master has no handlers, and never returns.
    fn prefork(&self) {
        if let Some(pause) = self.number("strays") {
            self.log_ready();
            while !fork() {
                thread::sleep(Duration::from_millis(pause));
            }
            idle();
        }
        let Some(workers) = self.number("prefork") else {
            return;
        };
        for started in 0.. {
            if started >= workers {
                unsafe { libc::wait(std::ptr::null_mut()) };
            }
            if fork() {
                self.become_plain("fork");
            }
        }
    }

    fn leave_a_stray(&self) {
        match unsafe { libc::fork() } {
            0 if fork() => self.become_plain("stray"),
            0 => unsafe { libc::_exit(0) },
            child => assert_eq!(
                unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) },
                child
            ),
        }
        self.log("strayed", std::process::id());
    }

    fn listen(&self, address: &str) -> TcpListener {
        use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
        let address: SocketAddr = address.parse().unwrap();
        let family = if address.is_ipv4() {
            AddressFamily::INET
        } else {
            AddressFamily::INET6
        };
        let protocol = self.has("mptcp").then_some(net::ipproto::MPTCP);
        let socket =
            net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, protocol).unwrap();
        sockopt::set_socket_reuseaddr(&socket, !self.has("bare")).unwrap();
        if self.has("reset") {
            sockopt::set_socket_linger(&socket, Some(Duration::ZERO)).unwrap();
        }
        if self.has("defer") {
            let (fd, seconds) = (socket.as_raw_fd(), &3600 as *const i32);
            let set = unsafe {
                libc::setsockopt(
                    fd,
                    libc::IPPROTO_TCP,
                    libc::TCP_DEFER_ACCEPT,
                    seconds.cast(),
                    4,
                )
            };
            assert_eq!(set, 0);
        }
        sockopt::set_socket_reuseport(&socket, self.has("reuse")).unwrap();
        if self.has("v6only") && address.is_ipv6() {
            sockopt::set_ipv6_v6only(&socket, true).unwrap();
        }
        net::bind(&socket, &address).unwrap();
        net::listen(&socket, self.number("backlog").unwrap_or(128) as i32).unwrap();
        socket.into()
    }

    fn open_sockets(&self) {
        let pass_to_workers = |fd| unsafe { libc::fcntl(fd, libc::F_SETFD, 0) };
        for address in self.values("listen") {
            let listener = self.listen(address);
            let accepting = listener.try_clone().unwrap();
            let listener = listener.into_raw_fd();
            LISTENERS.lock().unwrap().push(listener);
            pass_to_workers(listener);
            if self.has("accept") {
                let accepted = move || {
                    accepting
                        .incoming()
                        .map_while(Result::ok)
                        .for_each(std::mem::forget)
                };
                thread::spawn(accepted);
            } else if self.has("uring") {
                accept_through_io_uring(listener);
            } else if self.has("serve") || self.has("reset") {
                thread::spawn(move || accepting.incoming().for_each(drop));
            } else if self.has("web") {
                let standin = self.clone();
                thread::spawn(move || {
                    for stream in accepting.incoming().map_while(Result::ok) {
                        if standin.has("dawdles") {
                            thread::sleep(Duration::from_millis(20));
                        }
                        let standin = standin.clone();
                        thread::spawn(move || standin.answer_requests(&stream));
                    }
                });
            }
        }
        for path in self.values("unix") {
            let _ = std::fs::remove_file(path);
            let listener = std::os::unix::net::UnixListener::bind(path).unwrap();
            let standin = self.clone();
            thread::spawn(move || {
                for stream in listener.incoming().map_while(Result::ok) {
                    let standin = standin.clone();
                    thread::spawn(move || standin.answer_requests(&stream));
                }
            });
        }
        for address in self.values("udp") {
            let socket = UdpSocket::bind(address).unwrap();
            self.values("peer")
                .for_each(|peer| socket.connect(peer).unwrap());
            pass_to_workers(socket.into_raw_fd());
        }
        for address in self.values("connect") {
            for _ in 0..self.number("connections").unwrap_or(1) {
                std::mem::forget(TcpStream::connect(address).unwrap());
            }
        }
        for address in self.values("then_listen") {
            std::mem::forget(self.listen(address));
        }
    }

    /// It answers at once, except that `/slow` logs `began` and waits for `World::open_gate`, and
    /// `/drop` does the same and then closes the connection with no answer. `/status/N` logs
    /// `checked`, and has that status until `World::open_gate`. `/work` takes 20 ms, and logs `worked`.
    /// `/stream` sends a byte every 10 ms until then, `/download` sends 20 MB, and both end in `end`.
    /// `/pause` waits 1.5 s in the middle of its body. After its answer to `/shutdown`, it acts as on USR2.
    fn answer_requests(&self, mut stream: impl Read + Write + Copy) {
        let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
        while let Some(request) = lines.next() {
            lines.find(String::is_empty);
            if request.contains("/slow") || request.contains("/drop") {
                self.log("began", std::process::id());
                super::until("the gate", || {
                    self.world.join("gate").exists().then_some(())
                });
            }
            if request.contains("/work") {
                thread::sleep(Duration::from_millis(20));
                self.log("worked", std::process::id());
            }
            if request.contains("/stream") || request.contains("/download") {
                while request.contains("/stream") && !self.world.join("gate").exists() {
                    let _ = stream.write_all(b".");
                    thread::sleep(Duration::from_millis(10));
                }
                let size = if request.contains("/download") {
                    20 << 20
                } else {
                    0
                };
                let _ = stream.write_all((".".repeat(size) + "end").as_bytes());
                return;
            }
            let mut status = if self.has("unavailable")
                || self.values("sick").any(|it| self.world.join(it).exists())
            {
                "503"
            } else {
                "200"
            };
            if let Some((_, rest)) = request.split_once("/status/") {
                if !self.world.join("gate").exists() {
                    status = &rest[..3];
                }
                self.log("checked", std::process::id());
            }
            let answer = format!(
                "HTTP/1.1 {status} OK\r\nServer: {}\r\nLocation: /\r\nConnection: keep-alive\r\nContent-Length: 4\r\n\r\ndone",
                self.id()
            );
            if request.contains("/pause") {
                let (first, last) = answer.split_at(answer.len() - 2);
                let _ = stream.write_all(first.as_bytes());
                thread::sleep(Duration::from_millis(1500));
                let _ = stream.write_all(last.as_bytes());
                continue;
            }
            if request.contains("/drop") || stream.write_all(answer.as_bytes()).is_err() {
                return;
            }
            if request.contains("/shutdown") {
                unsafe { libc::kill(libc::getpid(), libc::SIGUSR2) };
            }
        }
    }

    /// The copies keep the default dispositions. The last of a chain is the one that goes on.
    fn multiply(&self) {
        for _ in 0..self.number("crowd").unwrap_or(0) {
            if fork() {
                idle();
            }
        }
        // A chain of bare forks would slow the kernel down with each link.
        if let Some(rest) = self.number("chain").and_then(|links| links.checked_sub(1)) {
            let words = self.words.iter().filter(|word| !word.starts_with("chain="));
            let _ = Command::new(&self.name)
                .arg(format!("chain={rest}"))
                .args(words)
                .status();
            idle();
        }
    }

    fn start_stubborn_copies(&self) {
        for (kind, live) in [("idlers", idle as fn() -> !), ("spinners", spin)] {
            for _ in 0..self.number(kind).unwrap_or(0) {
                if fork() {
                    // Its signals must not reach the original's pipe.
                    SIGNAL_PIPE.store(-1, Ordering::Relaxed);
                    live();
                }
            }
        }
    }

    fn work(&self, signals: i32, workers: &mut [(&str, Child)]) -> ! {
        self.log_ready();
        if self.has("mirror") {
            mirror(&workers[0].1);
        }
        if self.has("vfork") {
            let flags = libc::CLONE_VFORK | libc::SIGCHLD;
            if unsafe { libc::syscall(libc::SYS_clone, flags, 0, 0, 0, 0) } == 0 {
                idle();
            }
        }
        let signal = self.wait_to_be_asked(signals, workers);
        if self.has("forward") {
            for (_, worker) in workers {
                unsafe { libc::kill(worker.id() as i32, signal) };
                worker.wait().unwrap();
            }
        }
        self.drain(signals);
        self.log("done", std::process::id());
        if let Some(signal) = self.number("die") {
            unsafe {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                libc::signal(signal as i32, libc::SIG_DFL);
                libc::raise(signal as i32);
            }
        }
        std::process::exit(self.number("exit").unwrap_or(0) as i32)
    }

    /// Returns the signal on which it is to exit.
    fn wait_to_be_asked(&self, signals: i32, workers: &mut [(&str, Child)]) -> i32 {
        let pause_ms = if self.has("busy") || self.has("churn") {
            0
        } else if let Some(pause) = self.number("forks") {
            pause as i32
        } else if self.has("respawn") || self.number("brief").is_some() {
            2
        } else {
            -1
        };
        let ends_it =
            |name| !self.has("stubborn") && self.values("until").all(|until| until == name);
        loop {
            match self.receive(signals, pause_ms) {
                Some((_, "USR1")) if self.has("stray") => self.leave_a_stray(),
                Some((signal, name)) if ends_it(name) => return signal,
                _ => self.do_chores(workers),
            }
        }
    }

    fn drain(&self, signals: i32) {
        if self.has("unlisten") {
            for &listener in LISTENERS.lock().unwrap().iter() {
                unsafe { libc::shutdown(listener, libc::SHUT_RD) };
            }
            self.log("unlistened", std::process::id());
        }
        for line in self.values("cleanup") {
            let _ = command(line).status();
        }
        thread::sleep(Duration::from_millis(self.number("drain").unwrap_or(0)));
        let is_gated = || self.has("gate") && !self.world.join("gate").exists();
        while self.receive(signals, 0).is_some() || is_gated() {
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Logs the next signal, and returns its number and name. A `timeout_ms` of -1 is no limit.
    fn receive(&self, signals: i32, timeout_ms: i32) -> Option<(i32, &'static str)> {
        let mut source = libc::pollfd {
            fd: signals,
            events: libc::POLLIN,
            revents: 0,
        };
        let mut byte = [0u8];
        if unsafe { libc::poll(&mut source, 1, timeout_ms) } != 1 {
            return None;
        }
        assert_eq!(
            unsafe { libc::read(signals, byte.as_mut_ptr().cast(), 1) },
            1
        );
        let number = i32::from(byte[0]);
        if number == PROBE {
            self.log("probed", SIGNALS_CAUGHT.load(Ordering::Relaxed));
            return None;
        }
        let signal = SIGNALS
            .into_iter()
            .find(|&(known, _)| known == number)
            .unwrap();
        SIGNALS_CAUGHT.fetch_add(1, Ordering::Relaxed);
        self.log("got", signal.1);
        Some(signal)
    }

    fn do_chores(&self, workers: &mut [(&str, Child)]) {
        for (line, worker) in workers {
            if self.has("respawn") && worker.try_wait().unwrap().is_some() {
                *worker = start_worker(line);
            }
        }
        if let Some(life) = self.number("brief") {
            if fork() {
                thread::sleep(Duration::from_millis(life));
                unsafe { libc::_exit(0) };
            }
            while unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) } > 0 {}
        }
        if self.number("forks").is_some() && fork() {
            idle();
        }
        if self.has("churn") {
            match unsafe { libc::fork() } {
                0 => unsafe { libc::_exit(0) },
                child => assert_ne!(unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) }, 0),
            }
        }
    }
}

/// The ring keeps the listener, and the kernel takes a ring apart only some time after the exit.
/// The numbers are those of io_uring.h.
fn accept_through_io_uring(listener: i32) {
    const REGISTER_FILES: usize = 2;
    const OP_ACCEPT: u8 = 13;
    const OFF_SQES: i64 = 0x1000_0000;
    // In `io_uring_params`, the offsets of the submission ring begin at word 10.
    const TAIL: usize = 11;
    let mut params = [0u32; 30];
    unsafe {
        let ring = libc::syscall(libc::SYS_io_uring_setup, 1, params.as_mut_ptr()) as i32;
        assert!(ring >= 0, "io_uring is not available");
        assert_eq!(
            libc::syscall(
                libc::SYS_io_uring_register,
                ring,
                REGISTER_FILES,
                &listener,
                1
            ),
            0
        );
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let map = |offset| {
            libc::mmap(
                std::ptr::null_mut(),
                4096,
                access,
                libc::MAP_SHARED,
                ring,
                offset,
            )
            .cast::<u8>()
        };
        let (queue, entry) = (map(0), map(OFF_SQES));
        *entry = OP_ACCEPT;
        *entry.add(4).cast() = listener;
        *queue.add(params[TAIL] as usize).cast() = 1u32;
        assert_eq!(
            libc::syscall(libc::SYS_io_uring_enter, ring, 1, 0, 0, 0usize, 0usize),
            1
        );
    }
}

/// Suspends its own process group when the worker is suspended, as `sudo` does on a terminal.
fn mirror(worker: &Child) -> ! {
    loop {
        let mut status = 0;
        unsafe { libc::waitpid(worker.id() as i32, &mut status, libc::WUNTRACED) };
        if !libc::WIFSTOPPED(status) {
            std::process::exit(0);
        }
        unsafe { libc::killpg(0, libc::SIGSTOP) };
    }
}

/// Returns the reading end of the signal pipe. Like a real program, it leaves an ignored signal
/// ignored.
fn catch_signals() -> i32 {
    let mut pipe = [0; 2];
    unsafe {
        libc::pipe2(pipe.as_mut_ptr(), libc::O_CLOEXEC);
        SIGNAL_PIPE.store(pipe[1], Ordering::Relaxed);
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as *const () as _;
        action.sa_flags = libc::SA_RESTART;
        // A handler that another could interrupt would note the signals out of order.
        libc::sigfillset(&mut action.sa_mask);
        for signal in SIGNALS.map(|(number, _)| number).into_iter().chain([PROBE]) {
            let mut given: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut given);
            if given.sa_sigaction != libc::SIG_IGN {
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
    pipe[0]
}

/// Installs a seccomp filter, as a container engine does.
fn forbid(rule: &str) {
    let (call, errno) = rule.split_once(':').unwrap();
    let instruction = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut filter = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(
            libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K,
            1,
            call.parse().unwrap(),
        ),
        instruction(
            libc::BPF_RET | libc::BPF_K,
            0,
            libc::SECCOMP_RET_ERRNO | errno.parse::<u32>().unwrap(),
        ),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program),
            0
        );
    }
}
