//! Real programs to which `--overlap` could do harm.

use crate::{
    harness::*,
    recipe::*,
    recipes::{databases::Postgres, hung_jvm::build_jar},
};

#[test]
fn redis_and_postgresql_are_refused() {
    sandboxed(&[Root], |w| {
        w.spawn("redis-server --port 6379")
            .wait_until_it_says("Ready to accept");
        w.run("redis-cli set order 1").exits(0);
        let json = w.restart(
            "--port 6379 --overlap --require-graceful -- redis-server --port 6379",
            7,
        );
        assert!(json.error().contains("owns its data"));
        w.run("redis-cli get order").prints("1\n");

        Postgres::create(w).start();
        let json = w.restart("--port 5432 --overlap --as nobody -- true", 7);
        assert!(json.error().contains("owns its data"));
    });
}

fn replace_under_load(w: &World, times: usize, options: &str, command: &str) {
    let restart = || {
        let json = w.restart(
            &format!("{options} --overlap --min-uptime 0 -- {command}"),
            0,
        );
        assert_eq!(json.warnings(), [""; 0], "{json:?}");
    };
    restart();
    assert_eq!(
        steady_requests("/?ms=5", || (0..times).for_each(|_| restart())).lost,
        0
    );
}

#[test]
fn a_launcher_that_calls_exec_from_a_second_thread() {
    sandboxed(&[], |w| {
        let command = format!("{PROJECT}/target/tools/launcher {GO_SERVER} abrupt");
        replace_under_load(w, 20, "--port 8080 --ready-timeout 20", &command);
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_server() {
    sandboxed(&[], |w| {
        replace_under_load(w, 3, "--port 8080", &format!("{GO_SERVER}32 abrupt"))
    });
}

fn keeps_its_own_pid_file(w: &World, signal: &str, command: &str) {
    let mut old = Vec::new();
    for _ in 0..3 {
        let options =
            format!("--pidfile shop.pid -s {signal} --ready 8080 --overlap --min-uptime 0");
        let json = w.restart(&format!("{options} -- {command}"), 0);
        assert_eq!(json.warnings(), [""; 0], "{json:?}");
        assert_eq!(w.read("shop.pid").trim(), json.started().to_string());
        assert!(old.iter().all(|&pid| !alive(pid)));
        old.push(json.started());
    }
}

#[test]
fn puma_keeps_its_pid_file() {
    sandboxed(&[], |w| {
        let puma = format!("puma --pidfile shop.pid -b tcp://127.0.0.1:8080 {PLAIN}/config.ru");
        keeps_its_own_pid_file(w, "TERM", &puma);
    });
}

#[test]
fn php_fpm_keeps_its_pid_file() {
    sandboxed(&[Root], |w| {
        let dir = w.path("").display().to_string();
        w.write(
            "fpm.conf",
            format!(
                "[global]\npid={dir}shop.pid\nerror_log={dir}fpm.log\n\
                 [www]\nuser=nobody\ngroup=nogroup\nlisten=127.0.0.1:8080\npm=static\npm.max_children=2\n"
            ),
        );
        let fpm = w.sh("ls /usr/sbin/php-fpm* | tail -1").exits(0).out;
        keeps_its_own_pid_file(w, "QUIT", &format!("{} -F -y fpm.conf", fpm.trim()));
    });
}

/// The cgroup's files are made up from the JVM's own figures, since no test may change a real one.
#[test]
fn a_jvm_with_zgc_is_refused_where_two_do_not_fit() {
    sandboxed(&[Root], |w| {
        build_jar(w);
        let java = "java -XX:+UseZGC -Xms400m -Xmx400m -XX:+AlwaysPreTouch -jar shop.jar";
        let old = w.spawn(java);
        old.wait_until_it_says("ready");
        let bytes = |key| {
            let kilobytes = status_of(old.pid(), key);
            kilobytes.trim_end_matches(" kB").parse::<u64>().unwrap() << 10
        };
        let (anon, heap) = (bytes("RssAnon:"), 400 << 20);
        assert!(bytes("RssShmem:") >= heap);

        w.write("cgroup/memory.stat", format!("anon {anon}\nshmem {heap}\n"));
        w.sh("mount --bind cgroup /sys/fs/cgroup").exits(0);
        for (limit, code) in [(2 * anon + heap * 3 / 2, 7), (2 * anon + heap * 3, 0)] {
            w.write("cgroup/memory.max", limit.to_string());
            w.restart(&format!("shop.jar --overlap --dry-run -- {java}"), code);
        }
    });
}
