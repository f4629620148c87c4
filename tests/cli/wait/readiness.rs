//! `wait` with `--ready` and `--ready-cmd`.

use crate::harness::*;

/// Starts a wait, and returns once it has looked for a while.
fn waiting(w: &World, args: &str) -> Job {
    let job = w.spawn(&format!("gracestop wait {args} --json"));
    let reads = || {
        let io = std::fs::read_to_string(format!("/proc/{}/io", job.pid())).ok()?;
        let line = io.lines().find_map(|line| line.strip_prefix("syscr: "))?;
        line.parse::<u32>().ok()
    };
    until("it to look", || reads().filter(|&reads| reads > 150));
    job
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn it_searches_until_the_service_comes_and_listens() {
    sandboxed(&[], |w| {
        let job = waiting(w, "--name shop --ready 8080 --ready 127.0.0.1:53/udp");
        let master = w.start("./shop listen=0.0.0.0:8080 'worker=./helper udp=0.0.0.0:53'");
        let json = job.finish().exits(0).says("ready: shop (").json();
        assert_eq!(json["outcome"], "ready");
        assert_eq!(json.targets(), [w.ready("shop"), w.ready("helper")]);
        assert_eq!(json.process(w.ready("helper"))["role"], "child");
        assert_eq!(json.process(master)["outcome"], "running");
        w.assert_untouched(master);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_stranger_on_the_port_does_not_count_and_is_named() {
    sandboxed(&[], |w| {
        let stranger = w.start("./helper listen=127.0.0.1:8080");
        w.start("./shop listen=127.0.0.1:8081");
        let json = w.json("wait --name shop --ready 8081,8080 -t 0.1", 10);
        let cause = format!("8080/tcp is held by helper ({stranger}), and not by the service");
        assert!(json.warning("not_ready").ends_with(&cause));

        w.json("wait --ready 8080 -t 0", 0);
        w.run("gracestop wait --ready 127.0.0.2:8080 -t 0")
            .exits(10)
            .says("nothing listens on 127.0.0.2:8080");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_manager_may_hold_the_port_of_a_service_below_it_or_in_a_container() {
    sandboxed(&[], |w| {
        w.program("docker-proxy");
        w.start("./docker-proxy listen=127.0.0.1:8080");
        let json = w.json("wait --name shop --ready 8080 -t 0", 10);
        assert!(json.warning("not_ready").ends_with("no process matches"));
        let unrelated = w.start("./shop");
        let json = w.json("wait --name shop --ready 8080 -t 0", 10);
        assert!(json.warning("not_ready").contains("held by docker-proxy"));
        kill(unrelated, libc::SIGKILL);

        w.start("unshare --pid --fork ./shop");
        w.json("wait --name shop --containers --ready 8080", 0);

        w.program("supervisord");
        w.start("./supervisord then_listen=127.0.0.1:8081 worker=./helper");
        w.json("wait --name helper --ready 8081", 0);
        w.json("wait --name shop --containers --ready 8081 -t 0", 10);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_port_that_may_be_the_services_own_is_denied() {
    sandboxed(&[Root], |w| {
        w.start("./shop listen=127.0.0.1:8080");
        w.run(&format!("{NOBODY} gracestop wait shop --ready 8080"))
            .exits(6)
            .says("give --ready a URL");
    });
}

#[test]
fn it_ends_at_once_when_the_service_exits() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        let job = w.spawn("gracestop wait shop --ready-cmd 'echo >checked; false' -t forever");
        w.wait_for("checked", "\n");
        kill(pid, libc::SIGKILL);
        let cause = format!("not_ready: shop ({pid}) has exited");
        job.finish().exits(10).says(&cause);
        w.run(&format!(
            "gracestop wait --pid {pid} --ready-cmd true -t forever"
        ))
        .exits(10)
        .says("no process matches");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_later_match_may_be_the_one_that_listens() {
    sandboxed(&[], |w| {
        let first = w.start("./shop");
        let job = waiting(w, "--name shop --ready 8080");
        let second = w.start("./shop listen=127.0.0.1:8080");
        assert_eq!(job.finish().exits(0).json().targets(), [first, second]);
    });
}

#[test]
fn a_check_counts_only_while_the_service_lives() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        let check = format!("gracestop stop --pid {pid}");
        let json = w.json(&format!("wait --name shop --ready-cmd '{check}'"), 10);
        assert!(json.warning("not_ready").contains("has exited"));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore)]
fn a_service_that_daemonises_has_not_exited() {
    sandboxed(&[], |w| {
        let first = w.spawn("./shop hops=2 cued").pid();
        w.wait_for("events", "waits");
        let check = "echo >checked; grep -q ^ready events";
        let job = w.spawn(&format!(
            "gracestop wait --pid {first} --ready-cmd '{check}' --json"
        ));
        w.wait_for("checked", "\n");
        w.open_gate();
        assert_eq!(job.finish().exits(0).json().targets(), [w.ready("shop")]);
    });
}

#[test]
fn a_stale_or_empty_pid_file_is_waited_out() {
    sandboxed(&[], |w| {
        for content in ["", "99999\n"] {
            w.write("shop.pid", content);
            let job = waiting(w, "--pidfile shop.pid --ready-cmd true");
            let pid = w.start("./shop");
            w.write("shop.pid", format!("{pid}\n"));
            assert_eq!(job.finish().exits(0).json().targets(), [pid]);
        }
    });
}

#[test]
fn a_url_needs_2xx_and_takes_no_proxy_and_no_redirect() {
    sandboxed(&[], |w| {
        w.start("./shop web listen=127.0.0.1:8080");
        w.start("./helper web listen=127.0.0.1:3128");
        let proxy = "http://127.0.0.1:3128";
        let wait = format!("env http_proxy={proxy} ALL_PROXY={proxy} gracestop wait -t 0 --ready");
        let cases = [
            ("8080/status/204", 0, "ready"),
            (
                "8080/status/503",
                10,
                "http://127.0.0.1:8080/status/503 answered 503",
            ),
            ("8080/status/302", 10, "no redirect is followed"),
            ("8081/", 10, "refused"),
        ];
        for (rest, code, words) in cases {
            let done = w.run(&format!(
                "{wait} http://me:secret@127.0.0.1:{rest}?key=secret"
            ));
            assert!(!done.exits(code).says(words).err.contains("secret"));
        }

        let before = w.events("checked").len();
        let job = w.spawn("gracestop wait shop --ready http://localhost:8080/status/503");
        until("two checks", || {
            w.events("checked").get(before + 1).cloned()
        });
        w.open_gate();
        job.finish().exits(0);
    });
}

#[test]
fn a_check_that_hangs_holds_up_no_deadline() {
    sandboxed(&[], |w| {
        w.start("./shop web listen=127.0.0.1:8080");
        w.run("gracestop wait --ready http://127.0.0.1:8080/slow -t 0.1 --hook-timeout 1h")
            .exits(10)
            .says("/slow has not answered");
        w.run("gracestop wait --ready-cmd ./helper -t 0.1 --hook-timeout 1h")
            .exits(10)
            .says("--ready-cmd has not answered");
        until("the check to go", || {
            running("helper").is_empty().then_some(())
        });

        let hangs_once = "test -e tried || { touch tried; sleep 1000; }";
        w.json(
            &format!("wait --ready-cmd '{hangs_once}' --hook-timeout 0.5"),
            0,
        );
    });
}

#[test]
fn only_the_last_failure_of_a_command_is_shown_and_as_text() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        w.script(
            "check",
            r#"seq 50000; printf 'try of %s\033[2J\n' "$GRACESTOP_PIDS" >&2; exit 3"#,
        );
        let done = w.run("gracestop wait shop --ready-cmd true --ready-cmd ./check -t 1.5 -q");
        let done = done
            .exits(10)
            .says("--ready-cmd 2 exited with status 3")
            .says(&format!(r"| try of {pid}\u{{1b}}[2J"))
            .prints("");
        assert_eq!(done.err.matches("try of").count(), 1);
        assert!(done.err.lines().count() < 25);
    });
}

#[test]
fn a_check_is_not_taken_for_the_service() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop");
        let json = w.json("wait shop --ready-cmd 'sleep 0.2; : shop'", 0);
        assert_eq!(json.targets(), [pid]);
    });
}

#[test]
fn an_interruption_takes_the_check_along() {
    sandboxed(&[], |w| {
        let job = w.spawn("gracestop wait --ready-cmd './helper stubborn' --json");
        let check = w.ready("helper");
        kill(job.pid(), libc::SIGINT);
        job.finish()
            .dies_of(libc::SIGINT)
            .says("before every check held")
            .json();
        until("the check to go", || (!alive(check)).then_some(()));
    });
}
