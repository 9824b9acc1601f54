//! The programs that report their settings only while they serve.
//!
//! Each listens on a unix socket in its temporary folder or on a free loopback port, and is killed once it has answered.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use laminate_tests::http::Client;
use laminate_tests::{Process, Run, Value, eventually};

use super::{FILE, Report, Settings, installed};
use crate::readers::Reader;

/// Starts a server and waits until it logs `ready`. The error is the log of a server that ended instead.
fn start(command: &mut Command, ready: &str) -> Result<Process, String> {
    let server = command.start();
    eventually(&format!("{ready:?} in the log"), || {
        !server.is_running() || server.logs().to_lowercase().contains(ready)
    });
    if server.is_running() { Ok(server) } else { Err(server.logs()) }
}

fn free_port() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

pub fn redis(mut redis: Command, folder: &Path, text: &str) -> Report {
    // Redis enters its `dir` as it reads that line, before a flag could override it.
    fs::write(folder.join(FILE), text.replace("/var/lib/redis", ".")).unwrap();
    redis.args([FILE, "--port", "0", "--unixsocket", "socket", "--daemonize", "no"]);
    let _server = start(redis.args(["--pidfile", "pid", "--logfile", ""]), "ready to accept connections")?;
    let mut client = installed::command("debian/usr/bin/redis-cli");
    let answer = client.args(["-s", "socket", "--json", "config", "get", "*"]).current_dir(folder).run();
    let mut settings: Settings = serde_json::from_value(answer.success().json()).unwrap();
    settings.remove("dir");
    Ok(settings)
}

/// The broker starts, prints its settings as Erlang terms, and ends. Its port mapper is the test's, on a free port.
pub fn rabbitmq(mut rabbitmq: Command, folder: &Path, text: &str) -> Report {
    const PRINT: &str =
        r#"-eval [io:format("~n=~p~c~0p~n",[K,32,V])||{K,V}<-application:get_all_env(rabbit)],halt()."#;
    fs::write(folder.join("rabbitmq.conf"), text).unwrap();
    let [mapper, node] = [free_port(), free_port()].map(|port| port.local_addr().unwrap());
    let mapper_port = mapper.port().to_string();
    let mut epmd = installed::command("rabbitmq/lib/erlang/erts*/bin/epmd");
    let _epmd = epmd.args(["-address", "127.0.0.1", "-port", &mapper_port]).start();
    eventually("epmd listens", || TcpStream::connect(mapper).is_ok());
    rabbitmq
        .env("PATH", format!("{}:/usr/bin:/bin", installed::find("rabbitmq/bin").unwrap().display()))
        .env("ERL_EPMD_PORT", mapper_port)
        .env("RABBITMQ_NODENAME", "test@localhost")
        .env("RABBITMQ_DIST_PORT", node.port().to_string())
        .env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "-kernel inet_dist_use_interface {127,0,0,1}")
        .env("RABBITMQ_SERVER_START_ARGS", PRINT)
        .env("RABBITMQ_CONFIG_FILE", folder.join("rabbitmq.conf"))
        .env("RABBITMQ_CONFIG_FILES", folder.join("conf.d"))
        .env("RABBITMQ_ENABLED_PLUGINS_FILE", folder.join("plugins"))
        .envs(["HOME", "RABBITMQ_MNESIA_BASE", "RABBITMQ_LOG_BASE"].map(|name| (name, folder)));
    let output = rabbitmq.run();
    let printed = output.stdout.replace(folder.to_str().unwrap(), "");
    let pairs = printed.lines().filter_map(|line| line.strip_prefix('=')?.split_once(' '));
    // The log's settings are a map, whose order differs from run to run.
    let settings: Settings = pairs
        .filter(|(name, _)| *name != "log")
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect();
    if output.code == Some(0) { Ok(settings) } else { Err(printed + &output.stderr) }
}

