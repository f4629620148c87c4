//! supervisord, runit and s6, set up in the ways that a guess about them would get wrong.

use crate::{
    harness::*,
    services::release,
    supervisors::{configure_supervisord, start_supervisord},
};

#[test]
fn a_client_that_cannot_read_its_file_is_an_error_and_not_an_empty_list() {
    sandboxed(&[Root], |w| {
        start_supervisord(w, "[program:orders]\ncommand=./shop");
        let shop = w.ready("shop");
        w.write(
            "supervisord.conf",
            w.read("supervisord.conf")
                .replace("[supervisorctl]", "[other]"),
        );
        let json = w.json("stop --service orders --ok absent", 1);
        assert!(json.error().contains("supervisorctl section"), "{json:?}");
        w.assert_untouched(shop);
    });
}

#[test]
fn the_name_of_a_program_decides_nothing() {
    sandboxed(&[Root], |w| {
        w.script("start", "test -e broken && exit 1; exec ./shop");
        start_supervisord(
            w,
            "[program:authentication]\ncommand=./start\nstartsecs=1\nstartretries=0",
        );
        w.ready("shop");
        w.write("broken", "");
        w.json("restart --service authentication", 10);
    });
}

/// Started one after another, the first would have logged its `success` before the last was spawned.
#[test]
fn a_group_starts_at_once() {
    sandboxed(&[Root], |w| {
        let group =
            "[program:web]\ncommand=./shop\nnumprocs=8\nprocess_name=%(process_num)d\nstartsecs=3";
        start_supervisord(w, group);
        w.nth_ready("shop", 8);
        assert_eq!(
            w.json("restart --service web --min-uptime 0", 0)
                .targets()
                .len(),
            8
        );
        let log = w.read("supervisord.log");
        let (_, since_stop) = log.rsplit_once("stopped: ").unwrap();
        assert!(
            since_stop.rfind("spawned").unwrap() < since_stop.find("success").unwrap(),
            "{log}"
        );
    });
}

#[test]
fn supervisord_is_found_on_the_python_of_rhel_8_and_with_its_options_in_one_word() {
    sandboxed(&[Root], |w| {
        configure_supervisord(w, "[program:orders]\ncommand=./shop");
        // Only that file tells the client the password.
        let settings = ["[unix_http_server]\n", "[supervisorctl]\n"].iter().fold(
            w.read("supervisord.conf"),
            |text, section| {
                text.replace(
                    section,
                    &format!("{section}username=shop\npassword=secret\n"),
                )
            },
        );
        w.write("other.conf", settings);
        w.sh("rm supervisord.conf && cp -L /usr/bin/python3 platform-python3.6")
            .exits(0);
        w.spawn("env PYTHONHOME=/usr ./platform-python3.6 -s /usr/bin/supervisord -nc other.conf");
        let shop = w.ready("shop");
        assert_eq!(w.json("stop --service orders", 0).targets(), [shop]);
    });
}

#[test]
fn an_edited_section_gets_a_warning_and_a_missing_program_is_refused() {
    sandboxed(&[Root], |w| {
        release(w, "");
        start_supervisord(w, "[program:orders]\ncommand=./start");
        w.ready("shop");
        configure_supervisord(w, "[program:orders]\ncommand=./start anew");
        let json = w.json("restart --service orders --min-uptime 0", 0);
        assert!(
            json.warning("manager_warning")
                .ends_with("supervisorctl update")
        );
        let json = w.restart("--service orders --min-uptime 0 -- supervisorctl update", 0);
        assert_eq!(json.warnings(), [""; 0]);

        until("it to count as running", || {
            w.run("supervisorctl status").status.success().then_some(())
        });
        std::fs::remove_file(w.path("start")).unwrap();
        assert!(
            w.json("restart --service orders", 7)
                .error()
                .contains("is missing")
        );
        w.assert_untouched(json.started());
    });
}

#[test]
fn a_finish_script_may_take_its_time() {
    sandboxed(&[Root], |w| {
        release(w, "");
        w.script("orders/run", "exec ../start");
        w.script("orders/finish", "sleep 4");
        for manager in ["runsv", "s6-supervise"] {
            let job = w.spawn(&format!("{manager} orders"));
            http::wait_for_port(8080);
            w.json("restart --service orders --min-uptime 0", 0);
            w.json("stop --service orders", 0);
            job.kill_group();
            w.sh("rm -r orders/supervise").exits(0);
        }
    });
}

#[test]
fn a_suspended_service_of_runit_is_restarted() {
    sandboxed(&[Root], |w| {
        w.script("orders/run", "cd .. && exec ./shop");
        let old = w.start("runsv orders");
        kill(old, libc::SIGSTOP);
        until("it to stop", || (state(old) == Some('T')).then_some(()));
        w.json("restart --service orders -t 1h --min-uptime 0", 0);
    });
}
