//! A manager's client that is missing, fails, hangs, or runs for another user.

use crate::{harness::*, services::release, supervisors::start_supervisord};

const RESTART: &str = "restart --service orders --drain 5s --hold-connections";

fn start_orders(w: &World) -> i32 {
    release(w, "");
    start_supervisord(w, "[program:orders]\ncommand=./start");
    w.json("wait --service orders --ready 8080", 0);
    w.ready("shop")
}

/// Puts a script in front of the real client, for its `restart` and `stop`.
fn before_acting(w: &World, script: &str) {
    w.script("bin/supervisorctl", &format!("case \"$*\" in *' restart '*|*' stop '*) {script};; esac\nexec /usr/bin/supervisorctl \"$@\""));
}

#[track_caller]
fn assert_serves(w: &World, shop: i32) {
    w.assert_untouched(shop);
    assert_eq!(http::server_at("127.0.0.1:8080").unwrap(), "shop");
}

#[test]
fn one_that_is_missing_is_an_error_and_not_absent() {
    sandboxed(&[Root], |w| {
        let shop = start_orders(w);
        w.run(&format!("env PATH=/nowhere bin/gracestop {RESTART}"))
            .exits(1)
            .says("supervisorctl is not in PATH");
        assert_serves(w, shop);
    });
}

#[test]
fn one_that_fails_or_hangs_leaves_the_old_release_and_no_gate() {
    sandboxed(&[Root], |w| {
        let shop = start_orders(w);
        for (script, code, words) in [
            ("echo no luck; exit 2", 1, "no luck"),
            ("echo Access denied >&2; exit 4", 6, "Access denied"),
            ("exec sleep 600", 5, "still running"),
        ] {
            before_acting(w, script);
            let done = w
                .run(&format!("gracestop {RESTART} -t 2s --json"))
                .exits(code)
                .says(words);
            assert_eq!(done.json()["serving"], "old");
            w.run("gracestop stop --service orders -t 2s")
                .exits(code)
                .says(words);
            assert_serves(w, shop);
        }
    });
}

#[test]
fn what_one_warns_of_is_passed_on() {
    sandboxed(&[Root], |w| {
        start_orders(w);
        before_acting(w, "echo the disk is nearly full >&2");
        let json = w.json("stop --service orders", 0);
        assert!(
            json.warning("manager_warning")
                .contains("the disk is nearly full")
        );
    });
}

#[test]
fn a_manager_that_does_not_answer_is_an_error() {
    sandboxed(&[Root], |w| {
        let shop = start_orders(w);
        kill(parent(shop), libc::SIGSTOP);
        assert!(w.json(RESTART, 1).error().contains("no answer within"));
        assert_eq!(named("supervisorctl"), [0; 0]);
        assert_serves(w, shop);
    });
}

#[test]
fn a_restart_goes_on_when_gracestop_is_killed() {
    sandboxed(&[Root], |w| {
        start_orders(w);
        before_acting(
            w,
            "echo >asked; until [ -e gate ]; do sleep 0.05; done; echo go",
        );
        let restart = w.spawn(&format!("gracestop {RESTART}"));
        w.wait_for("asked", "\n");
        restart.kill_group();
        w.open_gate();
        assert_serves(w, w.nth_ready("shop", 2));
    });
}

#[test]
fn a_command_may_be_the_client() {
    sandboxed(&[Root], |w| {
        release(w, "");
        start_supervisord(
            w,
            "[program:billing]\ncommand=./helper\n[program:orders]\ncommand=./start",
        );
        let helper = w.ready("helper");
        http::wait_for_port(8080);
        let restart = |selectors: &str, client: &str| {
            w.run(&format!(
                "gracestop restart {selectors} --min-uptime 0 -- supervisorctl {client}"
            ))
        };
        restart("--port 8080 --hold-connections", "restart orders")
            .exits(0)
            .says("asking supervisord to restart orders");
        restart("--port 8080", "-c supervisord.conf restart orders").exits(0);
        w.assert_untouched(helper);

        // It is judged by what happens to the targets.
        let shop = w.nth_ready("shop", 3);
        restart("--port 8080 --hold-connections -t 1h", "restart billing")
            .exits(5)
            .says("has not replaced it");
        assert_serves(w, shop);

        let script =
            "sh -c 'supervisorctl stop orders && echo >between && supervisorctl start orders'";
        for log in ["", "--log shop.log"] {
            let line = format!(
                "gracestop restart --port 8080 --hold-connections --min-uptime 0 {log} -- {script}"
            );
            w.run(&line).exits(0).says("asking supervisord");
        }
        assert_eq!(w.read("between"), "\n");

        // With nothing to match, its words name the service.
        w.json("stop --service orders", 0);
        restart("--port 8080", "-c supervisord.conf restart orders").exits(0);
    });
}

