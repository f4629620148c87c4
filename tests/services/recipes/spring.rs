//! Spring Boot with Tomcat: the current version, and 2.7, whose defaults and properties differ.

use crate::{harness::*, recipe::*, traffic::restarts::under_load};

fn requests_in_flight(w: &World, recipe: Recipe, fixture: &str) {
    recipe.prove(|way| {
        let shop = start(w, &recipe.boot(w, fixture));
        let health = http::send(8080, "/actuator/health", "").unwrap();
        assert!(http::answer(health).is_some_and(|answer| answer.contains("UP")));
        // A hook must not go through the proxy that many hosts have set.
        let setup = "export http_proxy=http://127.0.0.1:9";
        let loss = slow_requests(&shop, 8080, || recipe.stop(w, way, shop.pid(), setup));
        assert_eq!(
            logged(&shop, "destroyed").len(),
            usize::from(way == Way::Recipe)
        );
        loss
    });
}

fn queued_tasks(w: &World, recipe: Recipe, fixture: &str) {
    recipe.prove(|way| {
        let shop = start(w, &recipe.boot(w, fixture));
        assert!(http::is_done(
            http::send(8080, "/queue?tasks=10&ms=500", "").unwrap()
        ));
        recipe.stop(w, way, shop.pid(), "");
        Loss {
            lost: 10 - logged(&shop, "finished").len(),
            of: 10,
        }
    });
}

#[test]
fn graceful() {
    sandboxed(&[], |w| {
        requests_in_flight(w, Recipe::titled("Spring Boot"), "web");
    });
}

#[test]
fn graceful_on_2_7() {
    sandboxed(&[], |w| {
        requests_in_flight(w, Recipe::titled("Spring Boot").row("2.7"), "web-2.7");
    });
}

#[test]
fn actuator() {
    sandboxed(&[], |w| {
        requests_in_flight(w, Recipe::titled("Spring Boot by its actuator"), "web");
    });
}

/// As a pre-stop hook, the same command closes the port before the gate stands.
#[test]
fn actuator_under_a_hold() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("Spring Boot by its actuator");
        let command = recipe.boot(w, "web");
        start(w, &command);
        let restart = |recipe: Recipe| {
            let options = "restart --drain 30s --hold-connections --min-uptime 0 --log shop.log";
            let line = recipe
                .with("gracestop stop", &format!("gracestop {options}"))
                .block("sh")
                .trim_end()
                .to_owned();
            under_load(0, || drop(w.sh(&format!("{line} -- {command}")).exits(0))).loss
        };
        // With this second, clients are sure to come between the command and what follows it.
        let slow = || {
            Recipe::titled("Spring Boot by its actuator")
                .with("\"Shutting down\"", "\"Shutting down\"; sleep 1")
        };
        assert_eq!(restart(recipe).lost, 0);
        let ours = restart(slow());
        let control = restart(slow().with("--stop-cmd", "--pre-stop"));
        compare("by its actuator, under a hold", ours, control);
    });
}

#[test]
fn actuator_on_2_7() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("Spring Boot by its actuator").with_second("properties");
        requests_in_flight(w, recipe.row("2.7"), "web-2.7");
    });
}

#[test]
fn the_actuator_hook_fails_under_the_property_of_another_version() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("Spring Boot by its actuator");
        start(w, &recipe.boot(w, "web-2.7"));
        let stop = recipe.spawn(w, "").finish().exits(0);
        stop.says("404").json().warning("hook_failed");
    });
}

#[test]
fn int_in_the_foreground() {
    sandboxed(&[], |w| {
        requests_in_flight(w, Recipe::titled("Spring Boot by INT"), "web");
    });
}

#[test]
fn int_in_the_background() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("Spring Boot by INT");
        w.script("start.sh", &format!("{} & wait", recipe.boot(w, "web")));
        start(w, "./start.sh");
        let stop = recipe.spawn(w, "");
        stop.wait_until_it_says("ignores INT");
        assert!(
            http::is_done(http::send(8080, "/work?ms=0", "").unwrap()),
            "it goes on serving"
        );
        kill(running("java")[0], libc::SIGTERM);
        stop.finish().json().warning("signal_ignored");
    });
}

#[test]
fn thread_pool() {
    sandboxed(&[], |w| {
        queued_tasks(w, Recipe::titled("A Spring thread pool"), "web");
    });
}

#[test]
fn thread_pool_on_2_7() {
    sandboxed(&[], |w| {
        let recipe = Recipe::titled("A Spring thread pool");
        queued_tasks(w, recipe.row("2.7"), "web-2.7");
    });
}
