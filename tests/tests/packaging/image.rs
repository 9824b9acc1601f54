//! The whole Dockerfile, built with buildah and no registry.

use std::fs;
use std::path::Path;
use std::process::Command;

use laminate_tests::*;

use crate::cargo;

#[test]
#[ignore = "makes a release build, and needs root on Linux"]
fn the_dockerfile_builds_an_image_that_runs_as_a_numeric_user() {
    let work = temp_dir();
    let work = work.path();
    let volumes = make_builder(work);
    buildah(work)
        .args(["build", "--pull-never", "--build-arg", "BUILDER=localhost/builder", "--tag", "laminate"])
        .args(volumes.iter().flat_map(|volume| ["--volume", volume]))
        .arg(repository())
        .run()
        .success();

    let config = &buildah(work).args(["inspect", "laminate"]).run().success().json()["OCIv1"]["config"];
    assert_eq!((&config["User"], &config["Entrypoint"]), (&json!("65532:65532"), &json!(["/laminate"])));
    buildah(work).args(["from", "--pull-never", "--name", "running", "laminate"]).run().success();
    let version = buildah(work).args(["run", "running", "--", "/laminate", "--version"]).run().success();
    assert_eq!(version.stdout, format!("laminate {}\n", env!("CARGO_PKG_VERSION")));

    let root = buildah(work).args(["mount", "running"]).run().success().stdout;
    println!("/laminate has {} bytes", fs::metadata(Path::new(root.trim()).join("laminate")).unwrap().len());
}

/// Makes a stand-in for the Rust image, and returns the volumes that lend it this machine's compilers
/// and the crates, all read-only.
fn make_builder(work: &Path) -> Vec<String> {
    let root = work.join("builder/root");
    for folder in ["usr", "tmp", "etc/alternatives", "rust", "crates", "cargo"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    for folder in ["bin", "lib", "lib64"] {
        std::os::unix::fs::symlink(format!("usr/{folder}"), root.join(folder)).unwrap();
    }
    cargo(repository())
        .args(["vendor", "--locked", "--respect-source-config"])
        .arg(work.join("crates"))
        .run()
        .success();
    let sources = "source.crates-io.replace-with = \"lent\"\nsource.lent.directory = \"/crates\"\n";
    fs::write(root.join("cargo/config.toml"), sources).unwrap();
    let recipe = "FROM scratch\nCOPY root /\nENV PATH=/rust/bin:/usr/bin CARGO_HOME=/cargo\n";
    fs::write(work.join("builder/Dockerfile"), recipe).unwrap();
    buildah(work).args(["build", "--tag", "localhost/builder", "builder"]).run().success();

    let toolchain = tool("rustc").args(["--print", "sysroot"]).run().success().stdout;
    vec![
        "/usr:/usr:ro".to_owned(),
        "/etc/alternatives:/etc/alternatives:ro".to_owned(),
        format!("{}:/rust:ro", toolchain.trim()),
        format!("{}:/crates:ro", work.join("crates").display()),
    ]
}

fn buildah(work: &Path) -> Command {
    let mut buildah = tool("buildah");
    buildah.current_dir(work).env("BUILDAH_ISOLATION", "chroot").args(["--storage-driver", "vfs"]);
    buildah.arg("--root").arg(work.join("store")).arg("--runroot").arg(work.join("run"));
    buildah
}
