//! What the scenarios share: the recipes, the control, and Spring Boot fixtures.

use crate::harness::*;

/// One section of docs/recipes.md.
pub struct Recipe {
    title: &'static str,
    text: &'static str,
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

impl Recipe {
    pub fn titled(title: &'static str) -> Recipe {
        let mut sections = include_str!("../../docs/recipes.md").split("\n## ");
        Recipe {
            title,
            text: sections
                .find_map(|section| section.strip_prefix(title)?.strip_prefix('\n'))
                .expect(title),
        }
    }

    /// Its block of code in this language.
    pub fn block(&self, language: &str) -> &'static str {
        self.text
            .split("```")
            .find_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
            .unwrap_or_default()
    }

    /// Runs the scenario in both ways, and prints the row for the table.
    pub fn prove(&self, mut scenario: impl FnMut(Way) -> Loss) {
        let ours = scenario(Way::Recipe);
        let control = scenario(Way::Kill);
        print(&format!(
            "| {} | {} of {} | {} of {} |\n",
            self.title, ours.lost, ours.of, control.lost, control.of
        ));
        assert_eq!(ours.lost, 0, "the recipe lost work");
        assert!(ours.of > 0, "the recipe lost work");
        assert!(
            control.lost > 0,
            "KILL lost nothing, so the scenario proves nothing"
        );
    }

    /// Stops the service at `pid`. `variables` are the shell assignments that the command relies
    /// on.
    #[track_caller]
    pub fn stop(&self, w: &World, way: Way, pid: i32, variables: &str) -> Json {
        let json = match way {
            Way::Kill => w.json(&format!("stop -s KILL --pid {pid}"), 4),
            Way::Recipe => w
                .sh(&format!(
                    "set -a; {variables}\n{} --json",
                    self.block("sh").trim_end()
                ))
                .exits(0)
                .json(),
        };
        assert_eq!(json["warnings"], serde_json::json!([]));
        assert!(!alive(pid));
        json
    }

    /// The command that starts a Spring Boot fixture with this recipe's settings.
    pub fn boot(&self, w: &World, fixture: &str) -> String {
        w.write("application.properties", self.block("properties"));
        format!("{JAVA} -jar {PROJECT}/tests/services/{fixture}/target/shop.jar")
    }
}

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

/// Sends eight slow requests, and calls `stop` when the server has begun them all.
pub fn slow_requests(job: &Job, port: u16, stop: impl FnOnce()) -> Loss {
    let requests = Vec::from_iter((0..8).map(|_| http::send(port, "/work?ms=3000", "").unwrap()));
    wait_for(job, 8, "started");
    stop();
    let loss = Loss {
        lost: requests
            .into_iter()
            .map(http::is_done)
            .filter(|done| !done)
            .count(),
        of: 8,
    };
    std::net::TcpListener::bind(("0.0.0.0", port)).expect("the port is free");
    loss
}
