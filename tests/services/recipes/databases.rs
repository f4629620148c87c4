//! PostgreSQL and Redis.

use crate::{harness::*, recipe::*};

/// A new cluster in `data`.
pub struct Postgres<'a> {
    w: &'a World,
    bin: String,
}

impl Postgres<'_> {
    pub fn create(w: &World) -> Postgres<'_> {
        let bin = wires::newest_postgresql(w);
        let postgres = Postgres { w, bin };
        w.run(&postgres.tool("initdb --no-sync")).exits(0);
        postgres
    }

    pub fn tool(&self, line: &str) -> String {
        let settings = "LC_ALL=C PGDATA=data PGHOST=127.0.0.1 PGDATABASE=postgres";
        format!("{NOBODY} env {settings} {}/{line}", self.bin)
    }

    pub fn start(&self) -> Job {
        let server = self.w.spawn(&self.tool("postgres -k ''"));
        server.wait_until_it_says("ready to accept connections");
        server
    }

    pub fn ask(&self, sql: &str) -> String {
        let psql = self.tool(&format!("psql -qAtc \"{sql}\""));
        self.w.run(&psql).exits(0).out.trim().to_owned()
    }
}

#[test]
fn postgresql() {
    sandboxed(&[Root], |w| {
        let recipe = Recipe::titled("PostgreSQL");
        let postgres = Postgres::create(w);
        recipe.prove(|way| {
            let server = postgres.start().pid();
            w.spawn(&postgres.tool("psql -c 'select 1' -c '\\! sleep 600'"));
            let states = "select string_agg(state, ' ' order by state) from pg_stat_activity \
                          where application_name = 'psql'";
            until("an idle client", || {
                (postgres.ask(states) == "active idle").then_some(())
            });
            let query = w.spawn(&postgres.tool("psql -c 'select pg_sleep(3)'"));
            until("the query", || {
                (postgres.ask(states) == "active active idle").then_some(())
            });

            let json = recipe.stop(w, way, server, "PGDATA=data");
            let control = w.run(&postgres.tool("pg_controldata")).exits(0).out;
            let is_clean = control.lines().any(|line| line.ends_with("  shut down"));
            assert_eq!(is_clean, way == Way::Recipe, "{control}");
            if way == Way::Recipe {
                assert_eq!(json.signals(server), ["TERM", "INT"]);
                assert_eq!(asked(&json), [server]);
            }
            Loss::among([query.finish().status.success()])
        });
    });
}

#[test]
fn postgresql_past_the_deadline() {
    sandboxed(&[Root], |w| {
        let recipe = Recipe::titled("PostgreSQL")
            .with("/10s/", "/1s/")
            .with("/5m", "/1s")
            .row("past the deadline");
        let postgres = Postgres::create(w);
        let fill = "drop table if exists carts; \
                    create unlogged table carts as select generate_series(1, 1000)";
        let rows_lost_by = |stop: &dyn Fn(i32)| {
            let server = postgres.start();
            postgres.ask(fill);
            stop(server.pid());
            // PostgreSQL does not start beside the zombie of its last postmaster.
            server.finish();
            let server = postgres.start();
            let rows: usize = postgres.ask("select count(*) from carts").parse().unwrap();
            kill(server.pid(), libc::SIGINT);
            server.finish();
            1000 - rows
        };
        let outlast_the_deadline = |server| {
            // A suspended checkpointer stands for a checkpoint that takes too long.
            let sql = "select pid from pg_stat_activity where backend_type = 'checkpointer'";
            let checkpointer = postgres.ask(sql).parse().unwrap();
            kill(checkpointer, libc::SIGSTOP);
            let json = recipe.spawn(w, "PGDATA=data").finish().exits(5).json();
            assert_eq!(asked(&json), [server]);
            kill(checkpointer, libc::SIGCONT);
        };
        recipe.prove(|way| {
            let lost = match way {
                Way::Recipe => rows_lost_by(&outlast_the_deadline),
                Way::Kill => rows_lost_by(&|server| drop(recipe.stop(w, way, server, ""))),
            };
            Loss { lost, of: 1000 }
        });

        // The trap that the page describes.
        let quit = |server| drop(w.json(&format!("stop --pid {server} -s QUIT"), 0));
        assert_eq!(rows_lost_by(&quit), 1000);
    });
}

/// The manual lists this among the blind spots.
#[test]
fn the_heartbeat_of_a_redis_replica_looks_like_a_request() {
    sandboxed(&[], |w| {
        w.spawn(
            "redis-server --port 7000 --repl-diskless-sync-delay 0 --repl-ping-replica-period 3600",
        );
        http::wait_for_port(7000);
        w.spawn("redis-server --port 7001 --replicaof 127.0.0.1 7000 --dbfilename replica.rdb");
        until("a heartbeat", || {
            let json = w.json("list --port 7000 --explain", 0);
            let is_online = w
                .run("redis-cli -p 7000 info replication")
                .out
                .contains("state=online");
            (is_online && json["processes"][0]["in_flight"] == 1).then_some(())
        });
        w.json("stop --port 7000 --require-graceful --ok requests_cut", 0);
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
            let json = recipe.stop(w, way, pid, "");
            assert_eq!(json.process(pid)["label"], "redis-server");
            pid = start();
            Loss {
                lost: written - length(),
                of: 1000,
            }
        });
    });
}
