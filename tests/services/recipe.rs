//! What the scenarios share: the recipes, the control, and Spring Boot fixtures.

use crate::harness::*;
use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

const PAGES: [&str; 6] = [
    include_str!("../../docs/recipes/java.md"),
    include_str!("../../docs/recipes/python.md"),
    include_str!("../../docs/recipes/servers.md"),
    include_str!("../../docs/pipelines.md"),
    include_str!("../../docs/restart.md"),
    include_str!("../../docs/run.md"),
];

/// One section of the docs.
pub struct Recipe {
    title: String,
    text: String,
    /// The codes of the warnings that the section foretells.
    warnings: Vec<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Recipe,
    Kill,
}

pub struct Loss {
    pub lost: usize,
    pub of: usize,
}

impl std::fmt::Display for Loss {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} of {}", self.lost, self.of)
    }
}

impl Loss {
    /// From whether each piece of work was done.
    pub fn among(done: impl IntoIterator<Item = bool>) -> Loss {
        let done = Vec::from_iter(done);
        Loss {
            lost: done.iter().filter(|done| !**done).count(),
            of: done.len(),
        }
    }
}

impl Recipe {
    pub fn titled(title: &str) -> Recipe {
        let text = PAGES
            .iter()
            .flat_map(|page| page.split("\n## "))
            .find_map(|section| section.strip_prefix(title)?.strip_prefix('\n'))
            .expect(title);
        Recipe {
            title: title.to_owned(),
            text: text.to_owned(),
            warnings: Vec::new(),
        }
    }

    /// Tells this scenario's row from that of another with the same recipe.
    pub fn row(mut self, variation: &str) -> Recipe {
        self.title = format!("{}, {variation}", self.title);
        self
    }

    #[track_caller]
    pub fn warning_of(mut self, code: &'static str) -> Recipe {
        assert!(self.text.contains(code), "the docs do not mention {code}");
        self.warnings.push(code);
        self
    }

    /// Changes a value, as for a deadline that the scenario has to reach.
    #[track_caller]
    pub fn with(mut self, written: &str, value: &str) -> Recipe {
        assert!(self.text.contains(written), "the docs have no {written:?}");
        self.text = self.text.replace(written, value);
        self
    }

    /// Where the section offers two blocks in this language, drops the first.
    #[track_caller]
    pub fn with_second(self, language: &str) -> Recipe {
        let first = format!("```{language}\n{}```", self.block(language));
        self.with(&first, "")
    }

    /// Its first block of code in this language.
    pub fn block(&self, language: &str) -> &str {
        self.text
            .split("```")
            .find_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
            .unwrap_or_default()
    }

    /// Runs the scenario in both ways, and prints the row for the table.
    pub fn prove(&self, mut scenario: impl FnMut(Way) -> Loss) {
        compare(&self.title, scenario(Way::Recipe), scenario(Way::Kill));
    }

    /// Starts its commands, the last of them with `--json`. `setup` is shell code that they rely
    /// on, such as assignments.
    pub fn spawn(&self, w: &World, setup: &str) -> Job {
        w.spawn_sh(&format!("{setup}\n{} --json", self.block("sh").trim_end()))
    }

    /// Stops the service at `pid`, which must go without any other warning. The recipe must give no
    /// cause for concern either.
    #[track_caller]
    pub fn stop(&self, w: &World, way: Way, pid: i32, setup: &str) -> Json {
        let (line, code) = match way {
            Way::Kill => (format!("gracestop stop -s KILL --pid {pid}"), 4),
            Way::Recipe => (
                format!("{} --require-graceful", self.block("sh").trim_end()),
                0,
            ),
        };
        let json = w.sh(&format!("{setup}\n{line} --json")).exits(code).json();
        let warnings = json["warnings"].as_array().unwrap();
        let codes = Vec::from_iter(warnings.iter().map(|warning| &warning["code"]));
        let foretold = if way == Way::Recipe {
            &self.warnings[..]
        } else {
            &[]
        };
        assert_eq!(codes, Vec::from_iter(foretold), "{warnings:?}");
        assert!(!alive(pid));
        json
    }

