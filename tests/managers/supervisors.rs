//! supervisord, runit and s6.

use crate::{
    advice, deploys, follow,
    harness::{self, *},
    services::{Setup, prove, release},
    stop_in_vain,
};

pub fn start_supervisord(w: &World, program: &str) {
    configure_supervisord(w, program);
    w.spawn("supervisord -c supervisord.conf")
        .wait_until_it_says("spawned");
}

/// `program` is its section of the configuration.
pub fn configure_supervisord(w: &World, program: &str) {
    w.write(
        "supervisord.conf",
        harness::deploys::supervisord_settings(program),
    );
}

#[test]
fn a_service_of_supervisord() {
    sandboxed(&[Root], |w| {
        release(w, "");
        start_supervisord(w, "[program:orders]\ncommand=./start\nstopwaitsecs=1");
        prove(
            w,
            &Setup {
                log: "tail orders:orders stdout",
                kills: true,
            },
        );
    });
}

#[test]
fn an_exception_under_supervisord_is_shown_wherever_its_stderr_goes() {
    sandboxed(&[], |w| {
        for setting in ["redirect_stderr=true", ""] {
            w.write(
                "web.js",
                "require('http').createServer((_, answer) => answer.end('done')).listen(8080)",
            );
            start_supervisord(w, &format!("[program:web]\ncommand=node web.js\n{setting}"));
            crate::shows_an_exception(w);
            w.json("stop --name supervisord", 0);
        }
    });
}

#[test]
fn a_service_of_runit() {
    sandboxed(&[Root], |w| {
        release(w, "");
        w.script("orders/run", "exec ../start");
        w.script("orders/log/run", "exec svlogd .");
        w.spawn("runsv orders");
        prove(
            w,
            &Setup {
                log: "orders/log",
                kills: false,
            },
        );

        w.chmod("orders/run", 0o644);
        assert!(
            w.json("restart --service orders", 7)
                .error()
                .contains("cannot be run")
        );
        std::fs::remove_file(w.path("orders/run")).unwrap();
        assert!(
            w.json("restart --service ./orders/", 7)
                .error()
                .contains("run is missing")
        );
    });
}

#[test]
fn a_service_of_s6() {
    sandboxed(&[Root], |w| {
        release(w, "");
        w.script("orders/run", "exec ../start");
        w.write("orders/timeout-kill", "1000");
        w.spawn_sh("exec s6-supervise orders >orders.log 2>&1");
        prove(
            w,
            &Setup {
                log: "orders/log",
                kills: true,
            },
        );
    });
}

#[test]
fn deploys_under_supervisord() {
    sandboxed(&[Root], |w| {
        deploys::prepare(w);
        start_supervisord(w, "[program:orders]\ncommand=./service");
        deploys::prove(w, "supervisord", "supervisorctl restart orders");
    });
}

#[test]
fn deploys_under_runit() {
    sandboxed(&[Root], |w| {
        deploys::prepare(w);
        w.script("orders/run", "exec ../service");
        w.spawn("runsv orders");
        deploys::prove(w, "runit", "sv term ./orders");
    });
}

#[test]
fn deploys_under_s6() {
    sandboxed(&[Root], |w| {
        deploys::prepare(w);
        w.script("orders/run", "exec ../service");
        w.spawn("s6-supervise orders");
        deploys::prove(w, "s6", "s6-svc -r orders");
    });
}

#[test]
fn each_instance_of_supervisord_overlaps_by_its_own_name() {
    sandboxed(&[], |w| {
        let command = "gracestop run ./shop id=%(process_num)s";
        let instances = "numprocs=2\nprocess_name=web%(process_num)s";
        start_supervisord(
            w,
            &format!("[program:orders]\ncommand={command}\n{instances}"),
        );
        let [first, second] = ["0", "1"].map(|id| w.ready(id));
        let json = w.json("restart --service orders --overlap", 7);
        let (_, names) = json.error().split_once("each of ").unwrap();
        let (name, _) = names.split_once(", ").unwrap();
        assert_eq!(
            w.json(&format!("restart {name} --overlap"), 0).targets(),
            [first]
        );
        w.assert_untouched(second);

        // The manager's stop is as graceful as before, and a service that is down is simply started.
        w.run("supervisorctl stop orders:web0").exits(0);
        assert_eq!(w.events("done 0").len(), 2);
        w.json(&format!("restart {name} --overlap"), 0);
    });
}

