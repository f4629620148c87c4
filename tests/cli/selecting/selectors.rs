//! What each selector and modifier picks.

use crate::harness::*;
use std::{
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::symlink, process::CommandExt},
};

#[test]
fn a_pattern_is_literal_and_spans_arguments() {
    sandboxed(&[], |w| {
        let [jar, slash, dash] = ["-jar shop.jar", "shop/jar", "shop-jar"]
            .map(|words| w.start(&format!("./helper {words}")));
        assert_eq!(w.json("list shop.jar", 0).targets(), [jar]);
        assert_eq!(
            w.run("gracestop list --json -- '-jar shop'")
                .exits(0)
                .json()
                .targets(),
            [jar]
        );
        assert_eq!(w.json("list -E 'shop[/-]jar$'", 0).targets(), [slash, dash]);
        assert_eq!(w.json("list --ignore-case SHOP.JAR", 0).targets(), [jar]);
        assert_eq!(w.json("list --word shop", 0).targets(), [jar, slash]);
    });
}

#[test]
fn command_lines_are_bytes_of_any_length() {
    sandboxed(&[], |w| {
        let needle = OsStr::from_bytes(b"caf\xe9");
        let pid = w.start_command(
            w.command("./helper")
                .args(["x".repeat(100_000), "y".repeat(100_000)])
                .arg(needle),
        );
        w.start("./helper café");
        let stop = w.launch(w.command("gracestop stop --json").arg(needle));
        assert_eq!(stop.finish().exits(0).json().targets(), [pid]);
    });
}

#[test]
fn selectors_combine_and_repeat() {
    sandboxed(&[], |w| {
        let [a, b, c] = ["./shop x", "./shop y", "./helper x"].map(|line| w.start(line));
        assert_eq!(
            w.json(&format!("list -p {c},{a} -p {a} -p 999999"), 0)
                .targets(),
            [a, c]
        );
        assert_eq!(
            w.json(&format!("list -p {a},{b},{c} --name shop ' x'"), 0)
                .targets(),
            [a]
        );
        assert_eq!(
            w.json(&format!("list -p ' {a}, {b}\r\n{c}\n'"), 0)
                .targets(),
            [a, b, c]
        );
        assert_eq!(
            w.json("list --name shop --name helper", 0).targets(),
            [a, b, c]
        );
        w.run("gracestop list --name shop --pids")
            .exits(0)
            .prints(&format!("{a}\n{b}\n"));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_threads_id_is_not_a_pid() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop listen=127.0.0.1:8080 accept");
        assert!(fs::exists(format!("/proc/{pid}/task/{}", pid + 1)).unwrap());
        for prefix in ["", &without(libc::SYS_pidfd_open, libc::ENOSYS)] {
            w.run(&format!("{prefix} gracestop stop --pid {}", pid + 1))
                .exits(3);
        }
        w.assert_untouched(pid);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_process_whose_main_thread_has_exited_still_matches() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop leaderless listen=127.0.0.1:8080 drain=200");
        assert_eq!(state(pid), Some('Z'));
        for selectors in ["leaderless", "--name shop --cwd .", "--port 8080"] {
            assert_eq!(w.json(&format!("list {selectors}"), 0).targets(), [pid]);
        }
        w.run(&format!(
            "{} gracestop stop shop",
            without(libc::SYS_pidfd_open, libc::ENOSYS)
        ))
        .exits(0);
        assert!(w.drained("shop"));
        w.json(&format!("list --pid {pid}"), 3);
    });
}

#[test]
fn a_name_is_not_cut_short() {
    sandboxed(&[], |w| {
        let [a, _] = ["shop-inventory-agent-a", "shop-inventory-agent-b"].map(|name| {
            w.program(name);
            w.start(&format!("./{name}"))
        });
        assert_eq!(
            w.json("stop --name shop-inventory-agent-a", 0).targets(),
            [a]
        );
        w.json("list --name shop-inventory-", 3);
    });
}

