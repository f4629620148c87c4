//! What gracestop says of real programs names the likely cause, and its advice works when it is followed.

use crate::{
    harness::*,
    recipe::*,
    recipes::{nginx, python::python},
};

/// Puts nginx on port 8080 before a php-fpm that will listen there. Returns the recipe's variables.
fn install_php(w: &World, listen: &str) -> String {
    let dir = w.path("").display().to_string();
    w.write(
        "work.php",
        "<?php file_put_contents('begun', '.', FILE_APPEND); $end = microtime(true) + $_GET['ms'] / 1000;
         while (microtime(true) < $end) usleep(10000); echo 'done';",
    );
    let upstream = if listen.starts_with('/') { "unix:" } else { "" };
    let site = format!(
        "server {{ listen 127.0.0.1:8080; location / {{ include fastcgi_params;
         fastcgi_param SCRIPT_FILENAME {dir}work.php; fastcgi_pass {upstream}{listen}; }} }}"
    );
    nginx::install(w, "", &site);
    nginx::start_nginx(w);
    w.write(
        "pool.conf",
        format!("[www]\nuser=nobody\ngroup=nogroup\nlisten={listen}\nlisten.mode=0666\npm=static\npm.max_children=4\n"),
    );
    format!("PIDFILE=fpm.pid FPM=$(ls /usr/sbin/php-fpm* | tail -1) CONFIG={dir}fpm.conf")
}

/// Runs the recipe's command once with its settings, and then again with four requests under way.
fn restart_busy_php(w: &World, recipe: &Recipe, setup: &str) -> (Loss, Done) {
    let dir = w.path("").display().to_string();
    let setting = recipe.block("ini");
    w.write(
        "fpm.conf",
        format!(
            "[global]\npid={dir}fpm.pid\nerror_log={dir}fpm.log\n{setting}include={dir}pool.conf\n"
        ),
    );
    let restart = || w.sh(&format!("{setup}\n{}", recipe.block("sh")));
    restart().exits(0);
    w.write("begun", "");
    w.chmod("begun", 0o666);
    let requests = [(); 4].map(|()| http::send(8080, "/?ms=1500", "").unwrap());
    w.wait_for("begun", "....");
    let done = restart();
    (Loss::among(requests.map(http::is_done)), done)
}

#[test]
fn php_fpm() {
    sandboxed(&[Root], |w| {
        let setup = install_php(w, "127.0.0.1:9000");
        let titled = || Recipe::titled("php-fpm");
        let (control, done) = restart_busy_php(w, &titled().with("-s QUIT", ""), &setup);
        done.says(
            "php-fpm finishes its requests on -s QUIT, if its process_control_timeout is set",
        );
        let unset = titled().with("process_control_timeout = 40s", "");
        assert!(restart_busy_php(w, &unset, &setup).0.lost > 0);

        let strict = titled().with("-t 45s", "-t 45s --require-graceful");
        w.json("stop --pidfile fpm.pid", 0);
        let (ours, done) = restart_busy_php(w, &strict, &setup);
        done.exits(0);
        compare("php-fpm", ours, control);

        let overlap = titled().with("-t 45s", "-t 45s --overlap");
        let restart = || drop(w.sh(&format!("{setup}\n{}", overlap.block("sh"))).exits(0));
        assert_eq!(steady_requests("/?ms=20", restart).lost, 0);
    });
}

#[test]
fn php_fpm_on_a_unix_socket_is_not_sent_to_a_hold() {
    sandboxed(&[Root], |w| {
        let setup = install_php(w, w.path("fpm.sock").to_str().unwrap());
        let with = |options| Recipe::titled("php-fpm").with("-s QUIT", options);
        let (_, done) = restart_busy_php(w, &with("--overlap"), &setup);
        let said = done.exits(7).says("in its place, use --drain 30s").err;
        assert!(!said.contains("--hold-connections"));
        let (loss, done) = restart_busy_php(w, &with("--drain 30s"), &setup);
        done.exits(0);
        assert_eq!(loss.lost, 0);
    });
}