#[test]
fn for_another_user_it_gets_nothing_of_ours_and_can_name_no_stranger() {
    sandboxed(&[Root], |w| {
        w.script("orders/run", "cd .. && exec ./shop");
        w.chmod("orders", 0o777);
        let shop = w.start(&format!("{NOBODY} runsv orders"));
        let seen = w.path("seen").display().to_string();
        w.script(
            "bin/sv",
            &format!("(id -u; pwd; env; ls -l /proc/$$/fd) >>{seen}\nexec /usr/bin/sv \"$@\""),
        );
        w.sh("exec 7>token; SECRET=token gracestop restart --service orders --min-uptime 0")
            .exits(0);
        let seen = w.read("seen");
        assert!(
            seen.starts_with("65534\n/\n") && !seen.contains("token") && !seen.contains("\n0\n"),
            "{seen}"
        );
        assert!(!alive(shop));

        let stranger = w.start("./helper");
        w.script("bin/sv", &format!("echo \"run: $2: (pid {stranger}) 1s\""));
        w.json("list --service orders", 3);
    });
}

#[test]
fn a_setuid_program_under_a_managers_name_gets_no_client() {
    sandboxed(&[Root], |w| {
        w.sh("cp shop setuid && chmod u+s setuid && ln -s setuid supervisord")
            .exits(0);
        w.start(&format!("{NOBODY} ./supervisord -c evil.conf"));
        w.script(
            "bin/supervisorctl",
            &format!("echo >{}", w.path("ran").display()),
        );
        w.json("stop --service orders", 3);
        assert!(!w.path("ran").exists());
    });
}

#[test]
fn a_user_who_may_not_ask_is_denied() {
    sandboxed(&[Root], |w| {
        let shop = start_orders(w);
        w.run(&format!(
            "{NOBODY} env PATH=/usr/bin bin/gracestop stop --service orders --ok absent"
        ))
        .exits(6);
        assert_serves(w, shop);
    });
}

#[test]
fn a_name_that_two_managers_know_is_refused() {
    sandboxed(&[Root], |w| {
        let shop = start_orders(w);
        w.script("orders/run", "cd .. && exec ./helper");
        let helper = w.start("runsv orders");
        assert!(
            w.json("stop --service orders", 7)
                .error()
                .contains("--service supervisord:orders or --service runit:orders")
        );
        assert_eq!(w.json("stop --service runit:orders", 0).targets(), [helper]);
        assert_serves(w, shop);
    });
}

#[test]
fn a_fork_that_has_yet_to_run_its_program_is_no_second_manager() {
    sandboxed(&[Root], |w| {
        let suspend = "lambda: os.path.exists('hold') and os.kill(os.getpid(), signal.SIGSTOP)";
        w.write(
            "sitecustomize.py",
            format!("import os, signal\nos.register_at_fork(after_in_child={suspend})"),
        );
        w.script(
            "bin/supervisord",
            "PYTHONPATH=. exec /usr/bin/supervisord \"$@\"",
        );
        start_supervisord(
            w,
            "[program:billing]\ncommand=./helper\n[program:orders]\ncommand=./shop",
        );
        let [shop, helper] = ["shop", "helper"].map(|id| w.ready(id));
        w.write("hold", "");
        kill(helper, libc::SIGKILL);
        until("the fork", || {
            let mut all = named("supervisord").into_iter();
            all.find(|&pid| state(pid) == Some('T'))
        });

        let json = w.json("stop --service orders", 0);
        assert_eq!((json.targets(), alive(shop)), (vec![shop], false));
    });
}

#[test]
fn a_manager_that_another_of_its_kind_runs_is_found() {
    sandboxed(&[Root], |w| {
        w.script("orders/run", "cd .. && exec ./shop");
        w.script("outer/run", "exec runsv ../orders");
        let shop = w.start("runsv outer");
        assert_eq!(w.json("list --service orders", 0).targets(), [shop]);
    });
}

#[test]
fn a_worker_is_ready_by_its_log_and_all_its_instances_count() {
    sandboxed(&[Root], |w| {
        w.script(
            "work",
            "[ -e broken$1 ] && exit 1; echo working >>work.log; exec ./shop id=worker$1",
        );
        start_supervisord(
            w,
            "[program:jobs]\ncommand=./work %(process_num)d\nnumprocs=2\nprocess_name=%(process_num)d",
        );
        let old = ["worker0", "worker1"].map(|id| w.ready(id));
        w.run("gracestop restart id=worker0").exits(0);
        w.assert_untouched(old[1]);

        let restart = "restart --service jobs --log work.log --ready-log working";
        assert_eq!(w.json(restart, 0).targets().len(), 2);
        w.write("broken1", "");
        w.json(restart, 10);
    });
}

#[test]
fn what_a_server_leaves_running_has_survived() {
    sandboxed(&[Root], |w| {
        start_supervisord(w, "[program:orders]\ncommand=./helper worker=./shop");
        let shop = w.ready("shop");
        assert_eq!(
            w.json("restart --service orders -t 1h", 5).process(shop)["outcome"],
            "survived"
        );
        w.assert_untouched(shop);
    });
}