#[test]
fn a_name_is_the_executable_the_title_or_the_script() {
    sandboxed(&[], |w| {
        let titled = w.start_command(
            w.command("./shop id=titled")
                .arg0("orders: master process /etc/orders.conf"),
        );
        fs::remove_file(w.path("shop")).unwrap();
        w.script("nightly.sh", "./helper orders\necho");
        let script = parent(w.start("sh -e ./nightly.sh"));
        w.start("./helper nightly.sh");
        for (name, pid) in [("shop", titled), ("orders", titled), ("nightly.sh", script)] {
            assert_eq!(
                w.json(&format!("list --no-children --name {name}"), 0)
                    .targets(),
                [pid]
            );
        }
        assert_eq!(
            w.json("list --name orders", 0).process(titled)["name"],
            "shop"
        );
    });
}

#[test]
fn a_label_works_as_a_name() {
    sandboxed(&[], |w| {
        ["java", "node"]
            .into_iter()
            .for_each(|name| w.program(name));
        for (line, label) in [
            ("./java @options -jar shop.jar", "shop.jar"),
            (
                "./java --add-modules jdk.net -jar billing.jar",
                "billing.jar",
            ),
            ("./node -C production app.js", "app.js"),
        ] {
            let pid = w.start(line);
            let json = w.json(&format!("list --name {label}"), 0);
            assert_eq!(
                (json.targets(), &json.process(pid)["label"]),
                (vec![pid], &label.into())
            );
        }
        w.json("list --name production --name jdk.net --name @options", 3);
    });
}

#[test]
fn a_name_is_also_what_ps_shows() {
    sandboxed(&[], |w| {
        let renamed = w.start("./shop comm=orders-worker");
        assert_eq!(w.json("list --name orders-worker", 0).targets(), [renamed]);
        for (title, names) in [
            ("[celeryd: w1@host:MainProcess]", ["celeryd", "[celeryd"]),
            ("(squid-1) --kid", ["squid-1", "(squid-1)"]),
        ] {
            let pid = w.start_command(w.command("./helper").arg0(title));
            for name in names {
                assert_eq!(w.json(&format!("list --name '{name}'"), 0).targets(), [pid]);
            }
        }
    });
}

#[test]
fn a_user_is_a_name_or_a_number() {
    sandboxed(&[Root], |w| {
        let roots = w.start("./shop");
        let nobodys = w.start("setpriv --euid 65534 ./shop");
        assert_eq!(w.json("list shop -u nobody", 0).targets(), [nobodys]);
        assert_eq!(w.json("list shop -u 0", 0).targets(), [roots]);
        assert_eq!(
            w.json("list shop -u root -u 65534", 0).process(nobodys)["user"],
            "nobody"
        );
        assert!(
            w.json("stop shop -u no-such-user --ok absent", 1)
                .error()
                .contains("no-such-user")
        );
    });
}

#[test]
fn a_directory_is_compared_by_component_with_links_resolved() {
    sandboxed(&[], |w| {
        let [one, _] = ["v1/logs", "v10"].map(|dir| {
            fs::create_dir_all(w.path(dir)).unwrap();
            w.start(&format!("env -C {dir} {}", w.path("shop").display()))
        });
        symlink("v1", w.path("current")).unwrap();
        assert_eq!(w.json("list shop --cwd current/", 0).targets(), [one]);
        fs::remove_dir_all(w.path("v1")).unwrap();
        w.json("list shop --cwd current", 1);
        if !cfg!(feature = "portable") {
            assert_eq!(
                w.json("list shop --cwd v1", 0).targets(),
                [one],
                "its directory has been deleted"
            );
        }
    });
}

#[test]
fn a_directory_that_cannot_be_read_is_denied() {
    sandboxed(&[Root], |w| {
        let pid = w.start("./shop");
        for verb in ["stop", "list", "wait"] {
            let json = w
                .run(&format!("{NOBODY} gracestop {verb} shop --cwd . --json"))
                .exits(6)
                .json();
            assert_eq!(json.process(pid)["outcome"], "denied");
        }
        w.run(&format!(
            "{NOBODY} gracestop stop shop --cwd . --user nobody"
        ))
        .exits(3);
    });
}