#[test]
fn djangos_runserver_kills_its_own_child() {
    sandboxed(&[], |w| {
        w.run(&format!("{}django-admin startproject site_ .", python()))
            .exits(0);
        w.spawn(&format!("{}python manage.py runserver 8080", python()));
        http::wait_for_port(8080);
        let done = w.run("gracestop stop manage.py").exits(0);
        let said = done
            .says("its master, manage.py (")
            .says("is the likely sender")
            .err;
        assert!(!said.contains("memory"), "{said}");
    });
}

#[test]
fn only_spring_boot_gets_advice_for_spring_boot() {
    sandboxed(&[], |w| {
        let stop_when_busy = |command: String, ms: u32, options: &str| {
            w.spawn(&command);
            http::wait_for_port(8080);
            let request = http::send(8080, &format!("/work?ms={ms}"), "").unwrap();
            until("the request to be under way", || {
                let json = w.json("list --port 8080 --explain", 0);
                (json["processes"][0]["in_flight"] == 1).then_some(())
            });
            let said = w
                .run(&format!("gracestop stop --port 8080 {options}"))
                .exits(0)
                .err;
            (http::is_done(request), said)
        };
        let vertx = || format!("{JAVA} -jar {}", jar("vertx"));
        let (_, said) = stop_when_busy(vertx(), 60_000, "");
        assert!(
            said.contains("use --drain") && !said.contains("Spring"),
            "{said}"
        );
        assert!(stop_when_busy(vertx(), 3000, "--drain 30s").0);

        let spring = format!("{JAVA} -jar {} --server.shutdown=immediate", jar("web"));
        let (_, said) = stop_when_busy(spring, 60_000, "");
        assert!(said.contains("in Spring Boot, set"), "{said}");
    });
}

#[test]
fn the_variables_that_npm_sets_do_not_hide_one_that_is_missing() {
    sandboxed(&[], |w| {
        write_npm_package(w);
        start(w, &format!("{QUIET_NPM} DATABASE_URL=db npm start"));
        let plan = |variable| {
            let restart = "gracestop restart server.js --log log --dry-run --json -- npm start";
            w.run(&format!("{QUIET_NPM} {variable} {restart}"))
                .exits(0)
                .json()
        };
        assert!(
            plan("")
                .warning("context_changed")
                .contains("would lack DATABASE_URL;")
        );
        assert_eq!(plan("DATABASE_URL=db").warnings(), [""; 0]);
    });
}

#[test]
fn a_service_restarts_itself_from_a_child_with_setsid() {
    sandboxed(&[], |w| {
        w.write(
            "shop.js",
            "require('http').createServer((request, answer) =>
                 require('child_process').exec(require('fs').readFileSync('command', 'utf8'),
                     (_, out, err) => answer.end(err))).listen(8080)",
        );
        let old = w.spawn("node shop.js").pid();
        http::wait_for_port(8080);
        for selector in ["shop.js".into(), format!("--pid {old}")] {
            w.write("command", format!("gracestop restart {selector}"));
            let said = http::answer(http::send(8080, "/", "").unwrap()).unwrap();
            assert!(said.contains("put setsid -f before the command"), "{said}");
        }
        w.write(
            "command",
            "setsid -f gracestop restart shop.js --json >result",
        );
        let _request = http::send(8080, "/", "").unwrap();
        w.wait_for("result", "\n");
        assert!(w.read("result").contains(r#""outcome":"ready""#));
        assert!(!alive(old) && running("node").len() == 1);
    });
}

#[test]
fn nothing_is_said_twice_of_requests_that_are_cut() {
    sandboxed(&[], |w| {
        w.sh(&format!("cp {GO_SERVER} server")).exits(0);
        for command in [
            "stop --port 8080",
            "stop --port 8080 --require-graceful --json",
            "restart --port 8080 --require-graceful --min-uptime 0",
            // Its program is gone by the time that it is to start.
            "restart --port 8080 --stop-cmd 'rm server; false'",
        ] {
            w.json("stop --port 8080 --ok absent", 0);
            let server = start(w, "./server abrupt");
            let _request = http::send(8080, "/?ms=60000", "").unwrap();
            wait_for(&server, 1, "started");
            let said = w.run(&format!("gracestop {command}")).err;
            assert_eq!(said.matches("was cut").count(), 1, "{said}");
        }
    });
}
