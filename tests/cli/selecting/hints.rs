//! What is said when nothing matches, but something nearly does.

use crate::harness::*;
use std::{fs, os::unix::fs::symlink};

#[test]
fn a_near_miss_gets_a_hint_even_when_quiet() {
    sandboxed(&[], |w| {
        let pid = w.start("./helper shop-1.0.jar");
        let misses = [
            ("SHOP", "--ignore-case"),
            ("'shop.*jar'", "--regex"),
            ("--word shop", "without --word"),
            ("'jar\r'", "white space"),
        ];
        for (pattern, hint) in misses {
            w.run(&format!("gracestop stop {pattern} --ok absent -q"))
                .exits(0)
                .says(hint);
        }
        w.run("gracestop stop orders --ok absent -q")
            .exits(0)
            .says_nothing();
        w.assert_untouched(pid);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_number_that_is_a_listening_port() {
    sandboxed(&[], |w| {
        let _server = std::net::TcpListener::bind("127.0.0.1:8080").unwrap();
        for args in ["8080", ":8080", "-p 8080"] {
            assert!(
                w.json(&format!("list {args}"), 3)
                    .warning("hint")
                    .contains("--port 8080")
            );
        }
        w.run("gracestop list -q 8081").exits(3).says_nothing();
    });
}

#[test]
fn a_name_that_is_a_pattern_or_has_been_cut() {
    sandboxed(&[], |w| {
        w.start("./helper --app orders");
        assert!(
            w.json("list --name orders", 3)
                .warning("hint")
                .contains("as PATTERN")
        );
        let pid = w.start("./shop comm=inventory-agent-7");
        for name in ["inventory-agent", "inventory-agent-7"] {
            let json = w.json(&format!("list --name {name}"), 3);
            assert!(json.warning("hint").ends_with(&format!("--pid {pid}")));
        }
        w.run("gracestop list -q --name billing")
            .exits(3)
            .says_nothing();
    });
}

#[test]
fn a_path_that_a_process_names_through_another_link() {
    sandboxed(&[], |w| {
        w.write("shop-1.2/shop.jar", "");
        w.write("shop-1.3/shop.jar", "");
        symlink("shop-1.2", w.path("current")).unwrap();
        symlink("shop-1.2/shop.jar", w.path("latest.jar")).unwrap();
        let path = |name: &str| w.path(name).display().to_string();
        let cases = [
            (path("shop-1.2/shop.jar"), path("current/shop.jar")),
            (path("shop-1.2/shop.jar"), path("current/")),
            (path("current/shop.jar"), path("shop-1.2/shop.jar")),
            ("--jar=latest.jar".into(), path("current/shop.jar")),
        ];
        for (started_as, pattern) in cases {
            let pid = w.start(&format!("./helper {started_as}"));
            let json = w.json(&format!("stop {pattern}"), 3);
            assert!(json.warning("hint").contains(&format!("helper ({pid})")));
            w.run(&format!("gracestop list -q {}", path("shop-1.3/shop.jar")))
                .exits(3)
                .says_nothing();
            w.json(&format!("stop --pid {pid}"), 0);
        }
    });
}

#[test]
fn an_executable_whose_link_has_moved_on() {
    sandboxed(&[], |w| {
        w.program("v1/orders");
        w.program("v2/orders");
        symlink("v1", w.path("current")).unwrap();
        let pid = w.start("current/orders");
        fs::remove_file(w.path("current")).unwrap();
        symlink("v2", w.path("current")).unwrap();
        assert!(
            w.json("stop --exe current/orders", 3)
                .warning("hint")
                .ends_with("/v1/orders")
        );
        w.assert_untouched(pid);
    });
}
