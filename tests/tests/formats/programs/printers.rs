//! The programs that print their settings and end, without serving.

use std::fs;
use std::path::Path;
use std::process::Command;

use laminate_tests::Run;

use super::{FILE, Program, Report, Settings, installed};

fn stdout(command: &mut Command) -> Result<String, String> {
    let output = command.run();
    if output.code == Some(0) { Ok(output.stdout) } else { Err(output.stderr) }
}

/// Reads lines of a name, white space and a value. The values of a repeated name are joined.
fn by_first_word<'a>(lines: impl Iterator<Item = &'a str>) -> Settings {
    let mut settings = Settings::new();
    for line in lines {
        let (name, value) = line.split_once(' ').unwrap_or((line, ""));
        let values = settings.entry(name.to_lowercase()).or_default();
        *values = format!("{values} {}", value.trim()).trim().to_owned();
    }
    settings
}

pub fn php(mut php: Command, folder: &Path, text: &str) -> Report {
    fs::write(folder.join(FILE), text).unwrap();
    let script = "echo json_encode(array_map('strval', ini_get_all(null, false)));";
    let output = php.args(["-n", "-c", FILE, "-r", script]).run();
    // PHP reports a syntax error, and then starts with the settings above that line.
    if output.stderr.contains("syntax error") {
        return Err(output.stderr);
    }
    serde_json::from_str(&output.stdout).map_err(|_| output.stdout + &output.stderr)
}

pub fn mariadb(mut mariadbd: Command, folder: &Path, text: &str) -> Report {
    fs::write(folder.join(FILE), text).unwrap();
    mariadbd.arg(format!("--defaults-file={}", folder.join(FILE).display()));
    let help = stdout(mariadbd.arg("--datadir").arg(folder).args(["--help", "--verbose"]))?;
    let help = help.replace(folder.to_str().unwrap(), "");
    let table = help.lines().skip_while(|line| !line.starts_with("-----")).skip(1);
    Ok(by_first_word(table.take_while(|line| !line.is_empty())))
}

pub fn postgresql(mut postgres: Command, folder: &Path, text: &str) -> Report {
    let described = stdout(postgres.arg("--describe-config"))?;
    let names = described.lines().filter_map(|row| row.split('\t').next());
    names.map(|name| Ok((name.to_lowercase(), postgresql_setting(folder, text, name)?))).collect()
}

/// `-C` takes a process for each setting, but is the only way to ask that also works for root.
pub fn postgresql_setting(folder: &Path, text: &str, name: &str) -> Result<String, String> {
    fs::write(folder.join("postgresql.conf"), text).unwrap();
    let mut postgres = installed::command(Program::PostgreSql.paths().0);
    let value = stdout(postgres.args(["-C", name, "-D"]).arg(folder))?;
    Ok(value.trim_end().replace(folder.to_str().unwrap(), ""))
}

/// The settings for one made-up client, so that `Match` blocks count. Nothing connects.
pub fn sshd(mut sshd: Command, folder: &Path, text: &str) -> Report {
    // The stock file includes the machine's own settings.
    fs::write(folder.join(FILE), text.replace("/etc/ssh", folder.to_str().unwrap())).unwrap();
    // `-C` needs `-T`, and `-G` prints before `-T` would look for host keys.
    let client = "user=alice,host=client.example,addr=192.0.2.1";
    Ok(by_first_word(stdout(sshd.args(["-G", "-T", "-f", FILE, "-C", client]))?.lines()))
}
