//! `run` as a container's PID 1, which gets the STOPSIGNAL of the server's usual image. tini is the
//! control: under both, the server has to stop in the same way.

use crate::{
    harness::*,
    recipes::{databases::Postgres, nginx},
};
use std::time::Instant;

/// Each init's kernel name, and what comes before the command.
const INITS: [(&str, &str); 2] = [("tini", "tini --"), ("gracestop", "gracestop run --")];

/// `use_it` waits for the server and puts it to work. What it returns is called after the signal.
/// Returns what each container has printed.
fn stop_under_each<Check: FnOnce()>(
    w: &World,
    name: &str,
    command: &str,
    signal: i32,
    use_it: impl Fn(&Job) -> Check,
) -> [String; 2] {
    INITS.map(|(init, prefix)| {
        let container = w.spawn(&format!("{AS_PID_1} {prefix} {command}"));
        let check = use_it(&container);
        let began = Instant::now();
        kill(named(init)[0], signal);
        check();
        let done = container.finish().exits(0);
        print(&format!(
            "| {name} | {init} | {} ms |\n",
            began.elapsed().as_millis()
        ));
        assert!(
            !done.err.contains("sent KILL") && !done.err.contains("gracestop: warning"),
            "{done:?}"
        );
        done.err
    })
}

/// A download that takes two seconds, and that has to be finished.
fn download(_: &Job) -> impl FnOnce() + use<> {
    http::wait_for_port(8080);
    let download = http::send(8080, "/download", "").unwrap();
    download.peek(&mut [0]).unwrap();
    || assert!(http::is_done(download))
}

/// The command that starts an Apache which serves the world's files on port 8080.
pub fn apache(w: &World, more_settings: &str) -> String {
    let root = w.path("").display().to_string();
    let modules = ["mpm_event", "authz_core", "env", "ratelimit"]
        .map(|name| format!("LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n"));
    let settings = format!(
        "ServerName localhost\nListen 127.0.0.1:8080\nUser nobody\nGroup nogroup
         PidFile httpd.pid\nErrorLog /dev/stderr\nDocumentRoot {root}\n{more_settings}\n"
    );
    w.write("httpd.conf", modules.concat() + &settings);
    format!("apache2 -d {root} -f httpd.conf")
}

#[test]
fn apache_on_winch() {
    sandboxed(&[Root], |w| {
        w.write("download", "x".repeat(2_000_000) + "done");
        let command =
            apache(w, "SetOutputFilter RATE_LIMIT\nSetEnv rate-limit 1000") + " -DFOREGROUND";
        for log in stop_under_each(w, "Apache", &command, libc::SIGWINCH, download) {
            assert!(
                log.contains("caught SIGWINCH, shutting down gracefully"),
                "{log}"
            );
        }
    });
}

#[test]
fn nginx_on_quit() {
    sandboxed(&[Root], |w| {
        w.write("download", "x".repeat(2_000_000) + "done");
        let root = w.path("").display().to_string();
        nginx::install(
            w,
            "",
            &format!("server {{ listen 127.0.0.1:8080; root {root}; limit_rate 1m; }}"),
        );
        let command = "nginx -g 'daemon off; error_log stderr notice;'";
        for log in stop_under_each(w, "nginx", command, libc::SIGQUIT, download) {
            assert!(log.contains("gracefully shutting down"), "{log}");
        }
    });
}

#[test]
fn postgresql_on_int() {
    sandboxed(&[Root], |w| {
        let postgres = Postgres::create(w);
        // Under TERM it would wait for this client for good.
        let connect_idle_client = |server: &Job| {
            server.wait_until_it_says("ready to accept connections");
            w.spawn(&postgres.tool("psql -c 'select 1' -c '\\! sleep 600'"));
            let idle = "select count(*) from pg_stat_activity where state = 'idle'";
            until("an idle client", || {
                (postgres.ask(idle) == "1").then_some(())
            });
            || ()
        };
        let command = postgres.tool("postgres -k ''");
        for log in stop_under_each(w, "PostgreSQL", &command, libc::SIGINT, connect_idle_client) {
            assert!(log.contains("received fast shutdown request"), "{log}");
            assert!(log.contains("database system is shut down"), "{log}");
        }
    });
}