    /// The command that starts a Spring Boot fixture with this recipe's settings, on top of those
    /// that all Spring recipes share.
    pub fn boot(&self, w: &World, fixture: &str) -> String {
        let shared = Recipe::titled("Spring Boot");
        let settings = [shared.block("properties"), self.block("properties")];
        w.write("application.properties", settings.concat());
        format!("{JAVA} -jar {}", jar(fixture))
    }
}

/// Prints the row for the table.
pub fn compare(title: &str, ours: Loss, control: Loss) {
    print(&format!("| {title} | {ours} | {control} |\n"));
    assert_eq!(ours.lost, 0, "the recipe lost work");
    assert!(ours.of > 0, "there was no work to lose");
    assert!(
        control.lost > 0,
        "the control lost nothing, so the scenario proves nothing"
    );
}

/// Whether the restarts under load run at their full length, which gives the figures in the manual.
/// Their short forms check the same on fewer requests.
pub fn is_long_run() -> bool {
    std::env::var_os("GRACESTOP_TEST_LONG").is_some()
}

pub fn jar(fixture: &str) -> String {
    format!("{PROJECT}/tests/services/{fixture}/target/shop.jar")
}

pub const PLAIN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/services/plain");
pub const GO_SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/server");

/// Quick to start, and with all its files in the world.
pub const JAVA: &str =
    "java -Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Duser.home=. -Djava.io.tmpdir=.";

/// The rest of each line that a fixture has logged about this event.
pub fn logged(job: &Job, event: &str) -> Vec<String> {
    job.out()
        .lines()
        .filter_map(|line| {
            Some(
                line.strip_prefix("> ")?
                    .strip_prefix(event)?
                    .trim()
                    .to_owned(),
            )
        })
        .collect()
}

#[track_caller]
pub fn wait_for(job: &Job, count: usize, event: &str) {
    until(&format!("{count} of {event}"), || {
        assert!(alive(job.pid()), "it has exited");
        (logged(job, event).len() >= count).then_some(())
    });
}

#[track_caller]
pub fn start(w: &World, line: &str) -> Job {
    let job = w.spawn(line);
    wait_for(&job, 1, "ready");
    job
}

/// Sends eight slow requests, and calls `stop` when the server has begun them all. That must
/// count what the clients count.
pub fn slow_requests(job: &Job, port: u16, stop: impl FnOnce() -> Json) -> Loss {
    let requests = Vec::from_iter((0..8).map(|_| http::send(port, "/work?ms=3000", "").unwrap()));
    wait_for(job, 8, "started");
    let json = stop();
    let loss = Loss::among(requests.into_iter().map(http::is_done));
    assert_eq!(json.requests().1, loss.lost);
    assert_eq!(json.concerns() == ["requests_cut"], loss.lost > 0);
    std::net::TcpListener::bind(("0.0.0.0", port)).expect("the port is free");
    loss
}

/// Keeps six clients sending this request to port 8080 while `action` runs. A client gives up
/// at its first failure, so that a closed port does not swell the count.
pub fn steady_requests(path: &str, action: impl FnOnce()) -> Loss {
    /// Ends the clients after a panic too, since the scope waits for them.
    struct Ending<'a>(&'a AtomicBool);
    impl Drop for Ending<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let ended = AtomicBool::new(false);
    let client = || {
        let mut answers = Vec::new();
        while answers.last() != Some(&false) && !ended.load(Ordering::Relaxed) {
            answers.push(http::send(8080, path, "").is_ok_and(http::is_done));
        }
        answers
    };
    thread::scope(|scope| {
        let ending = Ending(&ended);
        let clients = [(); 6].map(|()| scope.spawn(client));
        action();
        drop(ending);
        Loss::among(
            clients
                .into_iter()
                .flat_map(|client| client.join().unwrap()),
        )
    })
}

/// The targets that got any signal from gracestop.
pub fn asked(json: &Json) -> Vec<i32> {
    let mut targets = json.targets();
    targets.retain(|&pid| !json.signals(pid).is_empty());
    targets
}

/// This goes before npm, which then stays off the network and out of the home directory.
pub const QUIET_NPM: &str = "env npm_config_update_notifier=false npm_config_cache=cache";

/// `npm start` then runs the plain Node server on port 8080.
pub fn write_npm_package(w: &World) {
    let package = r#"{"scripts": {"start": "node server.js 8080"}}"#;
    w.write("package.json", package);
    w.write("server.js", format!("require('{PLAIN}/server.js')"));
}
