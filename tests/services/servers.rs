//! Servers that are not JVMs.

use crate::{harness::*, recipe::*};

pub struct Nginx {
    pub conf: String,
    pid: i32,
}

impl Nginx {
    /// `http` must listen on port 8080.
    pub fn start(w: &World, http: &str) -> Nginx {
        let dir = w.path("").display().to_string();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {dir}{kind};"))
            .concat();
        let main = format!(
            "daemon off; pid {dir}nginx.pid; error_log stderr; worker_processes 2; events {{}}"
        );
        w.write(
            "nginx.conf",
            format!("{main}\nhttp {{ access_log off; root {dir}; {temporary}\n{http} }}"),
        );
        let conf = format!("{dir}nginx.conf");
        let pid = w.spawn(&format!("nginx -c {conf}")).pid();
        w.wait_for("nginx.pid", &format!("{pid}\n"));
        Nginx { conf, pid }
    }
}

#[test]
fn nginx() {
    sandboxed(&[Root], |w| {
        let recipe = Recipe::titled("nginx");
        w.write("download", "x".repeat(3_000_000) + "done");
        recipe.prove(|way| {
            let nginx = Nginx::start(w, "server { listen 127.0.0.1:8080; limit_rate 1m; }");
            let download = http::send(8080, "/download", "").unwrap();
            download.peek(&mut [0]).unwrap();
            let reader = std::thread::spawn(|| http::is_done(download));
            recipe.stop(w, way, nginx.pid, "PIDFILE=nginx.pid");
            Loss {
                lost: usize::from(!reader.join().unwrap()),
                of: 1,
            }
        });
    });
}

#[test]
fn gunicorn() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("gunicorn");
        recipe.prove(|way| {
            let master = w.spawn(&format!(
                "env PYTHONDONTWRITEBYTECODE=1 gunicorn -w 8 -b 127.0.0.1:8080 \
                 --pythonpath {PROJECT}/tests/services slow:app"
            ));
            wait_for(&master, 8, "ready");
            slow_requests(&master, 8080, || {
                let json = recipe.stop(w, way, master.pid(), "");
                let asked = json
                    .targets()
                    .into_iter()
                    .filter(|&pid| json.signals(pid) == ["TERM"]);
                if way == Way::Recipe {
                    assert!(
                        asked.eq([master.pid()]),
                        "the workers get nothing from gracestop"
                    );
                }
            })
        });
    });
}

#[test]
fn npm_start() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("npm start");
        w.write(
            "package.json",
            r#"{"scripts": {"start": "node server.js"}}"#,
        );
        let server = r#"
            const server = require("http").createServer((request, response) => {
                console.log("> started");
                setTimeout(() => response.end("done"), 3000);
            }).listen(8080, "127.0.0.1", () => console.log("> ready"));
        "#;
        w.write("server.js", server.to_owned() + recipe.block("js"));
        recipe.prove(|way| {
            let npm = start(
                w,
                "env npm_config_update_notifier=false npm_config_cache=cache npm start",
            );
            slow_requests(&npm, 8080, || drop(recipe.stop(w, way, npm.pid(), "APP=.")))
        });
    });
}

#[test]
fn postgresql() {
    sandboxed(&[Root], |w| {
        let recipe = Recipe::titled("PostgreSQL");
        let bin = w
            .sh("ls -dv /usr/lib/postgresql/*/bin | tail -n 1")
            .exits(0)
            .out;
        let tool = |line: &str| {
            format!(
                "{NOBODY} env LC_ALL=C PGDATA=data PGHOST=127.0.0.1 PGDATABASE=postgres {}/{line}",
                bin.trim()
            )
        };
        w.run(&tool("initdb --no-sync")).exits(0);
        recipe.prove(|way| {
            let server = w.spawn(&tool("postgres -k ''"));
            server.wait_until_it_says("ready to accept connections");
            w.spawn(&tool("psql -c 'select 1' -c '\\! sleep 600'"));
            let query = w.spawn(&tool("psql -c 'select pg_sleep(3)'"));
            let states = tool(
                "psql -Atc \"select string_agg(state, ' ' order by state) \
                 from pg_stat_activity where application_name = 'psql'\"",
            );
            until("a query and an idle client", || {
                (w.run(&states).out == "active active idle\n").then_some(())
            });

            let json = recipe.stop(w, way, server.pid(), "PGDATA=data");
            let control = w.run(&tool("pg_controldata")).exits(0).out;
            let is_clean = control.lines().any(|line| line.ends_with("  shut down"));
            assert_eq!(is_clean, way == Way::Recipe, "{control}");
            if way == Way::Recipe {
                assert_eq!(json.signals(server.pid()), ["TERM", "INT"]);
                let asked = json
                    .targets()
                    .into_iter()
                    .filter(|&pid| !json.signals(pid).is_empty());
                assert!(
                    asked.eq([server.pid()]),
                    "the backends get nothing from gracestop"
                );
            }
            Loss {
                lost: usize::from(!query.finish().status.success()),
                of: 1,
            }
        });
    });
}

#[test]
fn redis() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("Redis");
        let start = || {
            let server = w.spawn("redis-server --bind 127.0.0.1");
            server.wait_until_it_says("Ready to accept connections");
            server.pid()
        };
        let length = || {
            w.run("redis-cli llen orders")
                .exits(0)
                .out
                .trim()
                .parse::<usize>()
                .unwrap()
        };
        let mut pid = start();
        recipe.prove(|way| {
            w.run("redis-cli -r 1000 rpush orders x").exits(0);
            let written = length();
            recipe.stop(w, way, pid, "");
            pid = start();
            Loss {
                lost: written - length(),
                of: 1000,
            }
        });
    });
}
