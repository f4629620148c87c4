//! The deploy of the guide, word for word, with systemd as PID 1.

use crate::{
    guest::{in_guest, load_all_modules},
    harness::{deploys::Load, guide::*, *},
};
use rustix::process::{Pid, Signal, kill_process_group};
use std::fs;

const SETUP: &str = "Set up the service";
const UNIT: &str = "/etc/systemd/system/shop.service";
const SCRIPT: &str = "/opt/shop/deploy";

/// A release that finds a file `sick` in its directory fails at real work, and still says that it is healthy.
fn copy_release(w: &World, name: &str, first_line: &str) {
    let server = format!(
        "{first_line}
         require('http').createServer((request, answer) => {{
             const fails = request.url != '/health' && require('fs').existsSync('sick');
             answer.writeHead(fails ? 500 : 200, {{Server: '{name}', 'Content-Length': 4}});
             setTimeout(() => answer.end('done'), 100);
         }}).listen(8080)"
    );
    w.write(&format!("/opt/shop/releases/{name}/shop.js"), server);
}

#[track_caller]
fn assert_only(release: &str) {
    let link = fs::read_link("/opt/shop/current").unwrap();
    assert_eq!(link.to_str().unwrap(), format!("releases/{release}"));
    assert_eq!(http::server_at("127.0.0.1:8080").unwrap(), release);
    let users = Vec::from_iter(running("node").iter().map(|&it| status_of(it, "Uid:")));
    assert_eq!(users, ["900\t900\t900\t900"]);
}

fn follow_to_the_letter(w: &World) {
    copy_release(w, "41", "");
    w.write(UNIT, block(SETUP, "ini"));
    assert_eq!([0, 1, 2].map(|index| follow(w, SETUP, index, "")), [0; 3]);
    assert_only("41");

    w.write(SCRIPT, block("Deploy", "sh"));
    copy_release(w, "42", "");
    let exit = "console.error('cannot reach the database'); process.exit(1);";
    copy_release(w, "43", exit);
    let ((), load) = Load::during(|_| {
        assert_eq!(follow(w, "Deploy", 0, ""), 0);
        assert_only("42");
        assert_eq!(follow(w, "Deploy", 1, ""), 10);
        assert_only("42");
    });
    assert_eq!(load.failed(), 0);
}

fn what_the_script_promises(w: &World) {
    copy_release(w, "44", "");
    let soak = |disturb: &dyn Fn(i32)| {
        let deploy = w.spawn(&format!("sh {SCRIPT} 44"));
        deploy.wait_until_it_says("new connections go to the new release");
        disturb(deploy.pid());
        let done = deploy.finish();
        assert_only("42");
        done
    };
    let ((), load) = Load::during(|_| {
        let press_ctrl_c =
            |script| kill_process_group(Pid::from_raw(script).unwrap(), Signal::INT).unwrap();
        soak(&press_ctrl_c).exits(130);
        w.run(&format!("sh {SCRIPT} missing")).exits(10);
        assert_only("42");
    });
    assert_eq!(load.failed(), 0);
    soak(&|_| w.write("/opt/shop/releases/44/sick", "")).exits(10);
}

fn the_other_ways(w: &World) {
    let held = block("Deploy", "sh").replace("--overlap", "--hold-connections");
    w.write(SCRIPT, held);
    let ((), load) = Load::during(|_| drop(w.run(&format!("sh {SCRIPT} 43")).exits(10)));
    assert_eq!(load.failed(), 0);
    assert_only("42");

    let changed = block(SETUP, "ini").replace("User=shop", "User=shop\nEnvironment=COLOUR=blue");
    w.write(UNIT, changed);
    let ((), load) = Load::during(|_| {
        for index in [1, 2] {
            w.sh(example(SETUP, index).0).exits(0);
        }
    });
    assert_eq!(load.failed(), 0);
    let variables = w.read(&format!("/proc/{}/environ", running("node")[0]));
    assert!(variables.contains("COLOUR=blue"));
}

#[test]
#[ignore = "runs in the guest"]
fn the_deploy_with_a_good_and_a_broken_release() {
    in_guest(|w| {
        load_all_modules(w);
        follow_to_the_letter(w);
        what_the_script_promises(w);
        the_other_ways(w);

        w.json("stop --service shop", 0);
        w.run("systemctl show --value -p Result shop")
            .prints("success\n");
    });
}
