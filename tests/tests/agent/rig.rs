//! A namespace, an account with the least Role, a fault proxy and a folder: all that an agent needs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use laminate_tests::*;

pub struct Rig {
    pub account: Account,
    pub proxy: Proxy,
    pub dir: TempDir,
    pub ns: Namespace,
}

impl Rig {
    pub fn new(cluster: &Cluster) -> Self {
        let rig = Self::without_role(cluster);
        rig.account.grant(&[rule("list,watch", "configmaps,secrets")]);
        rig
    }

    pub fn without_role(cluster: &Cluster) -> Self {
        let ns = cluster.namespace();
        Self { account: ns.account("app"), proxy: Proxy::start(cluster), dir: temp_dir(), ns }
    }

    /// An agent for the stack `web`.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.account.laminate_through(&self.proxy);
        command.args(["agent", "--stack", "web", "--namespace", self.ns.name(), "--out"]).arg(self.path(""));
        command
            .env("LAMINATE_LISTEN", "127.0.0.1:0")
            .env("LAMINATE_STATE_DIR", self.dir.path().join("state"));
        command.args(args);
        command
    }

    /// Starts one, and waits until it is in the phase `Ready`.
    pub fn start(&self, args: &[&str]) -> Process {
        let agent = self.command(args).start();
        agent.wait_for_phase("Ready");
        agent
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join("out").join(file)
    }

    pub fn read(&self, file: &str) -> String {
        read(&self.path(file))
    }

    pub fn wait_for(&self, file: &str, text: &str) {
        eventually_eq(file, text, || self.read(file));
    }

    /// What an app would list.
    pub fn files(&self) -> Vec<String> {
        let names = fs::read_dir(self.path(""))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<String> = names.filter(|name| !name.starts_with("..")).collect();
        names.sort();
        names
    }
}

pub fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| format!("<{}>", error.kind()))
}

pub const ABSENT: &str = "<entity not found>";

pub fn base(text: &str) -> Object {
    layer("base", "web").file("app.yaml", text)
}

pub fn policy(text: &str) -> Object {
    secret_layer("policy", "web").weight(-10).file("app.yaml", text)
}

/// Runs `work` while `check` is repeated beside it as fast as it will go, and returns how often that was.
pub fn while_checking(check: impl Fn() + Sync, work: impl FnOnce()) -> usize {
    let (done, working) = std::sync::mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let check = &check;
        let checker = scope.spawn(move || {
            let busy = || {
                working.recv_timeout(std::time::Duration::from_micros(200))
                    != Err(std::sync::mpsc::RecvTimeoutError::Disconnected)
            };
            std::iter::repeat_with(check).take_while(|()| busy()).count()
        });
        let done = done;
        work();
        drop(done);
        checker.join().unwrap()
    })
}

/// Calls `work` with each number below `count`, on several threads.
pub fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    const THREADS: usize = 8;
    std::thread::scope(|scope| {
        for first in 0..THREADS {
            let work = &work;
            scope.spawn(move || (first..count).step_by(THREADS).for_each(work));
        }
    });
}
