//! `scripts/demo`, which is the first thing that a new user runs.

use crate::harness::*;

#[test]
#[cfg_attr(feature = "portable", ignore = "Linux only")]
fn the_demo_runs_however_slowly_its_services_close_a_file() {
    sandboxed(&[Root, Tool("strace"), Tool("python3")], |w| {
        // The binary is built already.
        w.script("bin/cargo", "");
        w.sh("mkdir debug; cp bin/gracestop debug").exits(0);
        // A shell ends a redirection with dup2, so this keeps a service's end of a FIFO open for a
        // while, and lets a signal arrive between two commands. The second service starts after
        // that while.
        w.script(
            "bin/sh",
            "case $1 in *stubborn) sleep 1; esac
             exec strace -Dqqo /dev/null -e inject=dup2:delay_enter=300ms /bin/sh \"$@\"",
        );
        let target = w.path("").display().to_string();
        let out = w
            .run(&format!(
                "env CARGO_TARGET_DIR={target} {PROJECT}/scripts/demo"
            ))
            .exits(0)
            .out;
        let codes = Vec::from_iter(
            out.lines()
                .filter_map(|line| line.strip_prefix("exit code ")),
        );
        assert_eq!(
            codes,
            ["0", "0", "0", "4", "3", "0", "0", "10", "10", "0", "10"],
            "{out}"
        );
        assert_eq!(out.matches("\n0 of ").count(), 3, "{out}");
    });
}
