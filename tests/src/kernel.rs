//! Boots Debian's kernel under emulation, for what the test node's kernel does not enforce.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::{Run, binary, skip, temp_dir, tool};

/// The machine's only process. It applies systemd's defaults, runs the test's script and marks its end.
const INIT: &str = r#"#!/bin/busybox sh
/bin/busybox --install -s /bin
for system in proc:/proc sysfs:/sys devtmpfs:/dev cgroup2:/sys/fs/cgroup; do
  mkdir -p "${system#*:}" && mount -t "${system%:*}" none "${system#*:}"
done
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
for setting in symlinks=1 hardlinks=1 fifos=1 regular=2; do sysctl -qw "fs.protected_$setting"; done
ifconfig lo up
mkdir /etc
for uid in 0 1000 65532; do echo "u$uid:x:$uid:$uid::/:/bin/sh" >>/etc/passwd; done
{ sh -e /script; echo "exit $?"; } >/dev/ttyS1 2>&1
poweroff -f
"#;

/// Runs a shell script as root, with `set -e`, and returns what it printed. `None` if the test has to be skipped.
///
/// The machine has busybox, `/laminate`, loopback and cgroup v2. `su u1000` and `su u65532` change the user.
#[track_caller]
pub fn on_stock_kernel(script: &str) -> Option<String> {
    on_stock_kernel_with(script, &[])
}

/// The same, with these further files, each by its path from the root.
#[track_caller]
pub fn on_stock_kernel_with(script: &str, files: &[(String, String)]) -> Option<String> {
    let locate =
        r#"source tests/scripts/common.sh && have qemu-system-x86_64 && ls "$kernel" && command -v busybox"#;
    let found = tool("bash").args(["-c", locate]).current_dir(crate::repository()).run();
    let Some((kernel, busybox)) = found.stdout.trim().split_once('\n').filter(|_| found.code == Some(0))
    else {
        skip("it needs QEMU and a kernel; `tests/run` installs them as root on Debian for amd64");
        return None;
    };
    let folder = temp_dir();
    let (root, serial) = (folder.path().join("root"), folder.path().join("serial"));
    let furnish = || {
        fs::create_dir_all(root.join("bin"))?;
        fs::copy(busybox, root.join("bin/busybox"))?;
        fs::copy(binary(), root.join("laminate"))?;
        fs::write(root.join("script"), script)?;
        fs::write(root.join("init"), INIT)?;
        for (path, text) in files {
            root.join(path).parent().into_iter().try_for_each(fs::create_dir_all)?;
            fs::write(root.join(path), text)?;
        }
        let open = |path: &str| fs::set_permissions(root.join(path), fs::Permissions::from_mode(0o755));
        ["", "bin", "bin/busybox", "laminate", "init"].into_iter().try_for_each(open)
    };
    furnish().expect("a writable folder");
    tool("sh").args(["-c", "find . | busybox cpio -o -H newc >../initrd"]).current_dir(&root).run().success();

    let mut machine = tool("timeout");
    machine.args([
        "900",
        "qemu-system-x86_64",
        "-nodefaults",
        "-no-reboot",
        "-display",
        "none",
        "-m",
        "1536",
    ]);
    machine.args([
        "-cpu",
        "max",
        "-kernel",
        kernel,
        "-initrd",
        "initrd",
        "-append",
        "console=ttyS0 quiet panic=-1",
    ]);
    let console = machine.args(["-serial", "stdio", "-serial", "file:serial"]).current_dir(&folder).run();
    let printed = fs::read_to_string(serial).unwrap_or_default().replace('\r', "");
    let Some(printed) = printed.strip_suffix("exit 0\n") else {
        panic!("the script failed:\n{printed}\n{console:?}")
    };
    Some(printed.to_owned())
}