#[test]
fn a_directory_of_supervisord_that_is_a_link_needs_chdir() {
    sandboxed(&[], |w| {
        harness::deploys::install(w, "old", "", "");
        let current = w.path("current").display().to_string();
        start_supervisord(
            w,
            &format!("[program:orders]\ncommand=gracestop run ./start\ndirectory={current}"),
        );
        w.ready("old");
        harness::deploys::install(w, "new", "", "");
        let json = w.json("restart --service orders --overlap", 7);
        assert!(json.error().contains(&format!("--chdir {current}")));
    });
}

#[test]
fn a_link_of_chdir_that_leads_nowhere_is_refused() {
    sandboxed(&[], |w| {
        deploys::prepare(w);
        start_supervisord(w, "[program:orders]\ncommand=./service");
        let old = w.ready("first");
        w.run("ln -sfn releases/missing current").exits(0);
        let json = w.json("restart --service orders", 7);
        assert!(json.error().contains("current leads nowhere"));
        w.assert_untouched(old);
    });
}

#[test]
fn a_run_whose_command_has_crashed_is_not_ready_while_it_cleans_up() {
    sandboxed(&[], |w| {
        w.script("start", "exec ./shop");
        let program = "[program:orders]\ncommand=gracestop run -t forever ./start";
        start_supervisord(w, program);
        w.ready("shop");
        w.script("start", "trap '' TERM; sleep 600 & exit 3");
        w.run("gracestop restart --service orders --min-uptime 1h")
            .exits(10)
            .says("the command of gracestop run");
    });
}

#[test]
fn a_rollback_script_may_restart_the_service_itself() {
    sandboxed(&[], |w| {
        deploys::prepare(w);
        start_supervisord(w, "[program:orders]\ncommand=./service");
        w.ready("first");
        let json = w.restart("--name shop --overlap -- ./shop", 7);
        assert!(advice(json.error()).ends_with(":orders --overlap"));

        harness::deploys::install(w, "bad", "exit 1", "");
        let script = "ln -sfn releases/first current; supervisorctl restart orders; echo >finished";
        let json = w.json(
            &format!("restart --service orders --overlap --rollback '{script}'"),
            10,
        );
        assert!(json["rolled_back"] == true && w.path("finished").exists());
        assert_eq!(http::server_at("127.0.0.1:8080").unwrap(), "first");
    });
}

#[test]
fn an_overlap_shows_only_the_output_of_its_own_release() {
    sandboxed(&[], |w| {
        deploys::prepare(w);
        start_supervisord(w, "[program:orders]\ncommand=./service");
        w.ready("first");
        for (name, other) in [("one", "two"), ("two", "one")] {
            harness::deploys::install(w, name, &format!("echo fault {name}; exit 1"), "");
            let done = w
                .run("gracestop restart --service orders --overlap")
                .exits(10);
            assert!(
                !done
                    .says(&format!("| fault {name}"))
                    .err
                    .contains(&format!("fault {other}"))
            );
        }
    });
}

#[test]
fn supervisord() {
    sandboxed(&[], |w| {
        start_supervisord(w, "[program:orders]\ncommand=./shop");
        let command = stop_in_vain(w);
        assert_eq!(command, "gracestop stop --service supervisord:orders");
        follow(w, &command);
    });
}

#[test]
fn supervisord_with_a_group_and_a_start_script() {
    sandboxed(&[], |w| {
        w.script("start.sh", "./shop\necho");
        start_supervisord(
            w,
            "[group:web]\nprograms=orders\n[program:orders]\ncommand=./start.sh\nstopasgroup=true",
        );
        let command = stop_in_vain(w);
        assert_eq!(command, "gracestop stop --service supervisord:web:orders");
        follow(w, &command);
    });
}

