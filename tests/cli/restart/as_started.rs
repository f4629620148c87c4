//! `restart` with no COMMAND and no manager starts the service as it was started, or leaves it alone.
#![cfg(not(feature = "portable"))]

use crate::harness::{starts::start_of, *};
use std::{fs, os::unix::fs::MetadataExt};

const RESTART: &str = "gracestop restart --name shop --min-uptime 0 --json";
const SHOP: &str = "./shop serve listen=127.0.0.1:8080";

#[track_caller]
fn restart(w: &World, prefix: &str, options: &str) -> i32 {
    let done = w.run(&format!("{prefix} {RESTART} {options}"));
    let json = done.exits(0).json();
    assert_eq!(json.warnings(), [""; 0], "{json:?}");
    json.started()
}

/// Checks that the stand-in is left alone for this cause, and then stops it.
#[track_caller]
pub fn assert_refused(w: &World, pid: i32, options: &str, cause: &str) {
    let done = w.run(&format!("gracestop restart --pid {pid} --json {options}"));
    let json = done.exits(7).says(cause).says("-- COMMAND").json();
    assert_eq!(json["serving"], "old");
    w.assert_untouched(pid);
    w.json(&format!("stop --pid {pid}"), 0);
}

#[test]
fn everything_comes_from_the_old_release_and_nothing_from_the_caller() {
    sandboxed(&[Root], |w| {
        w.sh("mkdir -m 777 'a dir'; touch out err; chmod 666 out err")
            .exits(0);
        let old = w.start_sh(
            "cd 'a dir'; umask 027; ulimit -n 777; ulimit -Sc 5; echo 300 >/proc/$$/oom_score_adj
             export SECRET=\"$(printf 'a=b\\n\\377 c')\" EMPTY= BUILD_ID=dontKillMe
             exec nice -n 3 taskset 1 setpriv --reuid 4242 --regid 4343 --groups 7,8 \
                 ../shop serve listen=127.0.0.1:8080 '' 'two words' >../out 2>../err",
        );
        let before = start_of(old);
        let caller = "env CALLER=1 SECRET=other prlimit --nofile=900:1000";
        for way in ["", "--overlap", "--hold-connections"] {
            assert_eq!(start_of(restart(w, caller, way)), before, "{way}");
        }
        assert_eq!(running("shop").len(), 1);
    });
}

#[test]
fn no_value_of_the_environment_is_shown() {
    sandboxed(&[], |w| {
        w.sh("mkdir real hush-moved; ln -s real hush-link").exits(0);
        let variables = "PASSWORD=hush PATH=/hush:$PATH";
        let old = w.start_sh(&format!("cd hush-link; {variables} exec ../shop"));
        let show = |options: &str, code| {
            let done = w
                .run(&format!("{RESTART} -v --show-args {options}"))
                .exits(code);
            assert!(!(done.out + &done.err).contains("hush"));
        };
        show("--dry-run", 0);
        w.assert_untouched(old);
        show("", 0);
        w.nth_ready("shop", 2);
        w.sh("ln -sfn hush-moved hush-link").exits(0);
        show("", 7);
    });
}

#[test]
fn with_nothing_running_it_is_absent_whatever_ok_says() {
    sandboxed(&[], |w| {
        for options in ["", "--overlap", "--ok absent"] {
            let json = w.json(&format!("restart --name shop {options}"), 3);
            assert!(json.warning("hint").contains("-- COMMAND"));
        }
    });
}

#[test]
fn the_options_of_a_stop_and_a_start_apply() {
    sandboxed(&[], |w| {
        w.start(&format!("{SHOP} until=QUIT"));
        let new = restart(w, "", "-s QUIT --log new.log --write-pidfile pid");
        assert_eq!(w.read("pid"), format!("{new}\n"));
        for stream in [1, 2] {
            let file = fs::read_link(format!("/proc/{new}/fd/{stream}"));
            assert_eq!(file.unwrap(), w.path("new.log"));
        }
        w.run(&format!("{RESTART} --as nobody")).exits(2);
    });
}

#[test]
fn a_script_keeps_its_name_and_a_broken_one_is_shown_and_rolled_back() {
    sandboxed(&[], |w| {
        w.script("service", "./shop serve listen=127.0.0.1:8080 || exit");
        w.start_sh("exec ./service >out 2>err");
        w.script("broken", "echo loading; echo no database >&2; exit 1");
        w.sh("mv service good; mv broken service").exits(0);
        let done = w.run("gracestop restart --name service --json --rollback 'mv good service'");
        let json = done
            .exits(10)
            .says("| loading")
            .says("| no database")
            .json();
        assert_eq!(json["rolled_back"], true);
        assert_eq!(named("service").len(), 1);
    });
}

#[test]
fn a_program_that_has_been_replaced_is_found_by_its_path() {
    sandboxed(&[], |w| {
        w.start(SHOP);
        w.sh("mv shop shop.old; cp shop.old shop").exits(0);
        let new = restart(w, "", "");
        assert_eq!(running("shop"), [new]);
    });
}

