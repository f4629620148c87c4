//! gunicorn and uvicorn.

use crate::{harness::*, recipe::*};

/// A prefix that puts the fixtures within a command's reach.
pub fn python_path() -> String {
    format!("env PYTHONDONTWRITEBYTECODE=1 PYTHONPATH={PROJECT}/tests/services/python ")
}

/// The same for a program from PyPI, whose name follows at once.
pub fn python() -> String {
    format!("{}{PROJECT}/target/tools/services/bin/", python_path())
}

/// Starts Debian's gunicorn with the pid file PORT.pid.
fn start_gunicorn(w: &World, port: u16, workers: usize) -> Job {
    let master = w.spawn(&format!(
        "env PYTHONDONTWRITEBYTECODE=1 gunicorn -w {workers} -b 127.0.0.1:{port} --pid {port}.pid \
         --pythonpath {PROJECT}/tests/services/python wsgi:app"
    ));
    wait_for(&master, workers, "ready");
    master
}

#[test]
fn gunicorn() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("gunicorn");
        let other_application = start_gunicorn(w, 8081, 1);
        recipe.prove(|way| {
            let master = start_gunicorn(w, 8080, 8);
            slow_requests(&master, 8080, || {
                let json = recipe.stop(w, way, master.pid(), "PIDFILE=8080.pid");
                assert!(!json.targets().contains(&other_application.pid()));
                if way == Way::Recipe {
                    assert_eq!(asked(&json), [master.pid()]);
                }
                json
            })
        });
    });
}

#[test]
fn gunicorn_is_not_ready_if_its_application_cannot_be_imported() {
    sandboxed(&[], |w| {
        let command = format!("{}gunicorn -w 2 wsgi:app", python_path());
        for check in ["--ready 8000 --min-uptime 0", ""] {
            w.restart(&format!("--name gunicorn {check} -- {command}"), 0);
            w.write("broken", "");
            let done = w
                .spawn_restart(&format!("--name gunicorn {check} -- {command}"))
                .finish();
            assert!(
                done.exits(10)
                    .says("| ")
                    .says("Worker failed to boot")
                    .json()["serving"]
                    .is_null()
            );
            std::fs::remove_file(w.path("broken")).unwrap();
        }
    });
}

#[test]
fn gunicorn_kills_a_worker_that_takes_too_long() {
    sandboxed(&[], |w| {
        let master = w.spawn(&format!(
            "{}gunicorn --graceful-timeout 1 wsgi:app",
            python_path()
        ));
        wait_for(&master, 1, "ready");
        let _request = http::send(8000, "/?ms=600000", "").unwrap();
        wait_for(&master, 1, "started");
        let json = w.json(
            "stop --name gunicorn --require-graceful --ok requests_cut",
            9,
        );
        assert!(json.concerns().contains(&"killed"));
    });
}

const USR2: &str = "gunicorn's old master after USR2";

#[test]
fn gunicorn_after_usr2() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled(USR2).warning_of("port_still_held");
        let old = start_gunicorn(w, 8080, 2);
        let mut master = old.pid();
        recipe.prove(|way| {
            // Six clients keep the workers of both masters busy.
            steady_requests("/", || {
                let begun = logged(&old, "started").len();
                until("a request", || {
                    (logged(&old, "started").len() > begun).then_some(())
                });
                let json = recipe.stop(w, way, master, "PIDFILE=8080.pid");
                if way == Way::Kill {
                    assert_eq!(json.concerns(), ["requests_cut"]);
                    return;
                }
                assert_eq!(json.targets(), [master]);
                master = until("the new master's pid file", || {
                    w.read("8080.pid").trim().parse().ok()
                });
                let workers = logged(&old, "ready");
                let lives = Vec::from_iter(workers.iter().map(|pid| alive(pid.parse().unwrap())));
                assert_eq!(lives, [false, false, true, true]);
            })
        });
    });
}

#[test]
fn gunicorn_keeps_its_old_master_if_the_new_one_fails() {
    sandboxed(&[], |w| {
        let old = start_gunicorn(w, 8080, 1);
        w.write("broken", "");
        let retiring = Recipe::titled(USR2).spawn(w, "PIDFILE=8080.pid");
        retiring.finish().exits(3);
        old.wait_until_it_says("this release is broken");
        assert!(http::is_done(http::send(8080, "/", "").unwrap()));
    });
}

#[test]
fn uvicorn() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("uvicorn with workers");
        recipe.prove(|way| {
            let options = "--workers 2 --lifespan off --timeout-graceful-shutdown 30";
            let parent = w.spawn(&format!("{}uvicorn {options} asgi:app", python()));
            let workers_that = |say| parent.err().matches(say).count();
            until("both workers", || {
                (workers_that("Started server process") == 2).then_some(())
            });
            http::wait_for_port(8000);
            slow_requests(&parent, 8000, || {
                let json = recipe.stop(w, way, parent.pid(), "");
                let finished = workers_that("Finished server process");
                assert_eq!(finished, if way == Way::Recipe { 2 } else { 0 });
                assert!(json.targets().len() >= 3);
                assert_eq!(json.process(parent.pid())["label"], "uvicorn");
                json
            })
        });
    });
}