#[test]
#[cfg(feature = "portable")]
fn the_portable_back_end_says_what_it_cannot_do() {
    sandboxed(&[], |w| {
        assert!(
            w.json("stop --port 8080 --ok absent", 1)
                .error()
                .contains("not supported")
        );
        w.run("gracestop run -- true")
            .exits(125)
            .says("not supported");
    });
}

#[test]
fn exclude_drops_a_process_and_its_subtree() {
    sandboxed(&[], |w| {
        w.script("canary.sh", "./shop id=below\necho");
        w.script("admin", "exec ./helper id=admin canary");
        let below = w.start("./canary.sh");
        w.start("./shop worker=./admin");
        let pid = w.ready("shop");
        let admin = w.ready("admin");
        // The calling shell has the text in its own arguments, and is above nothing that it should
        // drop.
        let caller = "./shop id=late & until grep -q late events; do :; done
                      gracestop stop shop --exclude canary --json; :";
        assert_eq!(
            w.sh(caller).exits(0).json().targets(),
            [pid, w.ready("late")]
        );
        w.assert_untouched(below);
        w.assert_untouched(admin);
    });
}

#[test]
fn max_counts_roots_and_refuses_before_any_signal() {
    sandboxed(&[], |w| {
        let first = w.start("./shop crowd=3");
        w.json("list shop --max 1", 0);
        let second = w.start("./shop");
        assert_eq!(w.json("stop shop --max 1", 7)["error"]["code"], "too_many");
        w.run("gracestop list shop --max 1 --pids")
            .exits(7)
            .prints("");
        w.assert_untouched(first);
        w.assert_untouched(second);
        assert_eq!(running("shop").len(), 5);
    });
}

#[test]
fn the_end_of_a_long_command_line_counts_and_is_shown() {
    sandboxed(&[], |w| {
        let start = |jar: &str| {
            let mut java = w.command("./java -cp");
            w.start_command(java.arg("x".repeat(100_000)).args(["-jar", jar]))
        };
        w.program("java");
        let [first, second, kept] = ["first.jar", "second.jar", "kept.jar"].map(start);
        let listed = w.json("list kept.jar", 0);
        assert!(
            listed.process(kept)["command"]
                .as_str()
                .unwrap()
                .ends_with("x -jar kept.jar")
        );

        let json = w.json("stop --name first.jar", 0);
        assert_eq!(
            (json.targets(), json.process(first)["label"].as_str()),
            (vec![first], Some("first.jar"))
        );
        assert_eq!(
            w.json("stop 'x -jar' --exclude kept.jar", 0).targets(),
            [second]
        );
        w.assert_untouched(kept);
    });
}

#[test]
fn an_empty_argument_does_not_make_a_variable_an_argument() {
    sandboxed(&[], |w| {
        let pid = w.start("env -i SECRET=hunter2 GRACESTOP_TEST_WORLD=. ./shop '' '' last");
        w.json("list hunter2", 3);
        let json = w.json("list shop", 0);
        assert!(
            json.process(pid)["command"]
                .as_str()
                .unwrap()
                .ends_with(" last")
        );
    });
}

/// macOS shows nothing of a zombie, not even its group, and lets a signal to it succeed.
#[test]
#[cfg(feature = "portable")]
fn a_process_that_has_no_group_is_gone_and_any_other_that_cannot_be_read_is_not() {
    sandboxed(&[Root], |w| {
        let pid = w.start("./shop");
        w.sh(&format!("mkdir empty && mount --bind empty /proc/{pid}"))
            .exits(0);
        let stop = format!("gracestop stop --pid {pid}");
        w.run(&stop).exits(6);
        w.run(&format!(
            "{} {stop}",
            without(libc::SYS_getpgid, libc::ESRCH)
        ))
        .exits(3);
    });
}