#[test]
fn a_link_that_has_moved_takes_chdir_each_time() {
    sandboxed(&[], |w| {
        for release in ["1", "2", "3"] {
            w.program(format!("releases/{release}/shop"));
        }
        w.sh("ln -s releases/1 current").exits(0);
        w.start_sh(&format!("cd current; exec {SHOP}"));
        restart(w, "", "");
        for release in ["releases/2", "releases/3"] {
            w.sh(&format!("ln -sfn {release} current")).exits(0);
            w.run(RESTART)
                .exits(7)
                .says("a link that leads elsewhere")
                .says("--chdir DIR");
            let new = restart(w, "", "--chdir current");
            let directory = fs::read_link(format!("/proc/{new}/cwd"));
            assert_eq!(directory.unwrap(), w.path(release));
            restart(w, "", "");
        }
    });
}

#[test]
fn a_directory_that_it_has_left_is_not_guessed() {
    sandboxed(&[], |w| {
        let shop = w.path("shop").display().to_string();
        w.write("shop.conf", "");
        for words in ["shop.conf", "--config=shop.conf", "hops=2"] {
            let old = w.start_sh(&format!("exec env -C /usr {shop} {words}"));
            assert_refused(w, old, "", "in another directory");
        }
        let old = w.start_sh(&format!("exec env -C / -u PWD {shop} hops=2"));
        assert_refused(w, old, "", "as a daemon does");

        w.script(
            "down",
            &format!("cd bin || exit; {SHOP}; exit").replace("./", "../"),
        );
        let down = w.path("down").display().to_string();
        // Like sudo, the second passes no PWD on.
        for launcher in ["exec", "exec timeout 600 env -u PWD"] {
            let script = parent(w.start_sh(&format!("{launcher} {down}")));
            let restart = format!("restart --pid {script} --min-uptime 0");
            assert!(w.json(&restart, 7).error().contains("in another directory"));
            w.json(&format!("{restart} --chdir ."), 0);
            w.json("stop --name shop", 0);
        }

        // Whatever started these has only left PWD as it was.
        for (directory, program) in [("/usr", shop.as_str()), ("bin", "../shop")] {
            let line = format!("exec env -C {directory} {program} serve listen=127.0.0.1:8080");
            let before = start_of(w.start_sh(&line));
            assert_eq!(start_of(restart(w, "", "")), before);
            w.json("stop --name shop", 0);
        }
    });
}

#[test]
fn a_failed_start_is_kept_for_its_user_with_advice_that_works() {
    sandboxed(&[Root], |w| {
        w.sh("mkdir -m 777 \"it's\"; touch out err; chmod 666 out err")
            .exits(0);
        let old = w.start_sh(&format!(
            "cd \"it's\"; umask 027; ulimit -Sn 777; export SECRET=\"$(printf 'hush\\047\\n\\377 $(c)')\"
             exec env a.b=c setpriv --reuid 65534 --regid 65534 --init-groups .{SHOP} '' >../out 2>../err"
        ));
        let before = start_of(old);
        w.sh("mv shop good; cp /bin/false shop").exits(0);
        let done = w.run(RESTART).exits(10);
        assert!(!done.err.contains("hush") && !done.out.contains("hush"));

        let json = done.json();
        let hint = json.warning("hint");
        let (_, options) = hint.split_once("and add ").unwrap();
        assert!(options.starts_with("--ready 8080/tcp "));
        let (_, script) = options.rsplit_once(' ').unwrap();
        let file = fs::metadata(script).unwrap();
        assert_eq!((file.uid(), file.mode() & 0o777), (65534, 0o600));
        w.sh("mv good shop").exits(0);
        let done = w.run(&format!("{RESTART} {options}"));
        assert_eq!(start_of(done.exits(0).json().started()), before);
    });
}

#[test]
fn a_loop_above_it_is_restarted_in_its_place() {
    sandboxed(&[Tool("bash"), Tool("python3")], |w| {
        let text = format!("while true; do {SHOP}; sleep 5; done");
        w.script("keep", &text);
        w.script("again", &format!("{SHOP}; sleep 5; exec \"$0\""));
        w.write(
            "keep.py",
            format!("import os\nwhile True:\n    os.system('exec {SHOP}')"),
        );
        w.write("bin/up", format!("cd ..; {text}"));
        for (directory, line) in [
            (".", "exec ./keep"),
            (".", &text),
            (".", "exec ./again"),
            (".", "exec python3 keep.py"),
            ("bin", "exec sh up"),
            ("bin", "exec bash up"),
        ] {
            let script = parent(w.start_sh(&format!("cd {directory}; {line}")));
            let json = w.json("restart --name shop", 7);
            assert!(json.error().ends_with(&format!("--pid {script}")), "{line}");
            let options = format!("--pid {script} --chdir {directory} --min-uptime 0.2");
            let json = w.json(&format!("restart {options}"), 0);
            until("its server", || running("shop").pop());
            w.json(&format!("stop --pid {}", json.started()), 0);
            assert_eq!(running("shop"), [0; 0]);
        }
    });
}

