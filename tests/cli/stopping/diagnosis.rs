//! Real JVMs, and saying why a stop was forced.

use crate::harness::*;
use serde_json::json;
use std::net::TcpListener;

fn jvm(w: &World, options: &str, argument: &str) -> Job {
    w.run(&format!("javac -d . {PROJECT}/tests/fixtures/Hooked.java"))
        .exits(0);
    let job = w.spawn(&format!(
        "java {options} -Dapp=/opt/shop/ Hooked {argument}"
    ));
    job.wait_until_it_says("ready");
    job
}

#[test]
fn a_jvm_runs_its_hook_and_frees_its_port() {
    sandboxed(&[Tool("javac")], |w| {
        let job = jvm(w, "", "");
        assert_eq!(
            w.json("stop --word shop/ --thread-dump", 0)
                .signals(job.pid()),
            ["TERM"]
        );
        TcpListener::bind("0.0.0.0:8080").expect("the port is free");
        assert!(job.finish().out.contains("hook done"));
    });
}

#[test]
fn a_jvm_whose_hook_hangs_is_killed() {
    sandboxed(&[Tool("javac")], |w| {
        let job = jvm(w, "", "deadlock");
        assert_eq!(
            w.json("stop --word shop/ -t 0.5", 4).signals(job.pid()),
            ["TERM", "KILL"]
        );
        TcpListener::bind("0.0.0.0:8080").expect("the port is free");
        assert!(
            !job.finish()
                .dies_of(libc::SIGKILL)
                .out
                .contains("hook done")
        );
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn only_a_jvm_gets_quit_before_kill() {
    sandboxed(&[Tool("javac")], |w| {
        let job = jvm(w, "", "deadlock");
        let other = w.start("./shop shop/ stubborn");
        let json = w.json("stop shop/ -t 0 --thread-dump", 4);
        assert_eq!(json.signals(job.pid()), ["TERM", "QUIT", "KILL"]);
        assert_eq!(json.signals(other), ["TERM", "KILL"]);
        assert!(
            json.warning("thread_dump").contains(".out"),
            "it says where stdout goes"
        );
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_thread_dump_of_a_survivor_names_the_stuck_hook() {
    sandboxed(&[Tool("javac")], |w| {
        let job = jvm(w, "", "deadlock");
        kill(job.pid(), libc::SIGTERM);
        job.wait_until_it_says("hook waits");
        let json = w.json("stop shop/ -t 0 --no-kill --thread-dump", 5);
        assert_eq!(json.signals(job.pid()), ["TERM", "QUIT"]);

        job.wait_until_it_says("JNI global ref");
        let dump = job.out();
        let stuck = dump
            .split("\n\n")
            .find(|thread| thread.starts_with("\"flush-orders\""));
        assert!(stuck.expect(&dump).contains("Hooked.lockLedger"), "{dump}");
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_jvm_that_quit_would_kill_gets_none() {
    sandboxed(&[Tool("javac")], |w| {
        let job = jvm(w, "-Xrs", "");
        let json = w.json("stop shop/ -s KILL --thread-dump", 4);
        assert_eq!(json.signals(job.pid()), ["KILL"]);
        assert!(json.warning("no_thread_dump").contains("-Xrs"));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_command_at_its_limit_dumps_its_threads_before_the_first_signal() {
    sandboxed(&[Tool("javac")], |w| {
        w.run(&format!("javac -d . {PROJECT}/tests/fixtures/Hooked.java"))
            .exits(0);
        // The JVM has to be up by the limit, which takes longer on a loaded machine.
        let dumped = [1, 4, 16, 64].into_iter().any(|limit| {
            let line = format!("gracestop run --limit {limit} --thread-dump -- java Hooked");
            let out = w.run(&line).exits(124).out;
            let after_ready = out.split_once("ready").unwrap_or_default().1;
            let after_dump = after_ready.split_once("Hooked.main").unwrap_or_default().1;
            after_dump.contains("hook done")
        });
        assert!(dumped);
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_diagnosis_says_what_the_kernel_showed() {
    sandboxed(&[], |w| {
        w.start("./helper listen=127.0.0.1:9000");
        let idle =
            w.start("./shop stubborn listen=127.0.0.1:8080 connect=127.0.0.1:9000 connections=2");
        let busy = w.start("env --ignore-signal=TERM --block-signal=TERM ./shop busy");
        w.script(
            "let-it-work",
            &format!(
                "ticks() {{ cut -d' ' -f14,15 /proc/{busy}/stat | tr ' ' +; }}
                 enough=$(($(ticks) + 5))
                 until [ $(($(ticks))) -ge $enough ]; do sleep 0.01; done"
            ),
        );
        // WINCH does not wake the idle one, whose state would then be R for a moment.
        let done =
            w.run("gracestop stop shop -s WINCH -t 0 --no-kill --pre-stop ./let-it-work --json");
        let json = done
            .exits(5)
            .says("still listens on 8080/tcp, 2 open connections")
            .json();
        let mut idle = json.process(idle)["diagnosis"].clone();
        let busy = &json.process(busy)["diagnosis"];
        assert!(idle["cpu_ms"].take().as_u64() < busy["cpu_ms"].as_u64());
        assert_eq!(busy["state"], "R");
        let expected = json!({
            "state": "S", "threads": 1, "signal": "WINCH", "catches": false, "ignores": false,
            "blocks": false, "cpu_ms": null, "listening": ["8080/tcp"], "connections": 2,
        });
        assert_eq!(idle, expected);

        let done = w.run("gracestop stop shop -t 0 --no-kill").exits(5);
        done.says("catches TERM").says("ignores TERM, blocks TERM");
    });
}

#[test]
fn a_target_that_is_killed_has_a_diagnosis() {
    sandboxed(&[], |w| {
        // KILL waits only briefly for it, so on a loaded machine this may take another try.
        until("a diagnosis", || {
            let pid = w.start("./shop stubborn");
            let done = w.run("gracestop stop shop -t 0 --json").exits(4);
            let is_told = done.err.contains(&format!("shop ({pid}): "));
            assert_eq!(done.json().process(pid)["diagnosis"].is_object(), is_told);
            is_told.then_some(())
        });
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn a_target_with_slow_descriptors_does_not_cost_another_its_ports() {
    sandboxed(&[Tool("strace")], |w| {
        // KILL waits only briefly for it, so on a loaded machine this may take another try.
        let ports = until("the ports of the quick one", || {
            let quick = w.start("./shop stubborn listen=127.0.0.1:8080");
            let slow = w.start("./shop stubborn");
            let delay = format!(
                "strace -Df --seccomp-bpf -o /dev/null -P /proc/{slow}/fd -e trace=getdents64 \
                 -e inject=getdents64:delay_enter=100ms"
            );
            let stop = w.run(&format!("{delay} gracestop stop shop -t 0 --json"));
            let json = stop.exits(4).json();
            let ports = &json.process(quick)["diagnosis"]["listening"];
            ports.is_array().then(|| ports.clone())
        });
        assert_eq!(ports, json!(["8080/tcp"]));
    });
}

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn sockets_in_another_network_are_not_guessed_at() {
    sandboxed(&[], |w| {
        let pid = w.start("unshare --net ./shop stubborn listen=0.0.0.0:8080");
        let json = w.json("stop shop -t 0 --no-kill", 5);
        assert_eq!(json.process(pid)["diagnosis"]["threads"], 1);
        assert!(json.process(pid)["diagnosis"]["listening"].is_null());
    });
}

#[test]
fn a_survivor_in_state_d_is_called_so() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop vfork");
        until("state D", || (state(pid) == Some('D')).then_some(()));
        w.run(&format!(
            "gracestop stop --pid {pid} --no-children --no-kill -t 0.1"
        ))
        .exits(5)
        .says("uninterruptible");
    });
}

#[test]
#[allow(unsafe_code)]
fn a_target_that_outlives_kill_has_survived() {
    sandboxed(&[], |w| {
        let pid = w.start("./shop stubborn");
        // A tracer holds a process at its exit, even after KILL.
        let options = libc::PTRACE_O_TRACEEXIT;
        // SAFETY: it takes no pointer.
        let traced = unsafe { libc::ptrace(libc::PTRACE_SEIZE, pid, 0, options) };
        assert_eq!(traced, 0);
        let json = w.json(
            &format!("stop --pid {pid} -s KILL --kill-wait 0.2 --ok forced"),
            5,
        );
        assert_eq!(json.signals(pid), ["KILL"]);
        assert!(json.process(pid)["diagnosis"].is_object());
    });
}
