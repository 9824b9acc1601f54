//! Small volumes that can be filled, in a mount namespace that ends with the run.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use laminate_tests::*;

const FOLDER: &str = "LAMINATE_SOAK_FOLDER";

/// Runs the calling test again under `unshare`, where `work` gets a folder. That is kept if the test fails.
pub fn in_private_namespace(work: impl FnOnce(&Path)) {
    if let Some(folder) = env::var_os(FOLDER) {
        return work(Path::new(&folder));
    }
    let unshare = || {
        let mut command = Command::new("unshare");
        command.arg("--mount").args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
        command
    };
    if !unshare().arg("true").output().is_ok_and(|output| output.status.success()) {
        return skip("it needs a mount namespace: Linux, with root or user namespaces");
    }
    let (folder, thread) = (temp_dir(), std::thread::current());
    let status = unshare()
        .arg(env::current_exe().unwrap())
        .args([thread.name().unwrap(), "--exact", "--include-ignored", "--nocapture"])
        .env(FOLDER, folder.path())
        .env("LAMINATE_TEST_BINARY", binary())
        .stdout(Stdio::null())
        .status()
        .unwrap();
    assert!(folder.path().join("logs").exists(), "the soak did not start");
    assert!(status.success(), "the soak failed; its logs are in {}/logs", folder.keep().display());
}

pub struct Volume(PathBuf);

impl Volume {
    pub fn mount(path: PathBuf, kib: usize) -> Self {
        fs::create_dir_all(&path).unwrap();
        tool("mount")
            .args(["-t", "tmpfs", "-o", &format!("size={kib}k"), "tmpfs"])
            .arg(&path)
            .run()
            .success();
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn fill(&self) {
        let mut filler = File::options().create(true).append(true).open(self.filler()).unwrap();
        let error = std::iter::repeat_with(|| filler.write_all(&[0; 4096])).find_map(Result::err).unwrap();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
    }

    /// Takes whatever room the agent has freed since the volume was filled.
    pub fn keep_full(&self) {
        if self.filler().exists() {
            self.fill();
        }
    }

    pub fn make_room(&self) {
        if self.filler().exists() {
            fs::remove_file(self.filler()).unwrap();
        }
    }

    fn filler(&self) -> PathBuf {
        self.0.join("filler")
    }
}