/// `text` has to end in the section `[pgbouncer]`.
pub fn pgbouncer(mut pgbouncer: Command, folder: &Path, text: &str) -> Report {
    let port = free_port().local_addr().unwrap().port().to_string();
    let local = format!(
        "listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nlogfile =\npidfile =\n\
         auth_file = users\nadmin_users = admin\n"
    );
    fs::write(folder.join(FILE), format!("{text}\n{local}")).unwrap();
    fs::write(folder.join("users"), "\"admin\" \"test\"\n").unwrap();
    if rustix::process::geteuid().is_root() {
        pgbouncer.args(["--user", "nobody"]);
    }
    let _server = start(pgbouncer.arg(FILE), "process up")?;
    let mut psql = installed::command("debian/usr/lib/postgresql/*/bin/psql");
    psql.arg(format!(
        "host=127.0.0.1 port={port} dbname=pgbouncer user=admin password=test gssencmode=disable"
    ));
    let table = psql.args(["--no-psqlrc", "--no-align", "--tuples-only", "--command", "SHOW CONFIG"]).run();
    let row = |row: &str| {
        let mut cells = row.split('|').map(str::to_owned);
        cells.next().filter(|name| name != "listen_port").zip(cells.next())
    };
    Ok(table.success().stdout.lines().filter_map(row).collect())
}

pub fn prometheus(mut prometheus: Command, folder: &Path, text: &str) -> Report {
    prometheus.arg("--storage.tsdb.path").arg(folder.join("data"));
    let status = Status { ready: "server is ready", path: "/api/v1/status/config", pointer: "/data/yaml" };
    status.ask(prometheus, folder, text)
}

pub fn alertmanager(mut alertmanager: Command, folder: &Path, text: &str) -> Report {
    alertmanager.arg("--cluster.listen-address=").arg("--storage.path").arg(folder.join("data"));
    // The install script has made the path of the default templates relative.
    alertmanager.current_dir(installed::find("debian").unwrap());
    let status = Status { ready: "listening on", path: "/api/v2/status", pointer: "/config/original" };
    status.ask(alertmanager, folder, text)
}

/// Where a server shows its loaded configuration, as YAML within JSON.
struct Status {
    ready: &'static str,
    path: &'static str,
    pointer: &'static str,
}

impl Status {
    /// What the stock files would have the servers connect to.
    const PEERS: [&str; 4] = ["localhost:9090", "localhost:9093", "localhost:9100", "localhost:25"];

    fn ask(&self, mut command: Command, folder: &Path, text: &str) -> Report {
        // Ports that this test holds stand in for the peers, so that nobody else's server is contacted.
        let ports = Self::PEERS.map(|_| free_port());
        let stand_ins = ports.each_ref().map(|port| port.local_addr().unwrap().to_string());
        let pairs = || Self::PEERS.iter().zip(&stand_ins);
        let text = pairs().fold(text.to_owned(), |text, (peer, stand_in)| text.replace(peer, stand_in));
        fs::write(folder.join(FILE), text).unwrap();

        command.arg("--web.listen-address=127.0.0.1:0").arg("--config.file").arg(folder.join(FILE));
        let server = start(&mut command, self.ready)?;
        let line = server.wait_for_log("Listening on");
        let address: SocketAddr = line.rsplit_once("address=").unwrap().1.parse().unwrap();
        let status: Value = Client::plain(address).get(self.path).unwrap().text().parse().unwrap();

        let yaml = status.pointer(self.pointer).and_then(Value::as_str).unwrap().to_owned();
        let yaml = pairs().fold(yaml, |yaml, (peer, stand_in)| yaml.replace(stand_in, peer));
        let meanings = Reader("go-yaml").read([yaml]).expect("Go is unpacked with the servers");
        let mut settings = Settings::new();
        flatten("", &meanings[0].as_ref().unwrap()[0], &mut settings);
        Ok(settings)
    }
}

/// Names each scalar as `explain` does. An item of a list goes by its name, or else by its index.
fn flatten(path: &str, value: &Value, settings: &mut Settings) {
    match value {
        Value::Object(map) => {
            for (key, value) in map {
                flatten(format!("{path}.{key}").trim_start_matches('.'), value, settings);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                let name = ["job_name", "name"].iter().find_map(|key| item[key].as_str());
                flatten(&format!("{path}[{}]", name.unwrap_or(&index.to_string())), item, settings);
            }
        }
        scalar => {
            settings
                .insert(path.to_owned(), scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned));
        }
    }
}
