//! Real services, restarted as they were started: each comes back the same, or is left untouched.

use crate::{
    harness::{starts::start_of, *},
    recipe::*,
    recipes::nginx,
};

/// Restarts a service of nobody's in each way, as root and as that user. A hold takes root.
fn comes_back_the_same(w: &World, pattern: &str, command: &str) {
    w.write(
        "start",
        format!(
            "umask 027; ulimit -n 3000; export DATABASE_URL='a secret'\n{command} >>shop.log 2>&1 &"
        ),
    );
    w.run(&format!("{NOBODY} bash start")).exits(0);
    let url = "--ready 'http://127.0.0.1:8080/work?ms=0'";
    let head = || {
        w.json(&format!("wait {pattern} {url}"), 0);
        w.json(&format!("list {pattern}"), 0).targets()[0]
    };
    let before = start_of(head());
    for (prefix, way) in [
        ("", ""),
        (NOBODY, ""),
        ("", "--overlap"),
        (NOBODY, "--overlap"),
        ("", "--hold-connections"),
    ] {
        let restart = || {
            let command =
                format!("{prefix} gracestop restart {pattern} {way} --min-uptime 0 --json");
            let json = w.run(&command).exits(0).json();
            assert_eq!(json.warnings(), [""; 0], "{json:?}");
        };
        if way.is_empty() {
            restart();
        } else {
            assert_eq!(steady_requests("/work?ms=200", restart).lost, 0);
        }
        assert_eq!(start_of(head()), before, "{prefix} {way}");
    }
}

#[test]
fn spring_boot_started_by_nohup() {
    sandboxed(&[Root], |w| {
        w.sh(&format!("cp {} .", jar("web"))).exits(0);
        comes_back_the_same(w, "shop.jar", &format!("nohup {JAVA} -jar shop.jar"));
    });
}

#[test]
fn node() {
    sandboxed(&[Root], |w| {
        w.sh(&format!("cp {PLAIN}/server.js .")).exits(0);
        comes_back_the_same(w, "server.js", "node server.js 8080");
    });
}

#[test]
fn gunicorn_in_a_virtual_environment() {
    sandboxed(&[Root], |w| {
        let tools = format!("{PROJECT}/target/tools");
        w.sh(&format!(
            "cp {PROJECT}/tests/services/python/wsgi.py . && /usr/bin/python3 -m venv --without-pip venv &&
             {tools}/services/bin/pip --python venv/bin/python install --no-index --find-links {tools}/wheels gunicorn"
        ))
        .exits(0);
        let command = ". venv/bin/activate; gunicorn -w 2 --threads 4 -b 127.0.0.1:8080 wsgi:app";
        comes_back_the_same(w, "wsgi:app", command);
    });
}

#[test]
fn go() {
    sandboxed(&[Root], |w| {
        w.sh(&format!("cp {GO_SERVER} orders")).exits(0);
        comes_back_the_same(w, "orders", "./orders abrupt");
    });
}

#[track_caller]
fn assert_refused(w: &World, selector: &str, cause: &str) {
    http::wait_for_port(8080);
    for way in ["", "--overlap", "--hold-connections"] {
        let json = w.json(&format!("restart {selector} {way}"), 7);
        assert!(json.error().contains(cause), "{json:?}");
        assert_eq!(asked(&json), [0; 0]);
    }
    assert!(http::answer(http::send(8080, "/?ms=0", "").unwrap()).is_some());
}

#[test]
fn nginx_and_puma_have_rewritten_their_arguments() {
    sandboxed(&[Root], |w| {
        nginx::install(w, "", "server { listen 127.0.0.1:8080; return 200; }");
        nginx::start_nginx(w);
        assert_refused(w, "--name nginx", "rewritten its arguments");
        w.json("stop --name nginx", 0);

        w.spawn(&format!("puma -b tcp://127.0.0.1:8080 {PLAIN}/config.ru"))
            .wait_until_it_says("Ctrl-C");
        assert_refused(w, "--name puma", "rewritten its arguments");
    });
}

#[test]
fn npm_is_refused_and_its_script_comes_back() {
    sandboxed(&[], |w| {
        write_npm_package(w);
        start(w, &format!("{QUIET_NPM} npm start"));
        assert_refused(w, "'npm start'", "rewritten its arguments");

        let server = || *w.json("list server.js", 0).targets().last().unwrap();
        let before = start_of(server());
        w.json("restart server.js --overlap --min-uptime 0", 0);
        assert_eq!(start_of(server()), before);
        assert_eq!(running("node"), [server()]);
    });
}

#[test]
fn a_server_in_another_mount_namespace_is_refused() {
    sandboxed(&[Root], |w| {
        start(w, &format!("unshare --mount node {PLAIN}/server.js 8080"));
        assert_refused(w, "server.js", "another namespace (ns/mnt)");
    });
}