#[test]
fn the_old_code_is_not_started_in_the_place_of_the_new() {
    sandboxed(&[], |w| {
        for path in ["app/shop", "app.new/shop"] {
            w.program(path);
        }
        let old = w.start_sh(&format!("cd app; exec {SHOP}"));
        w.sh("mv app app.old; mv app.new app").exits(0);
        assert_refused(w, old, "", "in another directory");

        let old = w.start_sh("cd app.old; exec $PWD/shop");
        assert_refused(w, old, "--chdir app", "name files in its old directory");
    });
}

#[test]
fn what_only_the_old_release_had_is_missed_before_any_signal() {
    sandboxed(&[Tool("python3")], |w| {
        let old = w.start_sh("exec ./shop --config=/dev/fd/3 3<events");
        assert_refused(w, old, "", "that it was handed open");

        w.sh("mkdir -p venv/bin; ln -s /usr/bin/python3 venv/bin")
            .exits(0);
        w.write("app.py", "import os\nos.system('exec ./shop')");
        let activate = "export VIRTUAL_ENV=$PWD/venv PATH=$PWD/venv/bin:/usr/bin";
        let old = w.start_sh(&format!("{activate}; exec python3 app.py"));
        w.run("mv venv moved").exits(0);
        let json = w.json(&format!("restart --pid {}", parent(old)), 7);
        assert!(json.error().contains("virtual environment is gone"));
        w.assert_untouched(old);
    });
}

#[test]
fn a_script_that_has_got_windows_line_endings_is_refused() {
    sandboxed(&[], |w| {
        w.write("start.sh", "./shop; exit\n");
        let old = w.start("sh start.sh");
        w.write("start.sh", "./shop; exit\r\n");
        let json = w.json(&format!("restart --pid {}", parent(old)), 7);
        assert!(json.error().contains("CRLF"));
        w.assert_untouched(old);
    });
}

#[test]
fn a_stream_that_cannot_be_had_again_is_refused_unless_log_settles_it() {
    sandboxed(&[], |w| {
        let old = w.start_sh("sleep 600 | ./shop");
        assert_refused(w, old, "--log new.log", "its input is a pipe");
        let old = w.start_sh("exec ./shop <events");
        assert_refused(w, old, "", "its input is a file");
        for (line, cause) in [
            ("./shop | cat", "goes to a pipe"),
            ("./shop 2>&1 >/dev/null | cat", "goes to a pipe"),
            (
                "exec >gone; rm gone; touch gone; exec ./shop",
                "has been deleted",
            ),
        ] {
            let old = w.start_sh(line);
            w.run(RESTART).exits(7).says(cause).says("--log FILE");
            w.assert_untouched(old);
            restart(w, "", "--log new.log");
            w.json("stop --name shop", 0);
        }
    });
}

#[test]
fn what_cannot_be_found_from_its_arguments_is_refused() {
    sandboxed(&[Tool("bash")], |w| {
        let old = w.start("bash -c 'exec -a sleep ./shop'");
        assert_refused(w, old, "", "does not lead to its program");
        let old = w.start("env LISTEN_FDS=1 ./shop");
        assert_refused(w, old, "", "an open socket");

        w.program("gone");
        let old = w.start("./gone");
        w.run("rm gone").exits(0);
        assert_refused(w, old, "", "does not lead to its program");
        for (name, line) in [("start.sh", "sh start.sh"), ("start", "./start")] {
            w.script(name, "./shop; exit");
            let old = w.start(line);
            w.run(&format!("rm {name}")).exits(0);
            w.json(&format!("restart --pid {}", parent(old)), 7);
            w.assert_untouched(old);
        }
    });
}

#[test]
fn what_is_a_part_of_something_else_is_refused_with_advice_that_works() {
    sandboxed(&[], |w| {
        let master = w.spawn("./shop prefork=1").pid();
        let json = w.json(&format!("restart --pid {}", w.ready("fork")), 7);
        assert!(json.error().ends_with(&format!("--pid {master}")));
        w.json(&format!("restart --pid {master} --min-uptime 0"), 0);
        w.nth_ready("fork", 2);
        w.json("stop --name shop", 0);

        let copies = [w.start("./shop id=a"), w.start("./shop id=b")];
        let json = w.json("restart --name shop --max 2", 7);
        assert!(
            json.error()
                .ends_with(&format!("--pid {}, --pid {}", copies[0], copies[1]))
        );
        w.json("stop --name shop", 0);

        w.start(&format!("gracestop run -- {SHOP}"));
        w.run(RESTART).exits(7).says("use --overlap");
        assert_eq!(named("gracestop"), [parent(restart(w, "", "--overlap"))]);
    });
}
