//! Releases in directories of their own, the link `current` to one of them, and clients that tell who has answered.

use super::{WORLD, World, http::Client, until};
use std::{
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

pub const HEALTH: &str = "--ready http://127.0.0.1:8080/health";

/// Makes a release and points `current` to it. Its script `start` runs `before`, and then the stand-in
/// with these words, under the release's name.
pub fn install(w: &World, name: &str, before: &str, words: &str) {
    let world = w.path("").display().to_string();
    w.script(
        &format!("releases/{name}/start"),
        &format!(
            "export {WORLD}={world}\necho started {name} $$ >>{world}events\n{before}\n\
             exec {world}shop id={name} web listen=127.0.0.1:8080 {words}"
        ),
    );
    let _ = std::fs::remove_file(w.path("next"));
    std::os::unix::fs::symlink(format!("releases/{name}"), w.path("next")).unwrap();
    std::fs::rename(w.path("next"), w.path("current")).unwrap();
}

/// The option that points `current` to this release again.
pub fn rollback_to(name: &str) -> String {
    format!("--rollback 'busybox ln -sfn releases/{name} current'")
}

/// The whole file, around the section of a `program`.
pub fn supervisord_settings(program: &str) -> String {
    let start = if program.contains("startsecs") {
        ""
    } else {
        "startsecs=0"
    };
    format!(
        "[supervisord]\nnodaemon=true\nchildlogdir=%(here)s\n\
             [unix_http_server]\nfile=%(here)s/supervisor.sock\n\
             [supervisorctl]\nserverurl=unix://%(here)s/supervisor.sock\n\
             [rpcinterface:supervisor]\n\
             supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n\
             {program}\nautorestart=true\n{start}\n"
    )
}

pub struct Request {
    /// The release that has answered, if any has.
    pub server: String,
    pub is_done: bool,
    pub time: Duration,
}

/// The requests that have ended so far.
#[derive(Default)]
pub struct Load(Mutex<Vec<Request>>);

impl Load {
    /// Runs `action` under eight clients, of which half keep their connections.
    pub fn during<T>(action: impl FnOnce(&Load) -> T) -> (T, Load) {
        let (load, has_ended) = (Load::default(), Mutex::new(false));
        let result = thread::scope(|scope| {
            for index in 0..8 {
                let (load, has_ended) = (&load, &has_ended);
                scope.spawn(move || {
                    let mut connection = None;
                    while has_ended.lock().is_ok_and(|it| !*it) {
                        let request = request(&mut connection, index % 2 == 0);
                        load.0.lock().unwrap().push(request);
                        thread::sleep(Duration::from_millis(2));
                    }
                });
            }
            let action = std::panic::AssertUnwindSafe(|| {
                load.wait_for_more(8);
                action(&load)
            });
            let result = std::panic::catch_unwind(action);
            *has_ended.lock().unwrap() = true;
            result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        (result, load)
    }

    pub fn count(&self, is_wanted: impl Fn(&Request) -> bool) -> usize {
        let requests = self.0.lock().unwrap();
        requests.iter().filter(|it| is_wanted(it)).count()
    }

    pub fn sent(&self) -> usize {
        self.count(|_| true)
    }

    pub fn failed(&self) -> usize {
        self.count(|it| !it.is_done)
    }

    pub fn answered_by(&self, name: &str) -> usize {
        self.count(|it| it.server == name)
    }

    pub fn slowest(&self) -> Duration {
        let requests = self.0.lock().unwrap();
        requests.iter().map(|it| it.time).max().unwrap()
    }

    /// Waits until so many more requests have succeeded.
    pub fn wait_for_more(&self, count: usize) {
        let wanted = self.count(|it| it.is_done) + count;
        until("more requests", || {
            (self.count(|it| it.is_done) >= wanted).then_some(())
        });
    }
}

fn request(kept: &mut Option<Client>, keeps: bool) -> Request {
    let began = Instant::now();
    let connection = kept
        .take()
        .filter(|it| keeps && !it.is_closing && !it.is_closed());
    *kept = connection.or_else(|| Client::connect("127.0.0.1:8080").ok());
    let is_done = kept
        .as_mut()
        .is_some_and(|it| it.send("/work") && it.is_answered());
    let server = kept
        .as_ref()
        .map(|it| it.server.clone())
        .unwrap_or_default();
    if !is_done || !keeps {
        *kept = None;
    }
    Request {
        server,
        is_done,
        time: began.elapsed(),
    }
}