#[test]
fn a_worker_is_its_masters_and_supervisord_itself_may_be_stopped() {
    sandboxed(&[], |w| {
        start_supervisord(w, "[program:orders]\ncommand=./shop worker=./helper");
        let [shop, _] = ["shop", "helper"].map(|id| w.ready(id));
        w.run("gracestop stop -q --name helper")
            .exits(0)
            .says_nothing();
        let explained = w.json("list --name shop --explain", 0);
        assert_eq!(
            explained.process(shop)["manager"]["stop"],
            "supervisorctl stop orders"
        );
        w.run("gracestop stop --name supervisord --dry-run")
            .exits(0)
            .says("goes first to supervisord (");
        w.run("gracestop stop -q --name supervisord")
            .exits(0)
            .says_nothing();
        assert!(!alive(shop));
    });
}

#[test]
fn supervisord_holds_the_socket_of_an_fcgi_program() {
    sandboxed(&[], |w| {
        let programs = "[program:billing]\ncommand=./helper\n\
                        [fcgi-program:orders]\ncommand=./shop\nsocket=tcp://127.0.0.1:9000";
        start_supervisord(w, programs);
        let pids = ["shop", "helper"].map(|id| w.ready(id));
        let json = w.json("stop --port 9000", 7);
        assert_eq!(json.spared(parent(pids[0])), "manager");
        assert!(advice(json.error()).starts_with("gracestop stop --service supervisord:"));
        pids.into_iter().for_each(|pid| w.assert_untouched(pid));
    });
}

#[test]
fn supervisord_kills_a_program_that_takes_too_long() {
    sandboxed(&[], |w| {
        start_supervisord(
            w,
            "[program:orders]\ncommand=./shop stubborn\nstopwaitsecs=1",
        );
        let shop = w.ready("shop");
        let json = w.json("stop --name supervisord --require-graceful", 9);
        assert_eq!(json.concerns(), ["killed"]);
        assert_eq!(json["concerns"][0]["pid"], shop);
    });
}

/// The directory's name has to be quoted in a command.
fn service_directory(w: &World) {
    w.script("the shop/run", "cd .. && exec ./shop");
}

#[test]
fn runit() {
    sandboxed(&[], |w| {
        service_directory(w);
        w.spawn("runsv 'the shop'");
        let command = stop_in_vain(w);
        assert_eq!(
            command,
            format!(
                "gracestop stop --service 'runit:{}'",
                w.path("the shop").display()
            )
        );
        follow(w, &command);
    });
}

#[test]
fn runit_above_gracestop_run() {
    sandboxed(&[], |w| {
        w.script("service/run", "cd .. && exec gracestop run -- ./shop");
        w.spawn("runsv service");
        w.ready("shop");
        let json = w.json("stop shop --settle 1h", 8);
        follow(w, advice(json.warning("supervised")));
    });
}

#[test]
fn s6() {
    sandboxed(&[], |w| {
        service_directory(w);
        w.spawn("s6-supervise 'the shop'");
        let command = stop_in_vain(w);
        assert_eq!(
            command,
            format!(
                "gracestop stop --service 's6:{}'",
                w.path("the shop").display()
            )
        );
        follow(w, &command);
    });
}

#[test]
fn a_control_script_of_runit_gets_no_warning() {
    sandboxed(&[], |w| {
        service_directory(w);
        w.script(
            "the shop/control/t",
            "gracestop stop -q --name shop 2>../said; echo $? >../status",
        );
        w.spawn("runsv 'the shop'");
        w.ready("shop");
        follow(
            w,
            advice(w.json("list --name shop", 0).warning("supervised")),
        );
        w.wait_for("status", "\n");
        assert_eq!([w.read("status"), w.read("said")], ["0\n", ""]);
    });
}
