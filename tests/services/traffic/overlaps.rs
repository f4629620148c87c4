//! `--overlap` under a steady stream of new connections, with no privilege, beside a plain restart.

use crate::{
    harness::{deploys::supervisord_settings, *},
    recipe::{GO_SERVER, JAVA, PLAIN, jar},
    recipes::python::python_path,
    traffic::restarts::{REQUESTS_OF_CONTROL, Tally, requests_wanted, under_load},
};

/// The user stays root only so that it can read the files of the tests.
const POWERLESS: &str = "setpriv --bounding-set -all";

/// `address` is the one that the server binds.
fn prove(w: &World, name: &str, address: &str, command: &str) {
    let restart = |options: &str, command: &str| {
        let check = "--ready http://127.0.0.1:8080/work?ms=0";
        w.run(&format!("{POWERLESS} gracestop restart --port 8080 --log shop.log --json {check} {options} -- {command}"))
    };
    let overlap = || {
        let json = restart("--overlap --require-graceful", command)
            .exits(0)
            .json();
        assert_eq!(json.warnings(), [""; 0], "{json:?}");
    };
    overlap();
    let ours = under_load(requests_wanted(), overlap);

    let bad = under_load(0, || {
        let crashes = format!("timeout -s KILL 0.5 ./helper listen={address}");
        let is_unavailable = format!("./helper web unavailable listen={address}");
        restart("--overlap", &crashes)
            .exits(10)
            .says("still serves");
        restart("--overlap --ready-timeout 2", &is_unavailable)
            .exits(10)
            .says("answered 503")
            .says("still serves");
    });
    let control = under_load(REQUESTS_OF_CONTROL, || {
        drop(restart("--min-uptime 0", command).exits(0))
    });

    let cells = [&ours, &bad, &control].map(Tally::cells);
    print(&format!("| {name}, overlap | {} |\n", cells.join(" | ")));
    assert_eq!(
        (ours.loss.lost, bad.loss.lost),
        (0, 0),
        "a restart failed a request"
    );
    assert!(
        control.loss.lost > 0,
        "the control lost nothing, so the scenario proves nothing"
    );
}

fn spring(w: &World, shutdown: &str) {
    let command = format!("{JAVA} -jar {} --server.shutdown={shutdown}", jar("web"));
    prove(
        w,
        &format!("Spring Boot, `{shutdown}`"),
        "[::]:8080",
        &command,
    );
}

#[test]
fn spring_graceful() {
    sandboxed(&[], |w| spring(w, "graceful"));
}

#[test]
fn spring_immediate() {
    sandboxed(&[], |w| spring(w, "immediate"));
}

/// Each release is the same jar, with settings of its own.
#[test]
fn spring_under_supervisord() {
    sandboxed(&[Root], |w| {
        let release = |name: &str, settings: &str| {
            w.write(&format!("{name}/application.properties"), settings);
            w.run(&format!("ln -sfn {name} current")).exits(0);
        };
        release("first", "");
        let command = format!(
            "gracestop run --chdir current -- {JAVA} -jar {}",
            jar("web")
        );
        w.write(
            "supervisord.conf",
            supervisord_settings(&format!("[program:shop]\ncommand={command}")),
        );
        w.spawn("supervisord -c supervisord.conf");
        http::wait_for_port(8080);
        let restart = |options: &str| {
            let check = "--ready http://127.0.0.1:8080/work?ms=0";
            w.spawn(&format!(
                "gracestop restart --service shop --overlap {check} {options}"
            ))
        };

        release("good", "");
        let mut start_ms = 0;
        let good = under_load(requests_wanted(), || {
            let json = restart("--require-graceful --json")
                .finish()
                .exits(0)
                .json();
            start_ms = json["started"]["ready_ms"].as_u64().unwrap().max(start_ms);
        });
        let serving = running("java");
        let bad = under_load(0, || {
            release("crashes", "server.shutdown=nonsense");
            restart("").finish().exits(10).says("still serves");
            release("unavailable", "shop.sick-when=/");
            let job = restart(&format!("--ready-timeout {}ms", 3 * start_ms));
            job.finish()
                .exits(10)
                .says("answered 503")
                .says("still serves");
        });
        release(
            "sick",
            &format!("shop.sick-when={}", w.path("gate").display()),
        );
        let job = restart("--min-uptime 1h");
        job.wait_until_it_says("go to the new release");
        w.open_gate();
        job.finish()
            .exits(10)
            .says("answered 503")
            .says("still serves");
        assert_eq!(running("java"), serving);
        release("good", "");
        let control = under_load(0, || {
            w.run("supervisorctl restart shop").exits(0);
            http::wait_for_port(8080);
        });

        let cells = [&good, &bad, &control].map(Tally::cells);
        print(&format!(
            "| Spring Boot under supervisord, overlap | {} |\n",
            cells.join(" | ")
        ));
        assert_eq!((good.loss.lost, bad.loss.lost), (0, 0));
        assert!(
            control.loss.lost > 0,
            "the control lost nothing, so the scenario proves nothing"
        );
    });
}

#[test]
fn node() {
    sandboxed(&[], |w| {
        prove(
            w,
            "Node",
            "127.0.0.1:8080",
            &format!("node {PLAIN}/server.js 8080 abrupt"),
        )
    });
}

#[test]
fn go() {
    sandboxed(&[], |w| {
        prove(w, "Go", "127.0.0.1:8080", &format!("{GO_SERVER} abrupt"))
    });
}

#[test]
fn gunicorn() {
    sandboxed(&[], |w| {
        let command = format!(
            "{}gunicorn -w 2 --threads 20 -b 127.0.0.1:8080 wsgi:app",
            python_path()
        );
        prove(w, "gunicorn", "127.0.0.1:8080", &command);
    });
}
